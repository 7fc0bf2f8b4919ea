"""Finds a data file, and streams its rows with the place that each came from."""

import csv
import gzip
import io
import json
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from smartsearch.errors import SmartSearchError

Row = Mapping[str, Any]
_HUB = "hf://datasets/"
_WRONG_VALUE = (ValueError, TypeError, IndexError, AttributeError, RecursionError)
_DAMAGED_FILE = (OSError, EOFError, zlib.error, tarfile.TarError, csv.Error)
_ONE_VALUE = re.compile(r"\s*(?:\[|\{ *\n)")


def is_on_hub(source: str) -> bool:
    return source.startswith(_HUB)


def locate(source: str) -> Path:
    """A local path, or `hf://datasets/<owner>/<name>/<file>`, which is downloaded."""
    if is_on_hub(source):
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
    except (*_WRONG_VALUE, *_DAMAGED_FILE) as error:
        raise SmartSearchError(f"{where}: {error}") from error


def _refuse(message: str) -> None:
    raise SmartSearchError(message)


def read_rows(path: Path, on_bad_row: Callable[[str], None] = _refuse) -> Iterator[tuple[str, Row]]:
    """Each row of a JSON Lines, JSON, TSV or parquet file, after its place, such as `a.jsonl:7`."""
    if path.is_dir():
        raise SmartSearchError(f"{path} is a folder, and a file is needed")
    with reading(path):
        for where, row in _parquet(path) if path.suffix.lower() == ".parquet" else _text(path):
            if isinstance(row, dict):
                yield where, row
            elif isinstance(row, json.JSONDecodeError):
                on_bad_row(f"{where}: not valid JSON ({row.msg}, column {row.pos + 1})")
            elif isinstance(row, RecursionError):
                on_bad_row(f"{where}: the row is nested too deeply")
            else:
                on_bad_row(f"{where}: expected an object, found {row!r:.60}")


def _text(path: Path) -> Iterator[tuple[str, object]]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    for name, file in _text_files(path):
        yield from _tsv(name, file) if suffix == ".tsv" else _json(name, file, suffix == ".json")


def _text_files(path: Path) -> Iterator[tuple[str, TextIO]]:
    if path.suffix.lower() != ".gz":
        with path.open(encoding="utf-8-sig") as file:
            yield str(path), file
    elif tarfile.is_tarfile(path):  # Search-R1's wiki-18.jsonl.gz is one.
        with tarfile.open(path) as archive:
            for member in archive:
                if (data := archive.extractfile(member)) and Path(member.name).name[0] != ".":
                    yield f"{path}/{member.name}", io.TextIOWrapper(data, encoding="utf-8-sig")
    else:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            yield str(path), file


def _tsv(name: str, file: TextIO) -> Iterator[tuple[str, object]]:
    """Quoted as CSV is, like DPR's passages. The header is the first row with several names."""
    rows = csv.reader(file, delimiter="\t", strict=True)
    try:
        header = next((row for row in rows if sum(bool(cell.strip()) for cell in row) > 1), None)
        if header is None:
            raise csv.Error("no header with tabs between its names was found")
        names = [cell.strip() for cell in header]
        for row in rows:
            if "".join(row[len(names) :]).strip():
                raise csv.Error("the row has more fields than the header")
            if "".join(row).strip():
                yield f"{name}:{rows.line_num}", dict(zip(names, row, strict=False))
    except csv.Error as error:
        raise SmartSearchError(f"{name}:{rows.line_num}: {error}") from error


def _json(name: str, file: TextIO, named_json: bool) -> Iterator[tuple[str, object]]:
    # An array, or one indented object. JSON Lines are often named .json too.
    is_one_value = named_json and _ONE_VALUE.match(file.read(4096))
    file.seek(0)
    if is_one_value:
        value = json.load(file)
        for number, row in enumerate(value if isinstance(value, list) else [value], start=1):
            yield f"{name}, row {number}", row
    else:
        yield from _json_lines(name, file)


def _json_lines(name: str, file: TextIO) -> Iterator[tuple[str, object]]:
    for number, line in enumerate(file, start=1):
        if line.strip():
            try:
                row = json.loads(line)
            except (json.JSONDecodeError, RecursionError) as error:
                row = error
            yield f"{name}:{number}", row


def _parquet(path: Path) -> Iterator[tuple[str, object]]:
    from pyarrow.parquet import ParquetFile

    batches = ParquetFile(path).iter_batches(batch_size=1024)
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
        yield f"{path}, row {number}", row
