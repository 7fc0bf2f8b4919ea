"""What an index that follows its folder of documents takes from its earlier self."""

from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import xxhash

from smartsearch.base import SmartSearchError
from smartsearch.retrieval import _markup as markup
from smartsearch.retrieval._encoder import Vectors
from smartsearch.retrieval._hidden import shown_markdown, without_data
from smartsearch.retrieval._listing import is_in_package
from smartsearch.retrieval._store import PassageStore


def require_same_folder(store: PassageStore, folder: Path, index: object) -> None:
    """A mistyped folder must not replace an index."""
    known = {store[row].document for row in range(len(store))}
    if 2 * sum((folder / name).exists() for name in known) < len(known):
        raise SmartSearchError(
            f"Most of the {len(known)} documents in {index} are not in data.corpus, so it is not "
            "updated. Choose another retriever.index, or delete this one."
        )


def require_screened(store: PassageStore, index: object) -> None:
    """Refuses an index whose passages show that it holds what a folder's reader leaves out."""
    passages = (store[row] for row in range(len(store)))
    for name, parts in groupby(passages, lambda passage: passage.document):
        lines = "\n".join(part.text for part in parts).split("\n")
        # Indented code has lost the empty line that marked it.
        text = "\n".join(line for line in lines if not line.startswith(("    ", "\t")))
        shown = shown_markdown(text) if markup.kind(name) in markup.MARKDOWN else text
        if without_data(shown) != text or is_in_package(name):
            raise SmartSearchError(
                f"{index} holds text of {name} that is not for searching. Run stages.index with "
                "its folder in data.corpus=, which takes that out."
            )


class KnownVectors:
    """Those of an earlier index, by their passages' text."""

    def __init__(self, store: PassageStore, vectors: Vectors) -> None:
        self._rows = {_hash(store[row].contents): row for row in range(len(store))}
        self._vectors = vectors
        self.encoded = 0

    def complete(self, texts: Sequence[str], encode: Callable[[Sequence[str]], Vectors]) -> Vectors:
        rows = np.array([self._rows.get(_hash(text), -1) for text in texts])
        vectors: Vectors = self._vectors[rows]
        if len(new := np.flatnonzero(rows < 0)):
            vectors[new] = encode([texts[number] for number in new.tolist()])
            self.encoded += len(new)
        return vectors


def _hash(text: str) -> int:
    return xxhash.xxh3_128_intdigest(text.encode())
