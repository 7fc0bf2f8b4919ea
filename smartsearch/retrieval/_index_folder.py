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
_ABOUT, _NEXT, _WHOLE = "index.json", ".next", "whole"
ENCODING = ("encoder", "query_prefix", "passage_prefix", "max_tokens")
_HOW_TO_UPDATE = " If its folder of documents has changed, stages.index updates it."
Origin = Mapping[str, str | int | None]


class Part(msgspec.Struct, frozen=True):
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
        """The keys of `retriever` that it was built with. Where it does not say, its parts do."""
        if (path := our_json_path(self.path / _ABOUT, _About, FORMAT)).exists():
            return read_versioned(path, _About, FORMAT).retriever
        if vectors := self.read("vectors"):
            named = {k: v for k, v in vectors.origin.items() if k in ENCODING and v is not None}
            return {k: v for k, v in named.items() if k != "encoder" or "/" in str(v)}
        return {"kind": "bm25"} if self.read("bm25") else {}

    def describe(self, settings: Mapping[str, str | int]) -> None:
        if (wanted := {**self.settings, **settings}) != self.settings:
            write_json(our_json_path(self.path / _ABOUT, _About, FORMAT), _About(FORMAT, wanted))

    def updating(self) -> FileLock:
        """The lock that is held from reading the old parts until they are replaced."""
        return FileLock(self.path / ".update.lock")

    @contextmanager
    def replacing(self, corpus: str) -> Iterator["IndexFolder"]:
        """A folder for new parts. They replace all of these when the block ends."""
        successor = IndexFolder(self.path / _NEXT / corpus)
        for abandoned in set(successor.path.parent.glob("*/")) - {successor.path}:
            shutil.rmtree(abandoned)
        yield successor
        made = [name for name in PARTS if successor.read(name)]
        with FileLock(self.path / ".lock"):  # No part is being built from the old passages.
            write_json(self.path / _NEXT / _WHOLE, [corpus, made])
            self._finish_replacing()

    def _finish_replacing(self) -> None:
        """Whoever next reads the index finishes what a kill interrupted."""
        if not (mark := self.path / _NEXT / _WHOLE).exists():
            return
        with FileLock(self.path / ".replace.lock"):
            if mark.exists():
                corpus, made = msgspec.json.decode(mark.read_bytes())
                for name in PARTS:
                    if (new := mark.parent / corpus / name).exists() or name not in made:
                        self._drop(name)
                    if new.exists():
                        new.rename(self.path / name)
                mark.unlink()
                shutil.rmtree(mark.parent)

    def _drop(self, name: str) -> None:
        if part := self._read(name):
            folder = set_aside(self.path / name)
            for file in folder.iterdir():
                if file.name in (*part.files, MANIFEST):
                    file.unlink()
            with suppress(OSError):  # A user has added to it.
                folder.rmdir()

    def read(self, name: str) -> Part | None:
        self._finish_replacing()
        return self._read(name)

    def _read(self, name: str) -> Part | None:
        folder = self.path / name
        if (manifest := read_manifest(folder)) is None:
            if folder.exists():
                raise SmartSearchError(f"{folder} is not part of an index. Move or delete it.")
            return None
        require_format(manifest.result.get("format", FORMAT), FORMAT, folder)
        try:
            return msgspec.convert(manifest.result, Part)
        except msgspec.ValidationError as error:
            raise SmartSearchError(f"{folder} is damaged ({error}). Delete it.") from error

    def part(self, name: str, origin: Origin, write: Callable[[Path], None]) -> Path:
        """Of two runs that need a part, one builds it. A None in `origin` matches anything."""
        if self.read(name) is None:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".lock"):
                if self.read(name) is None:
                    # An update may have replaced the passages that this part would be made from.
                    self.check("passages", {"corpus": origin.get("corpus")})
                    self._build(name, origin, write)
        self.check(name, origin)
        return self.path / name

    def drop_lacking(self, name: str, file: str) -> None:
        with FileLock(self.path / ".lock"):
            if (part := self.read(name)) and file not in part.files:
                self._drop(name)

    def drop_unless(self, name: str, key: str, version: int) -> None:
        """Deletes the files of a part that an earlier `version` of its method made."""

        def outdated() -> Part | None:
            part = self.read(name)
            return part if part and int(part.origin.get(key) or 1) < version else None

        if outdated():
            with FileLock(self.path / ".lock"):
                if outdated():
                    self._drop(name)

    def _build(self, name: str, origin: Origin, write: Callable[[Path], None]) -> None:
        step = CachedStep(self.path / name, origin)
        say(f"Building {step.folder}")
        try:
            folder = step.open()
            write(folder)
            files = {f.name: f.stat().st_size for f in folder.iterdir() if f.name != MANIFEST}
            step.publish(**msgspec.structs.asdict(Part(FORMAT, dict(origin), files)))
        except OSError as error:
            raise SmartSearchError(
                f"Cannot build {step.folder}: {error}. Finished work is kept, and the same command "
                "resumes. retriever.index= puts the index on another disk."
            ) from error

    def check(self, name: str, origin: Origin) -> None:
        """A part that has not been built has no fault."""
        part, folder = self.read(name), self.path / name
        if part is None:
            return
        for key, wanted in origin.items():
            if wanted is not None and (found := part.origin.get(key)) != wanted:
                raise SmartSearchError(
                    f"{folder} was built with the {key} {found!r}, and this command has "
                    f"{wanted!r}. Use the same one, or choose another retriever.index."
                    + (_HOW_TO_UPDATE if key == "corpus" else "")
                )
        for file, size in part.files.items():
            found = (folder / file).stat().st_size if (folder / file).exists() else 0
            if found != size:
                raise SmartSearchError(
                    f"{folder / file} has {found} bytes and should have {size}. "
                    f"Delete {folder}, and it is built again."
                )
