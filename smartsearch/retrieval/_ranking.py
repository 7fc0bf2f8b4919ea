"""Retrievers that put other retrievers' hits in a better order."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from smartsearch.base._batching import Batcher
from smartsearch.base._parts import Part, PickledAfresh
from smartsearch.llm._checkpoints import load_pretrained, model_key
from smartsearch.records import Passage
from smartsearch.retrieval._retriever import Hit, Retriever

_REQUESTS, _PAIRS = 16, 16
_RANK_OFFSET = 60  # From Cormack, Clarke and Buettcher, who introduced the method.


def pair_text(passage: Passage) -> str:
    return f"{passage.title} {passage.text}"


class CrossEncoder(PickledAfresh):
    def __init__(self, model: str, device: str = "cpu") -> None:
        self._model = model
        self._device = device
        self._batcher = Batcher(self._score_batch, _REQUESTS)

    @property
    def cache_key(self) -> object:
        return model_key(self._model)

    async def score(self, query: str, passages: Sequence[Passage]) -> list[float]:
        """For each passage, the probability that it answers the query."""
        return await self._batcher.submit((query, passages))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        network = load_pretrained("AutoModelForSequenceClassification", self._model)
        return load_pretrained("AutoTokenizer", self._model), network.to(self._device).eval()

    def _score_batch(self, requests: Sequence[tuple[str, Sequence[Passage]]]) -> list[list[float]]:
        import torch

        tokenizer, network = self._loaded
        pairs = [(query, pair_text(p)) for query, found in requests for p in found]
        # Like lengths together need little padding.
        order = sorted(range(len(pairs)), key=lambda number: len(pairs[number][1]))
        scores = torch.empty(len(pairs), dtype=torch.float64)
        for start in range(0, len(order), _PAIRS):
            chosen = order[start : start + _PAIRS]
            batch = tokenizer(
                [pairs[n] for n in chosen], padding=True, truncation=True, return_tensors="pt"
            )
            with torch.no_grad():
                scores[chosen] = network(**batch.to(self._device)).logits[:, 0].cpu().double()
        probabilities = iter(scores.sigmoid().tolist())
        return [list(islice(probabilities, len(found))) for _, found in requests]


@dataclass(frozen=True)
class Hybrid:
    """Reciprocal rank fusion of each retriever's best `depth`. It needs no comparable scores."""

    retrievers: Sequence[Retriever]
    depth: int

    async def search(self, query: str, k: int) -> list[Hit]:
        searches = (retriever.search(query, max(k, self.depth)) for retriever in self.retrievers)
        return fuse([(hits, 1) for hits in await asyncio.gather(*searches)], k)


@dataclass(frozen=True)
class Reranked(Part):
    inner: Retriever
    model: CrossEncoder
    depth: int

    async def search(self, query: str, k: int) -> list[Hit]:
        passages = [hit.passage for hit in await self.inner.search(query, max(k, self.depth))]
        return _best(list(map(Hit, passages, await self.model.score(query, passages))), k)


def fuse(weighted_lists: Sequence[tuple[Sequence[Hit], float]], k: int) -> list[Hit]:
    scores = defaultdict[Passage, float](float)
    for hits, weight in weighted_lists:
        for rank, hit in enumerate(hits, start=1):
            scores[hit.passage] += weight / (_RANK_OFFSET + rank)
    return _best([Hit(*entry) for entry in scores.items()], k)


def _best(hits: Sequence[Hit], k: int) -> list[Hit]:
    return sorted(hits, key=lambda hit: -hit.score)[:k]
