"""Finds the logs in a folder, rotated ones too, and names every other file."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from smartsearch.runs._step import is_step

_RECORDS = ("records.jsonl", "groups.jsonl")
# Such as log.jsonl, log.jsonl.2.gz and log.csv-20250131.
_LOG_NAME = re.compile(
    r"(?P<base>.*(?P<kind>\.(?:jsonl|ndjson|json|parquet|csv|tsv|xlsx|txt|log)))"
    r"(?:[._-](?P<age>\d[\d._:T-]*))?(?:\.(?:gz|bz2|xz|zst|lz4|zip))?",
    re.IGNORECASE,
)
_COUNTER_DIGITS = 4  # A longer number is a date.


def kind_of(path: Path) -> str:
    """Return a log's suffix, under any rotation and compression, or "" for another file."""
    parts = _LOG_NAME.fullmatch(path.name)
    return parts["kind"].lower() if parts else ""


def short_name(path: Path) -> str:
    """Return the name that a file lends to those of its rows that have no id."""
    parts = _LOG_NAME.fullmatch(path.name)
    return path.name if parts and parts["age"] else path.stem


def log_files(
    folder: Path, holds_log: Callable[[Path], bool], left_out: list[str]
) -> Iterator[Path]:
    """Yield the logs below `folder`, each only once. All else is added to `left_out`.

    A run folder has many files that are no logs, so there `holds_log` decides.
    """
    seen = {folder.resolve()}

    def walk(parent: Path, in_run: bool, in_step: bool) -> Iterator[Path]:
        in_run = in_run or _is_run(parent)
        # A step's other files, and a run's exported data, only repeat its records.
        in_step = in_step or is_step(parent) or (in_run and (parent / ".smartsearch").exists())
        for path in sorted(parent.iterdir(), key=_oldest_first):
            if path.name.startswith(".") or not path.exists() or path.resolve() in seen:
                left_out.append(str(path))
                continue
            seen.add(path.resolve())
            may_be_log = path.is_file() and kind_of(path) and not in_step
            if path.is_dir():
                yield from walk(path, in_run, in_step)
            elif path.name in _RECORDS or (may_be_log and (not in_run or holds_log(path))):
                yield path
            else:
                left_out.append(str(path))

    return walk(folder, in_run=False, in_step=False)


def _is_run(folder: Path) -> bool:
    has_begun = (folder / ".lock").exists() and (folder / "run.log").exists()
    return has_begun or (folder / "run.json").exists() or any(map(is_step, folder.glob("*/")))


def _oldest_first(path: Path) -> tuple[str, int, int, str]:
    """Return a sort key that puts a log's rotated parts in the order in which they were written.

    The order matters because a row replaces the earlier one that it extends.
    """
    parts = _LOG_NAME.fullmatch(path.name)
    if not (parts and parts["age"]):
        return path.name, 1, 0, ""
    is_counter = parts["age"].isdigit() and len(parts["age"]) <= _COUNTER_DIGITS
    counter = int(parts["age"]) if is_counter else 0
    return (
        parts["base"],
        0,
        -counter,
        parts["age"],
    )  # A higher counter is older, as is a lower date.
