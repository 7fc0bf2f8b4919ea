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

_REQUESTS_A_BATCH = 16
_PAIRS_A_PASS = 16
_RANK_OFFSET = 60  # From Cormack, Clarke and Buettcher, who introduced the method.


def pair_text(passage: Passage) -> str:
    """Return a passage as a cross-encoder reads it, beside the query."""
    return f"{passage.title} {passage.text}"


class CrossEncoder(PickledAfresh):
    """A model that reads a query and a passage together, and scores how well they match."""

    def __init__(self, model: str, device: str = "cpu") -> None:
        self._model = model
        self._device = device
        self._batcher = Batcher(self._score_batch, _REQUESTS_A_BATCH)

    @property
    def cache_key(self) -> object:
        return model_key(self._model)

    async def score(self, query: str, passages: Sequence[Passage]) -> list[float]:
        """Return, for each passage, the probability that it answers the query."""
        return await self._batcher.submit((query, passages))

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        network = load_pretrained("AutoModelForSequenceClassification", self._model)
        return load_pretrained("AutoTokenizer", self._model), network.to(self._device).eval()

    def _score_batch(self, requests: Sequence[tuple[str, Sequence[Passage]]]) -> list[list[float]]:
        import torch

        tokenizer, network = self._loaded
        pairs = [(query, pair_text(passage)) for query, found in requests for passage in found]
        # Pairs of like length share a pass, so that little of it is padding.
        order = sorted(range(len(pairs)), key=lambda number: len(pairs[number][1]))
        scores = torch.empty(len(pairs), dtype=torch.float64)
        for start in range(0, len(order), _PAIRS_A_PASS):
            chosen = order[start : start + _PAIRS_A_PASS]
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
    """Fetches at least `depth` hits, and keeps those that a cross-encoder scores best."""

    inner: Retriever
    model: CrossEncoder
    depth: int

    async def search(self, query: str, k: int) -> list[Hit]:
        passages = [hit.passage for hit in await self.inner.search(query, max(k, self.depth))]
        scores = await self.model.score(query, passages)
        return _best(list(map(Hit, passages, scores)), k)


def fuse(weighted_lists: Sequence[tuple[Sequence[Hit], float]], k: int) -> list[Hit]:
    """Merge lists of hits by reciprocal rank fusion, and return the best `k`."""
    scores = defaultdict[Passage, float](float)
    for hits, weight in weighted_lists:
        for rank, hit in enumerate(hits, start=1):
            scores[hit.passage] += weight / (_RANK_OFFSET + rank)
    return _best([Hit(passage, score) for passage, score in scores.items()], k)


def fuse_scores(weighted_lists: Sequence[tuple[Sequence[Hit], float]], k: int) -> list[Hit]:
    """Merge lists of hits by the sum of their scores, each list's scaled from 0 to 1.

    Unlike ranks, scores tell a list with one clear winner from a list of near ties.
    """
    totals = defaultdict[Passage, float](float)
    for hits, weight in weighted_lists:
        scores = [hit.score for hit in hits]
        if len(set(scores)) < 2:  # A service may give no scores, and then the order must do.
            scores = [1 / rank for rank in range(1, len(hits) + 1)] + [0]
        lowest, highest = min(scores), max(scores)
        for hit, score in zip(hits, scores, strict=False):
            totals[hit.passage] += weight * (score - lowest) / (highest - lowest)
    return _best([Hit(passage, total) for passage, total in totals.items()], k)


def _best(hits: Sequence[Hit], k: int) -> list[Hit]:
    return sorted(hits, key=lambda hit: -hit.score)[:k]
