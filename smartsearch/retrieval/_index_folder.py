"""An index: a folder of parts, such as `passages` and `vectors`, each built on first need.

A part records what it was made from and the size of each file, and is published by one rename. So
no part opens that is half-written, cut short, or made for another corpus or encoder.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from smartsearch._base import SmartSearchError, say
from smartsearch._runs.step import MANIFEST, Step, read_manifest, set_aside
from smartsearch._runs.stored import require_format

FORMAT = 1
Origin = Mapping[str, str | int | None]


class Part(msgspec.Struct, frozen=True):
    format: int
    origin: dict[str, str | int | None]
    files: dict[str, int]


class IndexFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, name: str) -> Part | None:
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
                    self._build(name, origin, write)
        self.check(name, origin)
        return self.path / name

    def drop_unless(self, name: str, key: str, version: int) -> None:
        """Deletes the files of a part that an earlier `version` of its method made."""

        def outdated() -> Part | None:
            part = self.read(name)
            return part if part and int(part.origin.get(key) or 1) < version else None

        if outdated():
            with FileLock(self.path / ".lock"):
                if part := outdated():
                    folder = set_aside(self.path / name)
                    for file in folder.iterdir():
                        if file.name in (*part.files, MANIFEST):
                            file.unlink()
                    with suppress(OSError):  # A user has added to it.
                        folder.rmdir()

    def _build(self, name: str, origin: Origin, write: Callable[[Path], None]) -> None:
        step = Step(self.path / name, origin)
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
                )
        for file, size in part.files.items():
            found = (folder / file).stat().st_size if (folder / file).exists() else 0
            if found != size:
                raise SmartSearchError(
                    f"{folder / file} has {found} bytes and should have {size}. "
                    f"Delete {folder}, and it is built again."
                )
