"""A relevance model as the judge. It needs no gold answer, no training and no GPU."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from judge.usefulness import NEEDLESS, UNANSWERED, Assessment
from smartsearch.batching import Batcher
from smartsearch.llm.checkpoints import load_pretrained
from smartsearch.records.question import Passage, Question
from smartsearch.records.trajectory import Round
from smartsearch.text import normalize_words

_BATCH = 16


class CrossEncoderJudge:
    """A round is useful when one of its new passages answers its query.

    The question is not read, so a good answer to a pointless query passes.
    """

    def __init__(self, model: str, threshold: float, device: str = "cpu") -> None:
        self._model = model
        self._threshold = threshold
        self._device = device
        self._batcher = Batcher(self._score_batch, batch_size=16)

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment:
        seen = {normalize_words(p.contents) for past in rounds[:-1] for p in past.passages}
        new = [p for p in rounds[-1].passages if normalize_words(p.contents) not in seen]
        best = await self._batcher.submit((rounds[-1].query, new))
        return Assessment(best > self._threshold, best)

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        earlier = list(dict.fromkeys(p for past in rounds[:-1] for p in past.passages))
        if await self._batcher.submit((rounds[-1].query, earlier)) > self._threshold:
            return f"{NEEDLESS} earlier results already answer this query."
        return f"{UNANSWERED} none of the passages answers this query."

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        network = load_pretrained(AutoModelForSequenceClassification, self._model)
        return load_pretrained(AutoTokenizer, self._model), network.to(self._device).eval()

    def _score_batch(self, requests: Sequence[tuple[str, Sequence[Passage]]]) -> list[float]:
        """Each request's best score, as a probability."""
        import torch

        tokenizer, network = self._loaded
        pairs = [
            (n, q, f"{p.title} {p.text}") for n, (q, found) in enumerate(requests) for p in found
        ]
        pairs.sort(key=lambda pair: len(pair[2]))  # Like lengths together need little padding.
        best = [0.0] * len(requests)
        for start in range(0, len(pairs), _BATCH):
            owners, queries, texts = map(list, zip(*pairs[start : start + _BATCH], strict=True))
            batch = tokenizer(queries, texts, padding=True, truncation=True, return_tensors="pt")
            with torch.no_grad():
                scores = network(**batch.to(self._device)).logits[:, 0].sigmoid().tolist()
            for owner, score in zip(owners, scores, strict=True):
                best[owner] = max(best[owner], score)
        return best
