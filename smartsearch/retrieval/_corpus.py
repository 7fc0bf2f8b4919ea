"""The passages that are searched: from a file, or a folder of documents."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
import numpy as np

from smartsearch._base import SmartSearchError, digest
from smartsearch._base.columns import Columns, Row, filled
from smartsearch._base.files import is_on_hub, locate, reading
from smartsearch._base.hashing import file_digest
from smartsearch._base.rows import read_rows
from smartsearch._runs.cache import Store
from smartsearch.records import Passage
from smartsearch.retrieval import _markup as markup
from smartsearch.retrieval._documents import VERSION, cut_document, cut_row, with_provenance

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
    """`cache_key` follows the content: a moved file keeps its index and an edited one does not.

    A folder's has the names of its `documents`.
    """

    cache_key: str
    read: Callable[[], Iterator[Passage]]
    documents: Sequence[str] = ()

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
        cuts: Store | None = None,
    ) -> "Corpus":
        """A file on the hub is known by its name, so only a missing index downloads it.

        `cuts` keeps the passages of documents that are slow to read.
        """
        named = "" if columns == PASSAGE_COLUMNS else f"#{digest(columns.usual)}"
        if is_on_hub(source):
            return cls(source + named, lambda: _read_file(locate(source), columns))
        path = locate(source)
        with reading(path):
            if not path.is_dir():
                return cls(identify(path) + named, lambda: _read_file(path, columns))
            names = markup.files_in(path)
            keys = {
                n: digest(VERSION, words, n, identify(path / n))
                for n in names
                if markup.is_document(n)
            }
            others = [name for name in names if name not in keys]
            return cls(
                digest(keys), lambda: _read_documents(path, keys, others, words, cuts), list(keys)
            )

    def cut(self, words: int) -> "Corpus":
        """With each row taken as a document."""
        return Corpus(
            digest(self.cache_key, "cut", words),
            lambda: (passage for row in self.read() for passage in cut_row(row, words)),
            self.documents,
        )


def _read_documents(
    folder: Path, keys: Mapping[str, str], others: Sequence[str], words: int, cuts: Store | None
) -> Iterator[Passage]:
    markup.name_left_out(others)
    empty = []
    for name, key in keys.items():
        store = None if markup.kind(name) == ".txt" else cuts
        if stored := store and store.get(key):
            passages = msgspec.json.decode(stored, type=list[Passage])
        else:
            passages = list(cut_document(folder, name, words))
            if store:
                store[key] = msgspec.json.encode(passages)
        empty += [name] * (not passages)
        yield from passages
    markup.name_left_out(empty, "with no text (a scan needs OCR first)")
    if len(empty) == len(keys):
        raise SmartSearchError(f"{folder} holds no document with any text")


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
            passage = _passage(filled(row), number, "text" in row)
        yield where, passage


def _passage(row: Row, number: int, has_text_column: bool) -> Passage:
    # In BEIR's corpora some passages are a title alone.
    text = row.get("text", row.get("title") if has_text_column else None)
    if not isinstance(text, str) or not text.strip():
        raise ValueError(
            f"the row has no passage in `contents` or `text`. It has {list(row)!s:.200}. If one of "
            "them holds it, set data.columns.text"
        )
    passage_id = str(row.get("id", number))
    if row.get("contents") == text:
        return with_provenance(Passage.from_contents(passage_id, text), row)
    return with_provenance(
        Passage(passage_id, str(row.get("title") or ""), row.get("text", "")), row
    )
