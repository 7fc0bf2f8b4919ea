"""Dense retrieval: E5 vectors, searched exactly by FAISS."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from smartsearch.batching import Batcher
from smartsearch.console import progress
from smartsearch.retrieval.encoder import Encoder
from smartsearch.retrieval.retriever import Hit
from smartsearch.retrieval.store import PassageStore, require_size

_VECTORS = "vectors.f32"
_CHUNK = 512


def write_vectors(folder: Path, store: PassageStore, encoder: Encoder) -> None:
    """Appends a float32 row for each passage, after those that an interrupted attempt left."""
    row_bytes = 4 * encoder.dimensions
    with (folder / _VECTORS).open("ab") as file:
        done = file.tell() // row_bytes
        file.truncate(done * row_bytes)
        with progress("encoding passages", len(store), done) as advance:
            for start in range(done, len(store), _CHUNK):
                rows = range(start, min(start + _CHUNK, len(store)))
                file.write(encoder.passages([store[row].contents for row in rows]).tobytes())
                advance(len(rows))


class DenseRetriever:
    def __init__(self, folder: Path, encoder: Encoder, batch_size: int = 64) -> None:
        if sys.platform == "darwin":  # There FAISS and torch each bring an OpenMP runtime.
            os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
        import faiss

        self._store = PassageStore(folder)
        self._encoder = encoder
        shape = (len(self._store), encoder.dimensions)
        require_size(folder / _VECTORS, 4 * shape[0] * shape[1])
        self._index = faiss.IndexFlatIP(shape[1])
        self._index.add(np.memmap(folder / _VECTORS, np.float32, "r", shape=shape))
        self._batcher = Batcher(self._search_batch, batch_size)

    async def search(self, query: str, k: int) -> list[Hit]:
        return await self._batcher.submit((query, min(k, len(self._store))))

    def _search_batch(self, requests: Sequence[tuple[str, int]]) -> list[list[Hit]]:
        queries, ks = zip(*requests, strict=True)
        scores, rows = self._index.search(self._encoder.queries(queries), max(ks))
        return [
            [Hit(self._store[rows[n, rank]], float(scores[n, rank])) for rank in range(k)]
            for n, k in enumerate(ks)
        ]
