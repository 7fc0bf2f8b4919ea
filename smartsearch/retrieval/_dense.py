"""Dense retrieval: the passages whose vectors are nearest to the query's."""

from collections.abc import Sequence

from smartsearch._base.batching import Batcher
from smartsearch.retrieval._encoder import Encoder
from smartsearch.retrieval._neighbours import Neighbours
from smartsearch.retrieval._retriever import Hit
from smartsearch.retrieval._store import PassageStore

_BATCH = 64


class DenseRetriever:
    def __init__(self, store: PassageStore, encoder: Encoder, neighbours: Neighbours) -> None:
        self._store = store
        self._encoder = encoder
        self._neighbours = neighbours
        self._batcher = Batcher(self._search_batch, _BATCH)

    async def search(self, query: str, k: int) -> list[Hit]:
        return await self._batcher.submit((query, min(k, len(self._store))))

    def _search_batch(self, requests: Sequence[tuple[str, int]]) -> list[list[Hit]]:
        queries, ks = zip(*requests, strict=True)
        scores, rows = self._neighbours.search(self._encoder.queries(queries), max(ks))
        return [
            [Hit(self._store[rows[n, rank]], float(scores[n, rank])) for rank in range(k)]
            for n, k in enumerate(ks)
        ]
