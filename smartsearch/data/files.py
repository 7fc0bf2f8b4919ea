"""Finds a data file, and streams its rows with the place that each came from."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from smartsearch.errors import SmartSearchError

Row = Mapping[str, Any]
_HUB = "hf://datasets/"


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


def read_rows(path: Path) -> Iterator[tuple[str, Row]]:
    """Each row of a JSON Lines, JSON or parquet file, after its place, such as `dev.jsonl:7`."""
    if path.is_dir():
        raise SmartSearchError(f"{path} is a folder, and a file is needed")
    with reading(path):
        for where, row in _parquet(path) if path.suffix.lower() == ".parquet" else _json(path):
            if not isinstance(row, dict):
                raise SmartSearchError(f"{where}: expected an object, found {row!r:.60}")
            yield where, row


def _json(path: Path) -> Iterator[tuple[str, object]]:
    with path.open(encoding="utf-8-sig") as file:
        is_array = path.suffix.lower() == ".json" and file.read(4096).lstrip().startswith("[")
        file.seek(0)
        if is_array:
            for number, row in enumerate(json.load(file), start=1):
                yield f"{path}, row {number}", row
        else:
            yield from _json_lines(path, file)


def _json_lines(path: Path, file: TextIO) -> Iterator[tuple[str, object]]:
    for number, line in enumerate(file, start=1):
        if line.strip():
            try:
                row = json.loads(line)
            except json.JSONDecodeError as error:
                message = f"not valid JSON ({error.msg}, column {error.pos + 1})"
                raise SmartSearchError(f"{path}:{number}: {message}") from error
            yield f"{path}:{number}", row


def _parquet(path: Path) -> Iterator[tuple[str, object]]:
    from pyarrow.parquet import ParquetFile

    batches = ParquetFile(path).iter_batches(batch_size=1024)
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
        yield f"{path}, row {number}", row
