"""Keyword retrieval with bm25s."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import bm25s
import numpy as np
from bm25s.stopwords import STOPWORDS_EN, STOPWORDS_EN_PLUS

from smartsearch.base import SmartSearchError, progress
from smartsearch.base._batching import Batcher
from smartsearch.base._text import search_terms
from smartsearch.retrieval._retriever import Hit
from smartsearch.retrieval._store import PassageStore
from smartsearch.runs._stored import require_space

_BATCH = 64
_CHUNK = 4096
STOP_WORDS = frozenset(STOPWORDS_EN_PLUS)  # Words that name no topic.
_NOT_INDEXED = frozenset(STOPWORDS_EN) - {"a"}  # It is also the A of "vitamin A".


def write_bm25(folder: Path, store: PassageStore) -> None:
    """Write the matrix of `BM25.index` in two passes, without holding every word in memory."""
    frequencies = Counter[str]()  # The number of passages that hold each word.
    total_words = 0
    for _, passages in _words(store, "counting words"):
        total_words += sum(map(len, passages))
        frequencies.update(word for words in passages for word in dict.fromkeys(words))
    if not frequencies:
        raise SmartSearchError("BM25 finds no word in the corpus. Use retriever=e5.")
    index = bm25s.BM25()
    entries = frequencies.total()
    require_space(folder, 2 * 8 * entries, "retriever.index")
    index.vocab_dict = {word: column for column, word in enumerate(frequencies)}
    counts = np.fromiter(frequencies.values(), np.int64)
    idf = np.log1p((len(store) - counts + 0.5) / (counts + 0.5))
    # The matrix is sparse, with a column for each word. These say where each column's entries
    # start, and where its next one goes.
    starts = np.concatenate([[0], np.cumsum(counts)])
    next_free = starts[:-1].copy()

    with TemporaryFile(dir=folder) as file:
        postings = np.memmap(file, np.int32, "w+", shape=(2, entries))
        rows = postings[0]
        weights = postings[1].view(np.float32)
        for first, passages in _words(store, "weighing words"):
            for row, words in enumerate(passages, first):
                uses = Counter(index.vocab_dict[word] for word in words)
                columns = np.fromiter(uses, np.int64)
                times = np.fromiter(uses.values(), float)
                damping = index.k1 * (1 - index.b + index.b * len(words) * len(store) / total_words)
                rows[next_free[columns]] = row
                weights[next_free[columns]] = idf[columns] * times / (times + damping)
                next_free[columns] += 1
        index.scores = {"data": weights, "indices": rows, "indptr": starts, "num_docs": len(store)}
        index.nonoccurrence_array = None
        index.save(folder)


def _words(store: PassageStore, label: str) -> Iterator[tuple[int, list[list[str]]]]:
    """Yield the passages' words a chunk at a time, each chunk with its first row."""
    with progress(label, len(store)) as advance:
        for first in range(0, len(store), _CHUNK):
            passages = _tokenize(store.contents(first, _CHUNK))
            yield first, passages
            advance(len(passages))


def _tokenize(texts: Sequence[str]) -> list[list[str]]:
    return [[term for term in search_terms(text) if term not in _NOT_INDEXED] for text in texts]


class Bm25Retriever:
    """Searches by keywords. A passage that shares no word with the query is never a hit."""

    def __init__(self, store: PassageStore, folder: Path) -> None:
        self._store = store
        self._index = bm25s.BM25.load(folder, mmap=True)
        self._batcher = Batcher(self._search_batch, _BATCH)

    async def search(self, query: str, k: int) -> list[Hit]:
        return await self._batcher.submit((query, min(k, len(self._store))))

    def _search_batch(self, requests: Sequence[tuple[str, int]]) -> list[list[Hit]]:
        queries, ks = zip(*requests, strict=True)
        rows, scores = self._index.retrieve(_tokenize(queries), k=max(ks), show_progress=False)
        results = []
        for number, k in enumerate(ks):
            best = zip(rows[number, :k], scores[number, :k], strict=True)
            results.append([Hit(self._store[row], float(score)) for row, score in best if score])
        return results
