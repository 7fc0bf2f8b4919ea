"""Dense retrieval: the nearest vectors, found exactly or through short codes and a rerank."""

import math
import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from smartsearch.base import progress
from smartsearch.base._batching import Batcher
from smartsearch.retrieval._encoder import Encoder, Vectors, prefetch
from smartsearch.retrieval._retriever import Hit
from smartsearch.retrieval._store import PassageStore
from smartsearch.runs._stored import require_space

Rows = NDArray[np.int64]
_FILE = "codes.faiss"
_CHUNK = 2**15
# A small index has coarse clusters, so probing only a share of them would miss neighbours.
# Scanning this many codes costs less than encoding the query.
_LEAST_SCANNED = 500_000
_SAMPLES_PER_CLUSTER = 40  # FAISS's k-means asks for at least 39.
_BATCH = 64


class Neighbours(Protocol):
    def search(self, queries: Vectors, k: int) -> tuple[Vectors, Rows]:
        """Return each query's `k` best inner products, and their rows."""


class ExactNeighbours:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors

    def search(self, queries: Vectors, k: int) -> tuple[Vectors, Rows]:
        faiss = _faiss()
        scores, rows = faiss.knn(queries, self._vectors, k, faiss.METRIC_INNER_PRODUCT)
        return scores, rows


def code_bytes(dimensions: int) -> int:
    """Return a code's size: a bit for each dimension, two correction factors and a row number."""
    return math.ceil(dimensions / 8) + 2 * 4 + 8


def write_codes(folder: Path, vectors: Vectors) -> None:
    """Write the vectors' RaBitQ codes, grouped into about sqrt(rows) clusters."""
    faiss = _faiss()
    rows, dimensions = vectors.shape
    require_space(folder, rows * code_bytes(dimensions), "retriever.index")
    clusters = max(1, min(math.isqrt(rows), rows // _SAMPLES_PER_CLUSTER))
    index = faiss.index_factory(dimensions, f"IVF{clusters},RaBitQfs", faiss.METRIC_INNER_PRODUCT)
    sample_size = min(rows, clusters * _SAMPLES_PER_CLUSTER)
    sample = np.random.default_rng(0).choice(rows, sample_size, replace=False)
    with progress("compressing vectors", rows) as advance:
        index.train(vectors[np.sort(sample)])
        for start in range(0, rows, _CHUNK):
            chunk = vectors[start : start + _CHUNK]
            index.add(chunk)
            advance(len(chunk))
    try:
        faiss.write_index(index, str(folder / _FILE))
    except RuntimeError as error:  # FAISS reports a failed write so, and callers expect OSError.
        raise OSError(str(error)) from error


class CompressedNeighbours:
    """Shortlists `candidates` rows by the codes in memory, and ranks them by vectors on disk."""

    def __init__(self, folder: Path, vectors: Vectors, probe_share: float, candidates: int) -> None:
        self._codes = _faiss().read_index(str(folder / _FILE))
        share = min(1, max(probe_share, _LEAST_SCANNED / len(vectors)))
        self._codes.nprobe = math.ceil(share * self._codes.nlist)
        self._vectors = vectors
        self._candidates = candidates

    def search(self, queries: Vectors, k: int) -> tuple[Vectors, Rows]:
        _, shortlists = self._codes.search(queries, max(k, self._candidates))
        prefetch(self._vectors, shortlists[shortlists >= 0])  # FAISS pads with -1.
        pairs = zip(queries, shortlists, strict=True)
        found = [self._rerank(query, rows, k) for query, rows in pairs]
        return np.stack([scores for scores, _ in found]), np.stack([rows for _, rows in found])

    def _rerank(self, query: Vectors, rows: Rows, k: int) -> tuple[Vectors, Rows]:
        rows = np.sort(rows[rows >= 0])
        if len(rows) < k:  # The probed clusters hold too few.
            rows = np.arange(len(self._vectors))
        scores = np.einsum("rd,d->r", self._vectors[rows], query)
        best = np.argsort(-scores, kind="stable")[:k]
        return scores[best], rows[best]


@cache
def _faiss() -> Any:
    # On macOS, FAISS and torch each bring an OpenMP runtime, and by default the second aborts.
    if sys.platform == "darwin":
        os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    import faiss

    return faiss


class DenseRetriever:
    """Searches by the nearest vectors. Queries that arrive together are encoded in one batch."""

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
