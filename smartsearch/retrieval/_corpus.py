"""The passages that are searched: from a file, or a folder of documents."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from smartsearch._base import SmartSearchError, digest
from smartsearch._base.columns import Columns, Row, filled
from smartsearch._base.files import is_on_hub, locate, reading
from smartsearch._base.hashing import file_digest
from smartsearch._base.rows import read_rows
from smartsearch.records import Passage
from smartsearch.retrieval._documents import (
    cut_document,
    cut_row,
    find_documents,
    has_rule_below_front_matter,
)

PASSAGE_COLUMNS = Columns(
    {
        "id": ("id", "_id", "docid", "doc_id", "passage_id"),
        "title": ("title", "标题"),
        "text": ("contents", "text", "content", "passage", "body", "内容"),
    },
    needed=("text",),
)
_CHUNK = 2**16


@dataclass(frozen=True)
class Corpus:
    """`cache_key` follows the content: a moved file keeps its index and an edited one does not."""

    cache_key: str
    read: Callable[[], Iterator[Passage]]

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> "Corpus":
        return cls(digest(passages), lambda: iter(passages))

    @classmethod
    def from_source(
        cls,
        source: str,
        words: int = 100,
        identify: Callable[[Path], str] = file_digest,
        columns: Columns = PASSAGE_COLUMNS,
    ) -> "Corpus":
        """A file on the hub is known by its name, so only a missing index downloads it."""
        named = "" if columns == PASSAGE_COLUMNS else f"#{digest(columns.usual)}"
        if is_on_hub(source):
            return cls(source + named, lambda: _read_file(locate(source), columns))
        path = locate(source)
        with reading(path):
            if not path.is_dir():
                return cls(identify(path) + named, lambda: _read_file(path, columns))
            names = find_documents(path)
            cache_key = digest(words, [(name, identify(path / name)) for name in names])
            if any(has_rule_below_front_matter(path / name) for name in names):
                cache_key = digest(cache_key, "whole")  # An index of the plain name may lack text.
            return cls(cache_key, lambda: _read_documents(path, names, words))

    def cut(self, words: int) -> "Corpus":
        """With each row taken as a document."""
        return Corpus(
            digest(self.cache_key, "cut", words),
            lambda: (passage for row in self.read() for passage in cut_row(row, words)),
        )


def _read_documents(folder: Path, names: Sequence[str], words: int) -> Iterator[Passage]:
    found = False
    for name in names:
        for passage in cut_document(folder, name, words):
            found = True
            yield passage
    if not found:
        raise SmartSearchError(f"{folder} holds no .txt or .md document with any text")


def _read_file(path: Path, columns: Columns) -> Iterator[Passage]:
    """The ids' hashes are compared on disk, because a set of them would grow with the corpus."""
    with TemporaryFile() as file:
        for _, passage in _placed_passages(path, columns):
            file.write(hash(passage.id).to_bytes(8, "little", signed=True))
            yield passage
        if not file.tell():
            raise SmartSearchError(f"{path} holds no passages")
        file.flush()
        hashes = np.memmap(file, "<i8", "r+")
        hashes.sort()
        windows = (hashes[start : start + _CHUNK + 1] for start in range(0, len(hashes), _CHUNK))
        twins = (int(twin) for window in windows for twin in window[1:][window[1:] == window[:-1]])
        if suspects := set(islice(twins, _CHUNK)):
            _refuse_doubled_id(path, columns, suspects)


def _refuse_doubled_id(path: Path, columns: Columns, suspects: set[int]) -> None:
    seen: set[str] = set()
    for where, passage in _placed_passages(path, columns):
        if passage.id in seen:
            raise SmartSearchError(f"{where}: the id {passage.id!r} is doubled")
        if hash(passage.id) in suspects:
            seen.add(passage.id)


def _placed_passages(path: Path, columns: Columns) -> Iterator[tuple[str, Passage]]:
    for number, (where, row) in enumerate(read_rows(path, columns)):
        with reading(where):
            passage = _passage(filled(row), number)
        yield where, passage


def _passage(row: Row, number: int) -> Passage:
    text = row.get("text")
    if not isinstance(text, str) or not text.strip():
        raise ValueError(
            f"the row has no passage in `contents` or `text`. It has {list(row)!s:.200}. If one of "
            "them holds it, set data.columns.text"
        )
    passage_id = str(row.get("id", number))
    if row.get("contents") == text:
        return Passage.from_contents(passage_id, text)
    return Passage(passage_id, str(row.get("title") or ""), text)
