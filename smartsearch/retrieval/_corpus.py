"""The passages that are searched: from a file, or a folder of documents."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from smartsearch.base import SmartSearchError, digest
from smartsearch.base._columns import Columns, Row, filled
from smartsearch.base._files import is_on_hub, locate, reading
from smartsearch.base._hashing import file_digest
from smartsearch.base._rows import read_rows
from smartsearch.records import Passage
from smartsearch.retrieval import _markup as markup
from smartsearch.retrieval._cuts import Cuts
from smartsearch.retrieval._documents import READING_VERSION, cut_row, with_provenance
from smartsearch.retrieval._folder_files import (
    STRUCK,
    UNREADABLE,
    UNSEEN,
    list_folder,
    name_left_out,
    with_fault,
)
from smartsearch.runs._cache import file_key

PASSAGE_COLUMNS = Columns(
    {
        "id": ("id", "_id", "docid", "doc_id", "passage_id"),
        "title": ("title", "标题"),
        "text": ("contents", "text", "content", "passage", "body", "内容"),
    },
    needed=("text",),
)
_CHUNK = 2**16
_FAULTS_SHOWN = 5
# Stored runs know a folder by a key with this number. A new way of reading is no new folder.
_FOLDER_KEY_VERSION = 3


@dataclass(frozen=True)
class Corpus:
    """Passages that can be read many times, and any folder of documents that they come from.

    `cache_key` follows the content: a moved file keeps its index and an edited one does not.
    `name_left_out` tells the user which of the folder's files are not searched.
    """

    cache_key: str
    read: Callable[[], Iterator[Passage]]
    folder: Path | None = None
    name_left_out: Callable[[], None] = lambda: None

    @property
    def origin(self) -> dict[str, str | int]:
        """What an index records of its passages: the corpus, and how any documents were read."""
        if self.folder is None:
            return {"corpus": self.cache_key}
        return {"corpus": self.cache_key, "reading": READING_VERSION}

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> "Corpus":
        return cls(digest(passages), lambda: iter(passages))

    @classmethod
    def from_source(
        cls,
        source: str,
        words: int = 100,
        columns: Columns = PASSAGE_COLUMNS,
        cache: Path | None = None,
    ) -> "Corpus":
        """Open a file of rows or a folder of documents.

        A file on the hub is keyed by its name, so only a missing index downloads it. `cache` keeps
        the hashes of large files, and the passages of documents.
        """
        suffix = "" if columns == PASSAGE_COLUMNS else f"#{digest(columns.usual)}"
        if is_on_hub(source):
            return cls(source + suffix, lambda: _read_file(locate(source), columns))
        path = locate(source)
        with reading(path):
            if path.is_dir():
                return _folder_corpus(path.resolve(), words, cache)
            return cls(_content_key(path, cache) + suffix, lambda: _read_file(path, columns))

    def cut(self, words: int) -> "Corpus":
        """Return this corpus with each row cut into passages of up to `words` words."""
        return replace(
            self,
            cache_key=digest(self.cache_key, "cut", words),
            read=lambda: (passage for row in self.read() for passage in cut_row(row, words)),
        )


def _content_key(path: Path, cache: Path | None) -> str:
    return file_key(path, cache) if cache else file_digest(path)


def _folder_corpus(folder: Path, words: int, cache: Path | None) -> Corpus:
    listing = list_folder(folder)
    cuts = Cuts(folder, words, cache)
    contents = {name: _content_key(folder / name, cache) for name in listing.names}
    cuts.keep_only(contents.items())
    keys = {}
    with_text = []
    left_out = defaultdict(list, listing.left_out)
    for name, content in contents.items():
        try:
            cut = cuts.get(name, content)
        except SmartSearchError as error:
            left_out[UNREADABLE].append(with_fault(folder, name, error))
            continue
        keys[name] = digest(_FOLDER_KEY_VERSION, words, name, content)
        if cut.is_screened:  # The key must differ from that of an index with the hidden text.
            keys[name] = digest(keys[name], "screened")
            left_out[UNSEEN].append(name)
        if cut.is_screened and markup.kind(name) == ".docx":
            # An earlier index may have lost its data, and kept this text.
            keys[name] = digest(keys[name], "hidden in Word")
        if cut.had_struck_text:
            left_out[STRUCK].append(name)
        if cut.passages:
            with_text.append(name)
        else:
            left_out["without text (a scan needs OCR first)"].append(name)
    name_once = functools.cache(lambda: name_left_out(left_out))

    def read() -> Iterator[Passage]:
        name_once()
        if not with_text:
            faults = "".join(f"\n{fault}" for fault in left_out[UNREADABLE][:_FAULTS_SHOWN])
            raise SmartSearchError(f"{folder} holds no document with any text{faults}")
        for name in with_text:
            yield from cuts.get(name, contents[name]).passages

    return Corpus(digest(keys), read, folder, name_once)


def _read_file(path: Path, columns: Columns) -> Iterator[Passage]:
    """Yield a file's passages, and then refuse it if two have the same id."""
    # The ids' hashes go to disk, because a set of them would grow with the corpus.
    with TemporaryFile() as file:
        for _, passage in _placed_passages(path, columns):
            file.write(hash(passage.id).to_bytes(8, "little", signed=True))
            yield passage
        if not file.tell():
            raise SmartSearchError(f"{path} holds no passages")
        file.flush()
        suspects = set(islice(_repeated_hashes(file), _CHUNK))
    if suspects:
        _refuse_doubled_id(path, columns, suspects)


def _repeated_hashes(file: IO[bytes]) -> Iterator[int]:
    hashes = np.memmap(file, "<i8", "r+")
    hashes.sort()
    for start in range(0, len(hashes), _CHUNK):
        window = hashes[start : start + _CHUNK + 1]
        equals_previous = window[1:] == window[:-1]
        yield from window[1:][equals_previous].tolist()


def _refuse_doubled_id(path: Path, columns: Columns, suspects: set[int]) -> None:
    """Read the file again to find a doubled id, since two different ids may share a hash."""
    seen: set[str] = set()
    for where, passage in _placed_passages(path, columns):
        if passage.id in seen:
            raise SmartSearchError(f"{where}: the id {passage.id!r} is doubled")
        if hash(passage.id) in suspects:
            seen.add(passage.id)


def _placed_passages(path: Path, columns: Columns) -> Iterator[tuple[str, Passage]]:
    for number, (where, row) in enumerate(read_rows(path, columns)):
        with reading(where):
            passage = _passage(filled(_join_paragraphs(row)), number, "text" in row)
        yield where, passage


def _join_paragraphs(row: Row) -> Row:
    """Join a text that comes as a list, as KILT's does. On the hub it is under `paragraph`."""
    text = row.get("text")
    paragraphs = text.get("paragraph") if isinstance(text, dict) else text
    if not isinstance(paragraphs, list) or not all(isinstance(part, str) for part in paragraphs):
        return row
    return {
        **row,
        "id": filled(row).get("id", row.get("wikipedia_id")),
        "title": row.get("title") or row.get("wikipedia_title"),
        "text": "\n".join(part.strip() for part in paragraphs if part.strip()),
    }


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
        passage = Passage.from_contents(passage_id, text)
    else:
        passage = Passage(passage_id, str(row.get("title") or ""), row.get("text", ""))
    return with_provenance(passage, row)
