"""A step: a folder that is built beside its final place, and published by one rename."""

import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from smartsearch.base import SmartSearchError, digest
from smartsearch.runs._stored import has_shape, our_path, read_versioned, write_json

FORMAT = 1
MANIFEST = "step.json"


class Manifest(msgspec.Struct, frozen=True):
    """The file that marks a folder as a step's, with the hash of its inputs."""

    format: int
    key: str
    result: dict[str, Any] = {}


def is_step(folder: Path) -> bool:
    return has_shape(folder / MANIFEST, Manifest, FORMAT)


def read_manifest(folder: Path) -> Manifest | None:
    return read_versioned(folder / MANIFEST, Manifest, FORMAT) if is_step(folder) else None


def our_folder(path: Path) -> Path:
    """Return where the step of this name is, or goes. That is never a folder of the user's."""
    return our_path(path, is_step)


def set_aside(folder: Path) -> Path:
    """Rename a step's folder to free its name, and return where it went."""
    manifest = read_manifest(folder)
    key = manifest.key if manifest else "unknown"
    return folder.rename(folder.with_name(f"{folder.stem}-{key[:8]}-{folder.stat().st_mtime_ns}"))


class CachedStep:
    """Stored work, under a hash of its `inputs`: its settings, data, models and prompts.

    `released` are the same inputs as earlier releases described them.
    """

    def __init__(self, folder: Path, inputs: object, released: object = None) -> None:
        self.folder = folder
        self.key = digest(inputs)
        self.partial = our_folder(folder.with_name(f"{folder.name}.partial"))
        self._released = released

    @cached_property
    def released_key(self) -> str | None:
        return None if self._released is None else digest(self._released)

    @property
    def finished(self) -> bool:
        return self.made(self.folder)

    def made(self, folder: Path) -> bool:
        """Return whether `folder` holds work on these very inputs."""
        manifest = read_manifest(folder)
        if manifest is None:
            return False
        return manifest.key == self.key or manifest.key == self.released_key

    def require_free(self) -> None:
        """Fail if a folder of the user's has the step's name."""
        if self.folder.exists() and not is_step(self.folder) and any(self.folder.iterdir()):
            raise SmartSearchError(
                f"{self.folder} was not made by SmartSearch, which needs that name. Move it, or "
                "choose another run_dir."
            )

    def open(self) -> Path:
        """Return the working folder, with what an interrupted attempt on the same inputs left."""
        self.require_free()
        if not self.made(self.partial):
            shutil.rmtree(self.partial, ignore_errors=True)
            self.mark(self.partial)
        return self.partial

    def fill_from(self, source: Path, *left_out: str) -> Path:
        """Open the working folder, and copy all but the manifest of `source` into it."""

        def ignore(folder: str, _: list[str]) -> list[str]:
            return [MANIFEST, *left_out] if Path(folder) == source else []

        shutil.copytree(
            source, self.open(), ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
        return self.partial

    def mark(self, folder: Path, **result: object) -> None:
        """Write this step's manifest into `folder`."""
        write_json(folder / MANIFEST, Manifest(FORMAT, self.key, result))

    def publish(self, **result: object) -> None:
        """Move the working folder into place. An older step there is set aside, and not deleted."""
        self.mark(self.partial, **result)
        if is_step(self.folder):
            set_aside(self.folder)
        self.partial.rename(self.folder)
