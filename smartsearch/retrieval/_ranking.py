"""Retrievers that put other retrievers' hits in a better order."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from smartsearch.records import Passage
from smartsearch.retrieval._cross_encoder import CrossEncoder
from smartsearch.retrieval._retriever import Hit, Retriever

_RANK_OFFSET = 60  # From Cormack, Clarke and Buettcher, who introduced the method.


@dataclass(frozen=True)
class Hybrid:
    """Reciprocal rank fusion of each retriever's best `depth`. It needs no comparable scores."""

    retrievers: Sequence[Retriever]
    depth: int

    async def search(self, query: str, k: int) -> list[Hit]:
        searches = (retriever.search(query, max(k, self.depth)) for retriever in self.retrievers)
        return fuse([(hits, 1) for hits in await asyncio.gather(*searches)], k)


@dataclass(frozen=True)
class Reranked:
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
