"""Continuous batching for a transformers model: sequences join and leave at any token."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch

from smartsearch.llm._local.kv_cache import PrefixCache, Slots, Span
from smartsearch.llm._sampler import SamplingRequest
from smartsearch.llm._tokenizer import Tokenizer

_PREFILL_CHUNK = 512
_WORTH_SHARING = 8  # Prompts that share this many new tokens are not read in the same pass.
# A pass of few tokens mostly waits for the weights, so guesses fill it up at little cost.
CHEAP_PASS_TOKENS = 48
_MAX_ROW_WIDTH = 4
_MATCH_LENGTHS = (8, 4, 2, 1)
_REMEMBERED = 4096


@dataclass(eq=False)
class Generation:
    """A request, and what has been sampled for it so far."""

    request: SamplingRequest
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    alternatives: dict[int, float] = field(default_factory=dict)
    is_abandoned: bool = False

    @property
    def tokens_read(self) -> int:
        """How many tokens the model has read: all but the newest, which it has only sampled."""
        return len(self.request.prompt) + len(self.ids) - 1

    @property
    def most_tokens(self) -> int:
        return len(self.request.prompt) + self.request.max_tokens + _MAX_ROW_WIDTH


class Decoder:
    """A decoder of many sequences at once. The model's attention must be `kv_cache.ATTENTION`.

    Guessed tokens fill each pass up to `cheap_tokens`.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Tokenizer,
        cache_bytes: int,
        batch_bytes: int,
        cheap_tokens: int = CHEAP_PASS_TOKENS,
    ) -> None:
        self._cheap_tokens = cheap_tokens
        self.model = model
        self.prefixes = PrefixCache(cache_bytes)
        self.running: list[Generation] = []
        self.prefilled_tokens = 0
        self._tokenizer = tokenizer
        self._guesser = Guesser()
        config = model.config.get_text_config()
        heads = config.num_attention_heads
        self._slots = Slots(
            layers=config.num_hidden_layers,
            heads=getattr(config, "num_key_value_heads", None) or heads,
            head_size=getattr(config, "head_dim", None) or config.hidden_size // heads,
            like=next(model.parameters()),
            max_bytes=batch_bytes,
        )

    def admissible(self, waiting: Iterable[Generation]) -> int:
        """Return how many can join and still reach their limits in memory. One can always run."""
        rows = len(self.running)
        longest = max((g.most_tokens for g in self.running), default=0)
        for generation in waiting:
            longest = max(longest, generation.most_tokens)
            if rows and not self._slots.fits(rows + 1, longest):
                break
            rows += 1
        return rows - len(self.running)

    @torch.no_grad()
    def step(self, joining: Sequence[Generation]) -> list[Generation]:
        """Give every sequence one more token or several, and return the sequences that ended."""
        batch = [*self.running, *joining]
        self._slots.reserve(len(batch), max(g.tokens_read for g in batch) + _MAX_ROW_WIDTH)
        if self.running:
            self._decode()
        while joining:
            joining = self._admit(joining)
        ended_rows = [
            row
            for row, generation in enumerate(self.running)
            if generation.is_abandoned or has_ended(generation, self._tokenizer)
        ]
        return [self._retire(row) for row in reversed(ended_rows)]

    @torch.no_grad()
    def score(self, ids: Sequence[int]) -> list[float]:
        """Return the log-prob of each token but the first."""
        row = len(self.running)  # The row after the running ones is free to borrow.
        self._slots.reserve(row + 1, max([len(ids), *(g.tokens_read for g in self.running)]))
        logprobs: list[float] = []
        for start in range(0, len(ids) - 1, _PREFILL_CHUNK):
            chunk = range(start, min(start + _PREFILL_CHUNK, len(ids) - 1))
            places = range(len(chunk))
            logits = self._read_row(row, ids, chunk, wanted=places)
            next_ids = [ids[n + 1] for n in chunk]
            logprobs += logits.log_softmax(-1)[places, next_ids].tolist()
        return logprobs

    @torch.no_grad()
    def logits_read_backwards(self, ids: Sequence[int]) -> torch.Tensor:
        """Return the logits after each token, from a pass that is given the last token first.

        Our attention goes by positions alone, so the order shows only in a layer that bypasses it.
        """
        positions = range(len(ids))[::-1]
        self._slots.reserve(1, len(ids))
        logits = self._read_row(0, ids, positions, wanted=positions)
        self._slots.clear()
        return logits

    def forget(self) -> None:
        """Free the caches. The running sequences' own states stay."""
        self.prefixes.clear()
        if not self.running:
            self._slots.clear()

    def _tensor(self, values: object) -> torch.Tensor:
        return torch.tensor(values, device=self.model.device)

    def _decode(self) -> None:
        """Read each sequence's newest token and a few guessed ones, and draw what follows.

        Each token is drawn as if alone. A right guess only means that the next logits are ready.
        """
        width = max(1, min(_MAX_ROW_WIDTH, self._cheap_tokens // len(self.running)))
        rows = []
        positions = []
        for generation in self.running:
            guesses = self._guesser.after((*generation.request.prompt, *generation.ids), width - 1)
            rows.append([generation.ids[-1], *guesses])
            positions.append(range(generation.tokens_read, generation.tokens_read + width))
        logits = self._forward(rows, [Span(0, self._tensor(positions))], range(width)).split(width)
        for generation, row, row_logits in zip(self.running, rows, logits, strict=True):
            for token, next_logits in zip(row, row_logits, strict=True):
                if token != generation.ids[-1] or has_ended(generation, self._tokenizer):
                    break
                choose_token(generation, next_logits)

    def _read_row(
        self, row: int, ids: Sequence[int], positions: range, wanted: Sequence[int]
    ) -> torch.Tensor:
        """Read the `ids` at these positions into one row, in a forward pass of their own."""
        span = Span(row, self._tensor([positions]))
        return self._forward([[ids[n] for n in positions]], [span], wanted)

    def _forward(
        self, ids: list[list[int]], spans: Sequence[Span], wanted: Sequence[int]
    ) -> torch.Tensor:
        """Run the model, and return the logits after the tokens at `wanted`, row by row."""
        self._slots.spans = spans
        output = self.model(
            input_ids=self._tensor(ids),
            position_ids=torch.cat([span.positions for span in spans], dim=1),
            slots=self._slots,
            use_cache=False,
            logits_to_keep=self._tensor(wanted),
        )
        # Some models have more logits than their tokenizer has entries.
        logits: torch.Tensor = output.logits.flatten(0, 1)[:, : self._tokenizer.size].float()
        return logits

    def _admit(self, joining: Sequence[Generation]) -> list[Generation]:
        """Read as many prompts as fit into one forward pass, and return the others."""
        admitted: list[Generation] = []
        later: list[Generation] = []
        ids: list[int] = []
        spans: list[Span] = []
        for generation in joining:
            prompt = generation.request.prompt
            if len(ids) >= _PREFILL_CHUNK:
                later.append(generation)
                continue
            state = self.prefixes.longest_prefix(prompt[:-1])
            known = 0 if state is None else state.shape[3]
            # A prompt waits for another that starts like it, and then finds that start cached.
            start = prompt[: known + _WORTH_SHARING]
            if len(start) < len(prompt) and any(
                other.request.prompt[: len(start)] == start for other in admitted
            ):
                later.append(generation)
                continue
            row = len(self.running) + len(admitted)
            if state is not None:
                self._slots.write(row, state)
            self.prefilled_tokens += len(prompt) - known
            while len(prompt) - known > _PREFILL_CHUNK:
                self._read_row(row, prompt, range(known, known + _PREFILL_CHUNK), wanted=[0])
                known += _PREFILL_CHUNK
            admitted.append(generation)
            ids += prompt[known:]
            spans.append(Span(row, self._tensor([range(known, len(prompt))])))
        last_places = [end - 1 for end in accumulate(span.positions.shape[1] for span in spans)]
        first_logits = self._forward([ids], spans, last_places)
        for generation, logits in zip(admitted, first_logits, strict=True):
            prompt = generation.request.prompt
            self.prefixes.add(prompt, self._slots.read(len(self.running), len(prompt)))
            choose_token(generation, logits)
            self.running.append(generation)
        return later

    def _retire(self, row: int) -> Generation:
        """Cache an ended sequence's state, and move the last running sequence into its row."""
        ended = self.running[row]
        read = (*ended.request.prompt, *ended.ids[:-1])
        self.prefixes.add(read, self._slots.read(row, len(read)))
        self._guesser.remember((*ended.request.prompt[-_MAX_ROW_WIDTH:], *ended.ids))
        last = self.running.pop()
        if last is not ended:
            self._slots.write(row, self._slots.read(len(self.running), last.tokens_read))
            self.running[row] = last
        return ended


def has_ended(generation: Generation, tokenizer: Tokenizer) -> bool:
    ids, request = generation.ids, generation.request
    if len(ids) >= request.max_tokens or ids[-1] in tokenizer.turn_ends:
        return True
    return any(stop in tokenizer.decode(ids[-len(stop) :]) for stop in request.stop)


def choose_token(generation: Generation, logits: torch.Tensor) -> None:
    """Draw the next token from these logits, and add it to the generation."""
    request = generation.request
    logprobs = (logits / (request.temperature or 1.0)).log_softmax(-1)
    if request.alternatives and not generation.ids:
        values, ids = logprobs.topk(min(request.alternatives, len(logprobs)))
        generation.alternatives = dict(zip(ids.tolist(), values.tolist(), strict=True))
    if request.temperature == 0:
        token = int(logprobs.argmax())
    else:
        # The draw depends on the request alone, not on which others share its batch.
        draw = random.Random(f"{request.seed}/{len(generation.ids)}").random()
        token = _pick(logprobs.exp(), request.top_p, draw)
    generation.ids.append(token)
    generation.logprobs.append(float(logprobs[token]))


def _pick(probabilities: torch.Tensor, top_p: float, draw: float) -> int:
    """Return the token on which a uniform `draw` falls, within the nucleus of `top_p`."""
    if top_p < 1:
        ranked, order = probabilities.sort(descending=True)
        nucleus = ranked[ranked.cumsum(0) - ranked < top_p]
        return int(order[_pick(nucleus, 1.0, draw)])
    cumulative = probabilities.cumsum(0)
    return int(torch.searchsorted(cumulative, cumulative[-1] * (1 - draw)))


class Guesser:
    """A guesser of the next tokens, from what followed the same tokens earlier.

    Tokens are held as characters, so that finding a run of them is a string search.
    """

    def __init__(self) -> None:
        self._recent = ""

    def remember(self, ids: Sequence[int]) -> None:
        self._recent = (self._recent + _as_text(ids[-_REMEMBERED:]))[-_REMEMBERED:]

    def after(self, ids: Sequence[int], count: int) -> list[int]:
        """Return the `count` tokens that last followed the longest known suffix of `ids`."""
        if not count:
            return []
        sequence = _as_text(ids[-_REMEMBERED:])
        text = self._recent + sequence
        for length in _MATCH_LENGTHS:
            suffix = sequence[-length:]
            place = text.rfind(suffix, 0, -1)
            if place >= 0:
                start = place + len(suffix)
                return list(map(ord, text[start : start + count].ljust(count, "\0")))
        return [0] * count


def _as_text(ids: Iterable[int]) -> str:
    return "".join(map(chr, ids))
