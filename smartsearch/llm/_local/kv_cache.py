"""Attention keys and values: those of the running sequences, and those kept for reuse.

A sequence's *state* is a tensor of shape (layers, 2, heads, tokens, head size).
"""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from smartsearch.llm._device import return_freed_memory

ATTENTION = "smartsearch_slots"
_TOKEN_BLOCK = 128
_MOST_PREFIXES = 512  # Older ones are of trajectories that have long ended.


class Span:
    """The new tokens of some neighbouring rows. `positions` has the shape (rows, new tokens)."""

    def __init__(self, first_row: int, positions: torch.Tensor) -> None:
        self.rows = slice(first_row, first_row + len(positions))
        self.positions = positions
        rows = torch.arange(len(positions), device=positions.device)
        self.places = (rows[:, None], slice(None), positions)
        self.length = int(positions.max()) + 1
        self._masks: dict[int | None, torch.Tensor] = {}

    def mask(self, window: int | None) -> torch.Tensor:
        """Return which earlier tokens each new token attends to, within any sliding `window`."""
        if window not in self._masks:
            places = self.positions[:, None, :, None]
            distance = places - torch.arange(self.length, device=places.device)
            self._masks[window] = (distance >= 0) & (distance < (window or self.length))
        return self._masks[window]


def _in_blocks(tokens: int) -> int:
    """Round a number of tokens up to whole blocks."""
    return tokens + -tokens % _TOKEN_BLOCK


class Slots:
    """The running sequences' states, a row each, written in place so that rows can come and go."""

    def __init__(
        self, layers: int, heads: int, head_size: int, like: torch.Tensor, max_bytes: int
    ) -> None:
        self._store = like.new_zeros(layers, 2, 0, heads, 0, head_size)
        self._most_tokens = max_bytes // (layers * 2 * heads * head_size * like.element_size())
        # These say where the tokens of the next forward pass belong. It holds them end to end.
        self.spans: Sequence[Span] = ()

    def fits(self, rows: int, tokens: int) -> bool:
        return rows * _in_blocks(tokens) <= self._most_tokens

    def reserve(self, rows: int, tokens: int) -> None:
        """Make room for `rows` of `tokens` each, and keep the states that lie within them."""
        layers, _, old_rows, heads, old_tokens, head_size = self._store.shape
        if rows <= old_rows and tokens <= old_tokens:
            return
        kept = self._store[:, :, :rows, :, :tokens]
        # Spare room saves the next copy, so it is taken where it fits.
        ample_rows = max(old_rows, 1 << (rows - 1).bit_length())  # That is the next power of two.
        ample_tokens = max(old_tokens, tokens)
        if self.fits(ample_rows, ample_tokens):
            rows, tokens = ample_rows, ample_tokens
        self._store = kept.new_zeros(layers, 2, rows, heads, _in_blocks(tokens), head_size)
        self._store[:, :, : kept.shape[2], :, : kept.shape[4]] = kept
        del kept
        return_freed_memory()  # The next store is larger, and could not reuse it.

    def clear(self) -> None:
        self._store = self._store[:, :, :0, :, :0].clone()

    def read(self, row: int, tokens: int) -> torch.Tensor:
        return self._store[:, :, row, :, :tokens]

    def write(self, row: int, state: torch.Tensor) -> None:
        self.read(row, state.shape[3]).copy_(state)

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scale: float | None,
        window: int | None,
    ) -> torch.Tensor:
        """Store a layer's new keys and values, and return its attention's output."""
        sizes = [span.positions.shape[1] for span in self.spans]
        pieces = zip(query.split(sizes, 2), key.split(sizes, 2), value.split(sizes, 2), strict=True)
        outputs = []
        for span, (queries, new_keys, new_values) in zip(self.spans, pieces, strict=True):
            keys, values = self._store[layer, :, span.rows, :, : span.length]
            # In bf16 on a CPU, `scatter_` would take time in proportion to the whole cache.
            keys[span.places] = new_keys.transpose(1, 2)
            values[span.places] = new_values.transpose(1, 2)
            shape = queries.shape
            if shape[2] == 1:  # Heads that share keys pose as tokens, so the keys are read once.
                queries = queries.reshape(shape[0], keys.shape[1], -1, shape[3])
            output = scaled_dot_product_attention(
                queries, keys, values, span.mask(window), scale=scale, enable_gqa=True
            )
            outputs.append(output.reshape(shape))
        return torch.cat(outputs, dim=2)


def _has_window(module: Any) -> bool:
    """Return whether a layer's model has a sliding window, and not just an ignored setting."""
    config: Any = getattr(module, "config", None)
    return hasattr(type(config), "sliding_window") and bool(config.sliding_window)


def _attend_in_slots(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _mask: None,
    *,
    slots: Slots,
    scaling: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if options.get("s_aux") is not None:
        raise NotImplementedError("Our attention has no sinks.")
    # Some models put their window only in the mask, which we never get. A short probe misses that.
    if "sliding_window" not in options and _has_window(module):
        raise NotImplementedError("The model does not say which layers have a window.")
    window = options.get("sliding_window")
    output = slots.attend(module.layer_idx, query, key, value, scaling, window)
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(ATTENTION, _attend_in_slots)


class PrefixCache:
    """The states of finished sequences, so that a next turn or a branch reads only what is new."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._states: OrderedDict[bytes, torch.Tensor] = OrderedDict()
        self._sorted: list[bytes] = []

    def _closest(self, ids: Sequence[int]) -> tuple[int, bytes]:
        """Return the length of the longest cached prefix of `ids`, and the key of its state."""
        wanted = np.asarray(ids, dtype=np.int32)

        def shared(key: bytes) -> int:
            held = np.frombuffer(key, dtype=np.int32)[: len(wanted)]
            differing = np.flatnonzero(held != wanted[: len(held)])
            return int(differing[0]) if len(differing) else len(held)

        # In sorted order, the longest shared start is with a neighbour.
        place = bisect_left(self._sorted, wanted.tobytes())
        neighbours = self._sorted[max(0, place - 1) : place + 1]
        return max(((shared(key), key) for key in neighbours), default=(0, b""))

    def longest_prefix(self, ids: Sequence[int]) -> torch.Tensor | None:
        length, key = self._closest(ids)
        if not length:
            return None
        self._states.move_to_end(key)
        return self._states[key][:, :, :, :length]

    def add(self, ids: Sequence[int], state: torch.Tensor) -> None:
        length, key = self._closest(ids)
        if length == len(ids) or state.nbytes > self._max_bytes:
            return
        if length and length == self._states[key].shape[3]:  # The new state holds this one whole.
            self._drop(key)
        new = np.asarray(ids, dtype=np.int32).tobytes()
        self._states[new] = state.clone()
        self._bytes += state.nbytes
        insort(self._sorted, new)
        while self._bytes > self._max_bytes or len(self._states) > _MOST_PREFIXES:
            self._drop(next(iter(self._states)))

    def _drop(self, key: bytes) -> None:
        self._bytes -= self._states.pop(key).nbytes
        del self._sorted[bisect_left(self._sorted, key)]

    def clear(self) -> None:
        self._states.clear()
        self._sorted.clear()
        self._bytes = 0
