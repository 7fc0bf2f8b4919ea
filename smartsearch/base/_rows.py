"""The one reader of rows: JSON Lines, JSON, CSV, TSV, xlsx and parquet."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from smartsearch.base import _files as files
from smartsearch.base._columns import Columns, Row, column_name
from smartsearch.base._errors import SmartSearchError
from smartsearch.base._files import reading
from smartsearch.base._tables import delimited_rows, workbook_rows
from smartsearch.base._text import drop_half_characters

MAX_DEPTH = 100
_MAX_JSON_BYTES = 2**30
_LONE_OPENING_BRACKET = re.compile(r"\s*[\[{] *\n")
# Inside one JSON value, a comma would stand between these brackets.
_BETWEEN_DOCUMENTS = re.compile(r"(?<=[\]}])(?=\s*\n[\[{])")
_UNREADABLE_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
Placed = Iterator[tuple[str, Any]]  # Values, each with its place in the file.


def _refuse(message: str) -> None:
    raise SmartSearchError(message)


def read_rows(
    path: Path,
    columns: Columns,
    on_bad_row: Callable[[str], None] = _refuse,
    parse_float: Callable[[str], object] = str,
    errors: str = "surrogateescape",
) -> Iterator[tuple[str, Row]]:
    """Yield each row's place, such as `a.jsonl:7`, and the row with its columns renamed.

    By default a JSON number such as 1.50 stays the text that was typed.
    `errors` says what becomes of bytes that cannot be decoded, as in `open`.
    """
    if path.is_dir():
        raise SmartSearchError(f"{path} is a folder, and a file is needed")
    seen_names: dict[str, None] = {}  # The file's column names, as an ordered set.
    with reading(path):
        decoder = json.JSONDecoder(parse_float=parse_float)
        for where, value in _values(path, columns, decoder, errors):
            row = columns.as_row(value)
            try:
                if isinstance(row, ValueError):  # The line could not be decoded.
                    raise row
                if not isinstance(row, dict):
                    raise ValueError(f"expected an object, found {row!r:.60}")
                renamed = columns.rename(row)
            except ValueError as error:
                on_bad_row(f"{where}: {error}")
                continue
            # If the user has named columns, check the needed ones whenever a new name turns up.
            if columns.own and row.keys() - seen_names.keys():
                seen_names |= dict.fromkeys(row)
                columns.require_user_names(seen_names, columns.needed)
            yield where, renamed
        if seen_names:  # Optional columns are checked last: in JSON, any row may be their first.
            columns.require_user_names(seen_names, columns.usual)


def column_names(path: Path, columns: Columns) -> list[str]:
    """Return the names in the file's first row."""
    with reading(path):
        _, row = next(_values(path, columns, json.JSONDecoder(), "surrogateescape"), ("", None))
    return list(row) if isinstance(row, dict) else []


def _values(path: Path, columns: Columns, decoder: json.JSONDecoder, errors: str) -> Placed:
    suffix = files.inner_suffix(path)
    if suffix in _UNREADABLE_WORKBOOKS:
        raise ValueError(f"{suffix} files cannot be read. Save it as .xlsx, or as CSV in UTF-8")
    if suffix == ".parquet":
        yield from _parquet(path)
    elif suffix in (".xlsx", ".xlsm"):
        yield from workbook_rows(path, columns)
    else:
        for name, file in files.text_files(path, errors):
            start = file.read(4096)
            file.seek(0)
            opens_object = "{" in start[:9]  # A few characters, such as spaces, may come first.
            opens_array = start.lstrip().startswith("[")
            if suffix in (".csv", ".tsv", ".tab") or (suffix == ".txt" and not opens_object):
                yield from delimited_rows(name, files.checked_lines(name, file), columns)
            elif _LONE_OPENING_BRACKET.match(start) or (suffix != ".jsonl" and opens_array):
                yield from _json_documents(name, file, decoder, columns)
            else:
                yield from _json_lines(name, file, decoder, columns)


