"""Finds a data file, and streams its rows with the place that each came from."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from smartsearch.errors import SmartSearchError

Row = Mapping[str, Any]
_HUB = "hf://datasets/"
_ONE_VALUE = re.compile(r"\s*(?:\[|\{ *\n)")


def locate(source: str) -> Path:
    """A local path, or `hf://datasets/<owner>/<name>/<file>`, which is downloaded."""
    if source.startswith(_HUB):
        return _download(source)
    path = Path(source).expanduser()
    if not path.exists():
        raise SmartSearchError(f"{source}: no such file (looked for {path.absolute()})")
    return path


def _download(source: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        owner, name, file = source.removeprefix(_HUB).split("/", 2)
        return Path(hf_hub_download(f"{owner}/{name}", file, repo_type="dataset"))
    except (OSError, ValueError) as error:
        raise SmartSearchError(
            f"{source}: cannot download it as {_HUB}<owner>/<name>/<file>: {error}"
        ) from error


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Turns a fault in the input into a message that names its place."""
    try:
        yield
    except KeyError as error:
        raise SmartSearchError(f"{where}: the field {error} is missing") from error
    except (OSError, ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise SmartSearchError(f"{where}: {error}") from error


def _refuse(message: str) -> None:
    raise SmartSearchError(message)


def read_rows(path: Path, on_bad_row: Callable[[str], None] = _refuse) -> Iterator[tuple[str, Row]]:
    """Each row of a JSON Lines, JSON or parquet file, after its place, such as `dev.jsonl:7`."""
    if path.is_dir():
        raise SmartSearchError(f"{path} is a folder, and a file is needed")
    with reading(path):
        for where, row in _parquet(path) if path.suffix.lower() == ".parquet" else _json(path):
            if isinstance(row, dict):
                yield where, row
            elif isinstance(row, json.JSONDecodeError):
                on_bad_row(f"{where}: not valid JSON ({row.msg}, column {row.pos + 1})")
            elif isinstance(row, RecursionError):
                on_bad_row(f"{where}: the row is nested too deeply")
            else:
                on_bad_row(f"{where}: expected an object, found {row!r:.60}")


def _json(path: Path) -> Iterator[tuple[str, object]]:
    with path.open(encoding="utf-8-sig") as file:
        # An array, or one indented object. JSON Lines are often named .json too.
        is_one_value = path.suffix.lower() == ".json" and _ONE_VALUE.match(file.read(4096))
        file.seek(0)
        if is_one_value:
            value = json.load(file)
            for number, row in enumerate(value if isinstance(value, list) else [value], start=1):
                yield f"{path}, row {number}", row
        else:
            yield from _json_lines(path, file)


def _json_lines(path: Path, file: TextIO) -> Iterator[tuple[str, object]]:
    for number, line in enumerate(file, start=1):
        if line.strip():
            try:
                row = json.loads(line)
            except (json.JSONDecodeError, RecursionError) as error:
                row = error
            yield f"{path}:{number}", row


def _parquet(path: Path) -> Iterator[tuple[str, object]]:
    from pyarrow.parquet import ParquetFile

    batches = ParquetFile(path).iter_batches(batch_size=1024)
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
        yield f"{path}, row {number}", row
