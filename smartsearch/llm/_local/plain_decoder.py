"""Decoding through a model's own forward pass and cache, for those that cannot be batched."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch

from smartsearch.llm._local.decoder import Generation, choose_token, has_ended
from smartsearch.llm._tokenizer import Tokenizer


class PlainDecoder:
    """A stand-in for `Decoder` that runs one sequence at a time, and reads each prompt whole."""

    def __init__(self, model: Any, tokenizer: Tokenizer) -> None:
        self.model = model
        self.running: list[Generation] = []
        self.prefilled_tokens = 0
        self._tokenizer = tokenizer
        self._cache: object = None

    def admissible(self, waiting: Iterable[Generation]) -> int:
        return 1 if not self.running and any(waiting) else 0

    @torch.no_grad()
    def step(self, joining: Sequence[Generation]) -> list[Generation]:
        """Give the sequence one more token, and return it if it has ended."""
        if joining:
            self.running = list(joining)
            self._cache = None
            self.prefilled_tokens += len(joining[0].request.prompt)
        (generation,) = self.running
        ids = [*generation.request.prompt, *generation.ids]
        known = 0 if self._cache is None else len(ids) - 1
        output = self.model(
            input_ids=torch.tensor([ids[known:]], device=self.model.device),
            position_ids=torch.arange(known, len(ids), device=self.model.device)[None],
            past_key_values=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self._cache = output.get("past_key_values")
        choose_token(generation, output.logits[0, -1, : self._tokenizer.size].float())
        if generation.is_abandoned or has_ended(generation, self._tokenizer):
            return [self.running.pop()]
        return []

    @torch.no_grad()
    def logits(self, ids: Sequence[int]) -> torch.Tensor:
        """Return the logits after each token, from one forward pass."""
        input_ids = torch.tensor([ids], device=self.model.device)
        logits: torch.Tensor = self.model(input_ids=input_ids, use_cache=False).logits
        return logits[0, :, : self._tokenizer.size].float()

    def score(self, ids: Sequence[int]) -> list[float]:
        """Return the log-prob of each token but the first."""
        rows = zip(self.logits(ids)[:-1], ids[1:], strict=True)
        return [float(logits.log_softmax(-1)[token]) for logits, token in rows]

    def forget(self) -> None:
        """Free the cache. A running sequence is then read again."""
        self._cache = None
