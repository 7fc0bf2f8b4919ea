"""Whole documents by their names, put together from an index's passages."""

import struct
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Protocol

import numpy as np
import xxhash
from msgspec.structs import replace

from smartsearch.base import progress
from smartsearch.base._errors import ToolError
from smartsearch.records import Passage
from smartsearch.retrieval._blocking import BlockList
from smartsearch.retrieval._markup import is_document
from smartsearch.retrieval._store import PassageStore

_FILE = "names.bin"
# Big-endian, so that entries sort as bytes.
_ENTRY = struct.Struct(">QQ")
_MOST_PASSAGES = 10_000  # To each side of the first, since a whole corpus may share one title.
UNKNOWN = "There is no such document. Use a name that stands in brackets before a result."


class DocumentStore(Protocol):
    async def read(self, name: str) -> Passage:
        """Return the whole document, or raise `ToolError`."""


def write_names(folder: Path, store: PassageStore) -> None:
    """Write each document's hashed name and first row, and sort them on disk."""
    with (folder / _FILE).open("wb") as file, progress("naming documents", len(store)) as advance:
        previous = None
        for row, passage in enumerate(store):
            name = passage.document
            if name != previous:
                file.write(_ENTRY.pack(_hash(name), row))
            previous = name
            advance(1)
    np.memmap(folder / _FILE, f"S{_ENTRY.size}", "r+").sort()


def _hash(name: str) -> int:
    return xxhash.xxh3_64_intdigest(name.encode())


class IndexedDocuments:
    """An index's documents. Each is the passages cut from it, or the neighbours with one title."""

    def __init__(self, store: PassageStore, folder: Path, block_list: BlockList) -> None:
        self._store = store
        self._entries = np.memmap(folder / _FILE, f"S{_ENTRY.size}", "r")
        self._rows = np.memmap(folder / _FILE, ">u8", "r")[1::2]
        self._block_list = block_list

    async def read(self, name: str) -> Passage:
        if self._first_row(name) is None:  # An agent may copy the brackets around a name.
            name = name.removeprefix("[").removesuffix("]")
        row = self._first_row(name)
        if row is None:
            raise ToolError(UNKNOWN)
        before = list(self._same_document(row, direction=-1))
        passages = [*reversed(before), self._store[row], *self._same_document(row, direction=1)]
        texts = [passage.text for passage in passages if not self._block_list.blocks(passage)]
        if not texts:
            raise ToolError(UNKNOWN)
        # A file's passages begin with a heading or a block, and a row's only with a sentence.
        text = ("\n" if is_document(name) else " ").join(texts)
        return replace(self._store[row], id=name, text=text, unquoted=False)

    def _first_row(self, name: str) -> int | None:
        place = self._entries.searchsorted(_ENTRY.pack(_hash(name), 0))
        rows = map(int, self._rows[place : place + 1])
        return next((row for row in rows if self._store[row].document == name), None)

    def _same_document(self, row: int, direction: int) -> Iterator[Passage]:
        """Yield the passages to one side of this row, as long as they are of its document."""
        first = self._store[row]

        def belongs(other: Passage) -> bool:
            if first.document != first.id:
                return other.document == first.document
            return bool(first.title) and other.title == first.title

        rows = range(row + 1, len(self._store)) if direction > 0 else range(row - 1, -1, -1)
        return takewhile(belongs, (self._store[other] for other in rows[:_MOST_PASSAGES]))
