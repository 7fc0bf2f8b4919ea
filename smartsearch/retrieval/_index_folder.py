"""An index: a folder of parts, such as `passages` and `vectors`, each built on first need.

A part records what it was made from and the size of each file, and is published by one rename. So
no part opens that is half-written, cut short, or made for another corpus or encoder.
"""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from smartsearch.base import SmartSearchError, say
from smartsearch.runs._step import MANIFEST, CachedStep, read_manifest, set_aside
from smartsearch.runs._stored import our_json_path, read_versioned, require_format, write_json

FORMAT = 1
PARTS = ("passages", "vectors", "codes", "bm25", "documents")
_ABOUT = "index.json"
_NEXT = ".next"  # An update builds its parts in this folder.
_WHOLE = "whole"  # This file in it says that they are ready to replace the old ones.
ENCODING = ("encoder", "query_prefix", "passage_prefix", "max_tokens")
_OF_PASSAGES = ("corpus", "reading")  # The keys of an origin that tell which passages it had.
_HOW_TO_UPDATE = " If its folder of documents has changed, `smartsearch index` updates it."
# What a part was made from, such as its corpus and its encoder.
Origin = Mapping[str, str | int | None]


class PartRecord(msgspec.Struct, frozen=True):
    """What a finished part records: its origin, and the size of each of its files."""

    format: int
    origin: dict[str, str | int | None]
    files: dict[str, int]


class _About(msgspec.Struct, frozen=True):
    format: int
    retriever: dict[str, str | int]


class IndexFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def settings(self) -> dict[str, str | int]:
        """The keys of `retriever` that the index was built with, as saved or as its parts show."""
        path = our_json_path(self.path / _ABOUT, _About, FORMAT)
        if path.exists():
            return read_versioned(path, _About, FORMAT).retriever
        vectors = self.read("vectors")
        if vectors is None:
            return {"kind": "bm25"} if self.read("bm25") else {}
        origin = vectors.origin.items()
        settings = {key: value for key, value in origin if key in ENCODING and value is not None}
        if "/" not in str(settings.get("encoder")):  # A local encoder is recorded as a hash.
            settings.pop("encoder", None)
        return settings

    def save_settings(self, settings: Mapping[str, str | int]) -> None:
        merged = {**self.settings, **settings}
        if merged != self.settings:
            write_json(our_json_path(self.path / _ABOUT, _About, FORMAT), _About(FORMAT, merged))

    def updating(self) -> FileLock:
        """Return the lock that is held from reading the old parts until they are replaced."""
        return FileLock(self.path / ".update.lock")

    @contextmanager
    def replacing(self, corpus: str) -> Iterator["IndexFolder"]:
        """Yield a folder for new parts, which replace all the old ones when the block ends."""
        successor = IndexFolder(self.path / _NEXT / corpus)
        for abandoned in set(successor.path.parent.glob("*/")) - {successor.path}:
            shutil.rmtree(abandoned)
        yield successor
        made = [name for name in PARTS if successor.read(name)]
        with self._building():  # Wait for any part that is being built from the old passages.
            write_json(self.path / _NEXT / _WHOLE, [corpus, made])
            self._finish_replacing()

    def _finish_replacing(self) -> None:
        """Put an update's parts in place. After a kill, the next reader of the index does so."""
        mark = self.path / _NEXT / _WHOLE
        if not mark.exists():
            return
        with FileLock(self.path / ".replace.lock"):
            if not mark.exists():  # Another process did it meanwhile.
                return
            corpus, made = msgspec.json.decode(mark.read_bytes())
            for name in PARTS:
                new = mark.parent / corpus / name
                if new.exists():
                    self._drop(name)
                    new.rename(self.path / name)
                elif name not in made:
                    self._drop(name)
            mark.unlink()
            shutil.rmtree(mark.parent)

    def _building(self) -> FileLock:
        return FileLock(self.path / ".lock")

    def _drop(self, name: str) -> None:
        """Delete a part's own files, and keep any that a user has added."""
        part = self._read(name)
        if part:
            folder = set_aside(self.path / name)
            for file in folder.iterdir():
                if file.name in (*part.files, MANIFEST):
                    file.unlink()
            with suppress(OSError):  # A user has added to it.
                folder.rmdir()

    def read(self, name: str) -> PartRecord | None:
        """Return a part's record, or None if the part is not built."""
        self._finish_replacing()
        return self._read(name)

    def _read(self, name: str) -> PartRecord | None:
        folder = self.path / name
        manifest = read_manifest(folder)
        if manifest is None:
            if folder.exists():
                raise SmartSearchError(f"{folder} is not part of an index. Move or delete it.")
            return None
        require_format(manifest.result.get("format", FORMAT), FORMAT, folder)
        try:
            return msgspec.convert(manifest.result, PartRecord)
        except msgspec.ValidationError as error:
            raise SmartSearchError(f"{folder} is damaged ({error}). Delete it.") from error

    def part(self, name: str, origin: Origin, write: Callable[[Path], None]) -> Path:
        """Return a part's folder, after building it with `write` if no process has done so."""
        if self.read(name) is None:
            self.path.mkdir(parents=True, exist_ok=True)
            with self._building():
                if self.read(name) is None:
                    # An update may have replaced the passages that this part would be made from.
                    self.check("passages", {key: origin.get(key) for key in _OF_PASSAGES})
                    self._build(name, origin, write)
        self.check(name, origin)
        return self.path / name

    def drop_if_lacking(self, name: str, file: str) -> None:
        """Delete a part that does not have this file."""
        with self._building():
            part = self.read(name)
            if part and file not in part.files:
                self._drop(name)

    def drop_if_older(self, name: str, key: str, version: int) -> None:
        """Delete a part whose origin has an earlier version under `key`."""

        def is_older() -> bool:
            part = self.read(name)
            return part is not None and int(part.origin.get(key) or 1) < version

        if is_older():
            with self._building():
                if is_older():
                    self._drop(name)

    def _build(self, name: str, origin: Origin, write: Callable[[Path], None]) -> None:
        step = CachedStep(self.path / name, origin)
        say(f"Building {step.folder}")
        try:
            folder = step.open()
            write(folder)
            files = {f.name: f.stat().st_size for f in folder.iterdir() if f.name != MANIFEST}
            step.publish(**msgspec.structs.asdict(PartRecord(FORMAT, dict(origin), files)))
        except OSError as error:
            raise SmartSearchError(
                f"Cannot build {step.folder}: {error}. Finished work is kept, and the same command "
                "resumes. retriever.index= puts the index on another disk."
            ) from error

    def check(self, name: str, origin: Origin) -> None:
        """Refuse a part that is damaged or has another origin. A None there matches anything."""
        part = self.read(name)
        if part is None:
            return
        folder = self.path / name
        for key, wanted in origin.items():
            found = part.origin.get(key)
            if wanted is not None and found != wanted:
                raise SmartSearchError(
                    f"{folder} was built with the {key} {found!r}, and this command has "
                    f"{wanted!r}. Use the same one, or choose another retriever.index."
                    + (_HOW_TO_UPDATE if key in _OF_PASSAGES else "")
                )
        for file, size in part.files.items():
            found = (folder / file).stat().st_size if (folder / file).exists() else 0
            if found != size:
                raise SmartSearchError(
                    f"{folder / file} has {found} bytes and should have {size}. "
                    f"Delete {folder}, and it is built again."
                )
