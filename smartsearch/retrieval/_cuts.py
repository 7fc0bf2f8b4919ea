"""Keeps the passages of a folder's documents, since some kinds are slow to read."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from smartsearch.base import digest
from smartsearch.retrieval._documents import READING_VERSION, Cut, cut_document
from smartsearch.runs._cache import DiskStore
from smartsearch.runs._stored import write_whole

_SOURCE = "source"
_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55\n"  # Backup programs know it.


class Cuts:
    """A cache of one folder's cut documents. Each has its own file, so its text can be deleted."""

    def __init__(self, folder: Path, words: int, cache: Path | None) -> None:
        self._folder = folder
        self._words = words
        self._place = cache / "cuts" / digest(os.fsencode(folder)) if cache else None

    def get(self, name: str, content_key: str) -> Cut:
        if self._place is None:
            return cut_document(self._folder, name, self._words)
        path = self._place / f"{_cut_key(name, content_key)}.{self._words}.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=Cut)
        except (FileNotFoundError, msgspec.DecodeError):
            cut = cut_document(self._folder, name, self._words)
            write_whole(path, [msgspec.json.encode(cut)])
            return cut

    def keep_only(self, documents: Collection[tuple[str, str]]) -> None:
        """Delete the cuts of other names or contents than these, and those of vanished folders."""
        if self._place is None:
            return
        if not (self._place / _SOURCE).exists():
            write_whole(self._place.with_name("CACHEDIR.TAG"), [_CACHE_TAG])
            write_whole(self._place / _SOURCE, [os.fsencode(self._folder)])
        wanted = {_cut_key(name, content_key) for name, content_key in documents}
        for path in self._place.glob("*.json"):
            if path.name.partition(".")[0] not in wanted:
                path.unlink(missing_ok=True)
        for source in list(self._place.parent.glob(f"*/{_SOURCE}")):
            with suppress(OSError):  # Another process got there first.
                if not Path(os.fsdecode(source.read_bytes())).is_dir():
                    shutil.rmtree(source.parent)
        _delete_database(self._place.parents[1] / "documents")


def _cut_key(name: str, content_key: str) -> str:
    return digest(READING_VERSION, name, content_key)


def _delete_database(folder: Path) -> None:
    """Delete the database in which an earlier release kept all cuts, deleted text included."""
    if (folder / "cache.db").exists():
        with DiskStore(folder).opened() as database:
            database.clear()
            database.close()
        for file in folder.glob("cache.db*"):
            file.unlink(missing_ok=True)
