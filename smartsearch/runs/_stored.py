"""Tells our stored files from a user's, checks their format versions, and writes atomically."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import msgspec
from msgspec import defstruct

from smartsearch.base import SmartSearchError

_Stored = TypeVar("_Stored")
_NAME_MARKS = [".smartsearch", *(f".smartsearch{number}" for number in range(2, 10))]
# The fields by which each of our reports is told from a user's file of the same name.
_REPORT_FIELDS = {
    "ablations": ("format", "arms", "comparisons"),
    "agreement": ("format", "pairs"),
    "calibration": ("format", "judge", "lines"),
    "decisions": ("format", "dropped", "masked"),
    "job": ("format", "launch", "number"),
    "report": ("teacher", "student", "verdicts", "rewrites"),
    "rounds": ("format", "rounds"),
    "spending": ("format", "spent"),
    "summary": ("format", "judge", "trajectories", "queries"),
    "sweep": ("format", "jobs"),
    "trial": ("format", "arm", "curves"),
}


class _Versioned(msgspec.Struct):
    format: int


def our_path(path: Path, is_ours: Callable[[Path], bool]) -> Path:
    """Return the path of our file or folder of this name, or else a free path for it.

    If a user's file has the name, ours is named like `metrics.smartsearch.json`.
    It keeps that name even after the user's file is gone.
    """
    names = [path, *(path.with_stem(path.stem + mark) for mark in _NAME_MARKS)]
    for name in names:
        if name.exists() and is_ours(name):
            return name
    for name in names:
        if not os.path.lexists(name):
            return name
    raise SmartSearchError(f"{path} is not SmartSearch's. Move it, or choose another folder.")


def our_json_path(path: Path, kind: Any, supported: int | None = None) -> Path:
    """Return `our_path` for a JSON file, which is ours if it has the shape of `kind`."""
    return our_path(path, lambda name: has_shape(name, kind, supported))


def has_shape(path: Path, kind: Any, supported: int | None = None) -> bool:
    """Return whether the file, or the first line of JSON Lines, decodes as a non-empty `kind`.

    A file of a format version above `supported` always passes, so that its reader can refuse it.
    """
    if not path.is_file():
        return False
    with path.open("rb") as file:
        content = file.readline() if path.suffix == ".jsonl" else file.read()
    try:
        if supported and msgspec.json.decode(content, type=_Versioned).format > supported:
            return True
        value: object = msgspec.json.decode(content, type=kind)
        return value != {}  # An empty object fits any dictionary type, so it proves nothing.
    except (ValueError, RecursionError):
        return False


def write_whole(path: Path, blocks: Iterable[bytes]) -> None:
    """Replace the file in one move, so that neither a reader nor a kill meets half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.writelines(blocks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    write_whole(path, [msgspec.json.format(msgspec.json.encode(value)), b"\n"])


def write_json_lines(path: Path, rows: Iterable[object]) -> None:
    write_whole(path, (msgspec.json.encode(row) + b"\n" for row in rows))


def read_json(path: Path, kind: Any = dict[str, Any]) -> Any:
    """Return the file's value, or an empty dictionary if there is no file."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind) if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise SmartSearchError(f"{path}: {error}") from error


def set_entry(path: Path, name: str, entry: object) -> None:
    """Set one entry of a JSON object whose other entries are of the same type."""
    path = our_json_path(path, dict[str, type(entry)])  # type: ignore[misc]
    write_json(path, {**read_json(path), name: entry})


def read_versioned(path: Path, kind: type[_Stored], supported: int) -> _Stored:
    """Read a JSON file. Its format is checked first, because a later one may have another shape."""
    try:
        content = path.read_bytes()
        require_format(msgspec.json.decode(content, type=_Versioned).format, supported, path)
        return msgspec.json.decode(content, type=kind)
    except (OSError, ValueError, RecursionError) as error:
        raise SmartSearchError(f"{path}: {error}") from error


def require_format(found: int, supported: int, where: object) -> None:
    if found > supported:
        raise SmartSearchError(
            f"{where} has format version {found}, and this release reads up to {supported}. "
            "Upgrade SmartSearch."
        )


def require_space(folder: Path, needed: int, setting: str) -> None:
    """Fail unless the disk has room for `folder`, which need not exist, to grow to `needed` bytes.

    `setting` is the config key that would move the folder.
    """
    disk = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    missing = needed - sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    free = shutil.disk_usage(disk).free
    if missing > free:
        raise SmartSearchError(
            f"{folder} needs about {missing / 1e9:.1f} GB more, and its disk has {free / 1e9:.1f} "
            f"GB free. Make room, or choose another disk with {setting}=."
        )


def report_shape(name: str) -> type:
    """Return the type of a report that is named like `summary.json` or `ablations-seed=1.json`."""
    kind = name.partition(".")[0].partition("-")[0]
    return defstruct("Report", _REPORT_FIELDS[kind])  # It requires these fields, of any type.


def report_path(path: Path) -> Path:
    return our_json_path(path, report_shape(path.name))


def read_report(path: Path) -> dict[str, Any]:
    return dict(read_json(report_path(path)))


def save_report(path: Path, content: object) -> Path:
    """Write a report beside any file of the user's that has its name, and return its path."""
    path = report_path(path)
    write_json(path, content)
    return path
