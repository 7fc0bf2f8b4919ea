"""Packs rows of tokens into one sequence, so that a model reads a shared start only once."""

from collections.abc import Sequence
from typing import Any

import torch

# In these models, tokens meet only in attention, which follows the given mask and positions.
MODEL_TYPES = ("gemma2", "gemma3_text", "llama", "mistral", "qwen2", "qwen3", "smollm3")
_MOST_TOKENS = 4096  # The mask grows with the square of the tokens, and takes 64 MB here.
_LARGEST_COST_SHARE = 0.5  # Packing must at least halve the work.


class PrefixTree:
    """Rows of tokens as a tree, in which rows that start alike share a path.

    `wanted` has a list for each row: the positions whose logits are needed, in rising order.
    Tokens after a row's last wanted position are left out.
    """

    def __init__(self, rows: Sequence[Sequence[int]], wanted: Sequence[Sequence[int]]) -> None:
        self.tokens: list[int] = []
        self._positions: list[int] = []
        self._paths: list[list[int]] = []
        self._wanted_nodes: list[int] = []
        self._children: dict[tuple[int | None, int], int] = {}
        self._longest_row = max(len(row) for row in rows)
        for row, positions in zip(rows, wanted, strict=True):
            path = self._add(row[: positions[-1] + 1]) if positions else []
            self._paths.append(path)
            self._wanted_nodes += [path[position] for position in positions]

    def _add(self, row: Sequence[int]) -> list[int]:
        """Add the nodes that a row still lacks, and return the node of each of its tokens."""
        path: list[int] = []
        for position, token in enumerate(row):
            parent = path[-1] if path else None
            if (parent, token) not in self._children:
                self._children[parent, token] = len(self.tokens)
                self.tokens.append(token)
                self._positions.append(position)
            path.append(self._children[parent, token])
        return path

    def suits(self, config: Any) -> bool:
        """Return whether a model with this config gives the rows' own logits, for far less work."""
        if not _reads_trees(config, self._longest_row):
            return False
        if not 0 < len(self.tokens) <= _MOST_TOKENS:
            return False
        padded_cost = len(self._paths) * _cost(self._longest_row, config.hidden_size)
        return _cost(len(self.tokens), config.hidden_size) <= _LARGEST_COST_SHARE * padded_cost

    def model_inputs(self) -> dict[str, torch.Tensor]:
        """Return the arguments for which a model gives the wanted logits, row after row."""
        # The mask is added to attention's scores. Every layer would copy a mask of booleans.
        mask = torch.full((len(self.tokens), len(self.tokens)), -torch.inf)
        for path in self._paths:
            nodes = torch.tensor(path, dtype=torch.long)
            mask[nodes[:, None], nodes] = torch.full((len(path), len(path)), -torch.inf).triu(1)
        return {
            "input_ids": torch.tensor([self.tokens]),
            "position_ids": torch.tensor([self._positions]),
            "attention_mask": mask[None, None],
            "logits_to_keep": torch.tensor(self._wanted_nodes),
        }


def _reads_trees(config: Any, longest_row: int) -> bool:
    """Return whether a model computes the same for a tree as for each of its rows."""
    if config.model_type not in MODEL_TYPES or config._attn_implementation != "sdpa":
        return False
    if config.attention_dropout:  # Each row would drop other tokens.
        return False
    # These embeddings of positions change with the length of the input.
    if config.rope_parameters.get("rope_type") in ("dynamic", "longrope"):
        return False
    window = getattr(config, "sliding_window", None)  # Our mask replaces the one that has it.
    return not window or window >= longest_row


def _cost(tokens: int, hidden_size: int) -> float:
    """Estimate the work for one sequence, where a token's way through the weights counts as 1."""
    # For each token, a layer has about 12 h² products with weights, and 2 h with each other token.
    return tokens * (1 + tokens / (6 * hidden_size))