def _json_lines(name: str, file: TextIO, decoder: json.JSONDecoder, columns: Columns) -> Placed:
    lines = enumerate(files.checked_lines(name, file), start=1)
    values = ((f"{name}:{n}", _decode(line, decoder)) for n, line in lines if line.strip())
    first_two = list(islice(values, 2))
    if len(first_two) == 1:  # A file of one line may be a whole JSON document.
        where, value = first_two[0]
        yield from _unwrapped(where, value, columns)
    else:
        yield from chain(first_two, values)


def _json_documents(name: str, file: TextIO, decoder: json.JSONDecoder, columns: Columns) -> Placed:
    """Yield the rows of one JSON document, or each of several documents as a row."""
    # The file may be compressed, so look for a byte past the limit, and not at its size on disk.
    file.buffer.seek(_MAX_JSON_BYTES)
    if file.buffer.read(1):
        raise ValueError("it is larger than 1 GiB. Save it as JSON Lines, which are streamed")
    file.seek(0)
    text = file.read()
    files.require_decoded(name, 1, text)
    documents = _BETWEEN_DOCUMENTS.split(text)
    if len(documents) == 1:
        value = _decode(text, decoder)
        if isinstance(value, ValueError):
            raise SmartSearchError(f"{name}:{_line_of(value)}: {value}")
        yield from _unwrapped(name, value, columns)
        return

    lines_before = 0
    for document in documents:
        value = _decode(document, decoder)
        blank_lines = document.removesuffix(document.lstrip()).count("\n")
        line = _line_of(value) if isinstance(value, ValueError) else blank_lines + 1
        yield f"{name}:{lines_before + line}", value
        lines_before += document.count("\n")


def _line_of(fault: ValueError) -> int:
    return getattr(fault.__cause__, "lineno", 1)  # Only a syntax error has a line.


def _decode(text: str, decoder: json.JSONDecoder) -> object:
    """Return the JSON value, or a `ValueError` that says what is wrong with the text."""
    too_deep = ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    try:
        value = decoder.decode(drop_half_characters(text))
    except json.JSONDecodeError as error:
        fault = ValueError(f"not valid JSON ({error.msg}, column {error.colno})")
        fault.__cause__ = error
        return fault
    except RecursionError:
        return too_deep
    except ValueError as error:  # A number of thousands of digits.
        return error
    could_be_deep = text.count("[") + text.count("{") > MAX_DEPTH
    return too_deep if could_be_deep and _depth(value) > MAX_DEPTH else value


def _depth(value: object) -> int:
    """Return how deeply lists and objects are nested. It loops, as recursion could overflow."""
    depth = 0
    level = [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = []
        for container in containers:
            level += container.values() if isinstance(container, dict) else container
    return depth


def _unwrapped(where: str, value: object, columns: Columns) -> Placed:
    """Yield the rows of an array, which may stand inside an object, as in {"data": [...]}."""

    def is_row(item: object) -> bool:
        return isinstance(item, dict) and not columns.missing(set(map(column_name, item)))

    if isinstance(value, dict) and not is_row(value):
        arrays = [item for item in value.values() if isinstance(item, list) and item]
        tables = [array for array in arrays if is_row(array[0])]
        value = tables[0] if len(tables) == 1 else value
    if isinstance(value, list):
        yield from ((f"{where}, row {n}", row) for n, row in enumerate(value, start=1))
    else:
        yield where, value


def _parquet(path: Path) -> Placed:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(path)
    # Huge rows are refused by their mean size in the metadata, before any is unpacked.
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        if group.total_byte_size > max(1, group.num_rows) * files.MAX_ROW_CHARACTERS:
            raise ValueError(f"it has rows of more than {files.MAX_ROW_CHARACTERS:,} bytes")
    rows = (row for batch in file.iter_batches(batch_size=256) for row in batch.to_pylist())
    yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, start=1))
