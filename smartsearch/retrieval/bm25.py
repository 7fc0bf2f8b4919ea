"""Keyword retrieval with bm25s."""

from collections.abc import Sequence
from pathlib import Path

import bm25s

from smartsearch.batching import Batcher
from smartsearch.retrieval.retriever import Hit
from smartsearch.retrieval.store import PassageStore

_INDEX = "bm25"


def write_bm25(folder: Path, store: PassageStore) -> None:
    texts = [store[row].contents for row in range(len(store))]
    index = bm25s.BM25()
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)
    index.save(folder / _INDEX)


class Bm25Retriever:
    """A passage that shares no word with the query is never a hit."""

    def __init__(self, folder: Path, batch_size: int = 64) -> None:
        self._store = PassageStore(folder)
        self._index = bm25s.BM25.load(folder / _INDEX, mmap=True)
        self._batcher = Batcher(self._search_batch, batch_size)

    async def search(self, query: str, k: int) -> list[Hit]:
        return await self._batcher.submit((query, min(k, len(self._store))))

    def _search_batch(self, requests: Sequence[tuple[str, int]]) -> list[list[Hit]]:
        queries, ks = zip(*requests, strict=True)
        words = bm25s.tokenize(list(queries), return_ids=False, show_progress=False)
        rows, scores = self._index.retrieve(words, k=max(ks), show_progress=False)
        return [
            [Hit(self._store[rows[n, r]], float(scores[n, r])) for r in range(k) if scores[n, r]]
            for n, k in enumerate(ks)
        ]
