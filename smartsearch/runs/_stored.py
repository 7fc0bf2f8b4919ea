"""The files that SmartSearch stores: whose they are, their format versions, and whole writes."""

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
_OTHER_NAMES = [f".smartsearch{number}" for number in ("", *range(2, 10))]
_FIELDS = {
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
    """Where our file or folder of this name is, or goes. A user's keeps the name itself.

    Ours is then `metrics.smartsearch.json`, say, and stays so once theirs is gone.
    """
    names = [path, *(path.with_stem(path.stem + mark) for mark in _OTHER_NAMES)]
    ours = [name for name in names if name.exists() and is_ours(name)]
    if not (places := ours or [name for name in names if not os.path.lexists(name)]):
        raise SmartSearchError(f"{path} is not SmartSearch's. Move it, or choose another folder.")
    return places[0]


def our_json_path(path: Path, kind: Any, supported: int | None = None) -> Path:
    """`our_path` for a file that is known by its shape."""
    return our_path(path, lambda name: has_shape(name, kind, supported))


def has_shape(path: Path, kind: Any, supported: int | None = None) -> bool:
    """A version above `supported` may have any shape, and is refused where it is read."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        content = file.readline() if path.suffix == ".jsonl" else file.read()
    try:
        if supported and msgspec.json.decode(content, type=_Versioned).format > supported:
            return True
        return bool(msgspec.json.decode(content, type=kind) != {})
    except (ValueError, RecursionError):
        return False


def write_whole(path: Path, blocks: Iterable[bytes]) -> None:
    """Replaces the file in one move, so that neither a reader nor a kill meets half of it."""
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
    """A file that is not there holds no entries."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind) if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise SmartSearchError(f"{path}: {error}") from error


def set_entry(path: Path, name: str, entry: object) -> None:
    """In a JSON object whose other entries are of the same kind, and are kept."""
    path = our_json_path(path, dict[str, type(entry)])  # type: ignore[misc]
    write_json(path, {**read_json(path), name: entry})


def read_versioned(path: Path, kind: type[_Stored], supported: int) -> _Stored:
    """The version is read first, because a later one may have another shape."""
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
    """`folder` need not exist yet. What an interrupted attempt left there counts as done."""
    disk = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    missing = needed - sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    if missing > (free := shutil.disk_usage(disk).free):
        raise SmartSearchError(
            f"{folder} needs about {missing / 1e9:.1f} GB more, and its disk has {free / 1e9:.1f} "
            f"GB free. Make room, or choose another disk with {setting}=."
        )


def shape(name: str) -> type:
    """Of a file named like `summary.json`, or like `ablations-seed=1.json`."""
    return defstruct("Report", _FIELDS[name.partition(".")[0].partition("-")[0]])


def report_path(path: Path) -> Path:
    return our_json_path(path, shape(path.name))


def read_report(path: Path) -> dict[str, Any]:
    return dict(read_json(report_path(path)))


def save_report(path: Path, content: object) -> Path:
    write_json(path := report_path(path), content)
    return path
