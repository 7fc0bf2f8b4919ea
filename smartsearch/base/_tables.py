"""Rows from what a spreadsheet saves: delimited text, and xlsx."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any

from xlfmt import format_value

from smartsearch.base._columns import Columns, Row, column_name
from smartsearch.base._errors import SmartSearchError
from smartsearch.base._files import MAX_ROW_CHARACTERS, reading, require_small_archive

Lines = Iterator[tuple[str, Sequence[Any]]]  # Each row's place in the file, and its cells.
_TITLE_ROWS = 20  # The header must be among this many first rows.
_MAX_COLUMNS = 1024
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|\\.')
_DATE_POINT = re.compile(rf"({_FORMAT_LITERAL.pattern})|(?<=[dmyh])\.", re.IGNORECASE)


@dataclass(frozen=True)
class DateCell:
    """A date in each of its usual spellings, since a spreadsheet does not keep how it was typed."""

    spellings: tuple[str, ...]

    def __str__(self) -> str:
        return self.spellings[0]


def delimited_rows(name: str, lines: Iterator[str], columns: Columns) -> Iterator[tuple[str, Row]]:
    """Read delimited text, with the separator that gives a header with the needed columns."""
    top = list(islice(lines, _TITLE_ROWS))
    headers = []
    for separator in ",;\t|":
        for number in range(len(top)):
            cells = _cells(top[number:], separator)
            if _is_header(cells, columns):
                headers.append((number, -len(cells), separator))
    if not headers:
        raise _no_header(name, next(filter(str.strip, top), "").strip(), columns)
    first, _, separator = min(headers)  # The earliest header wins, and then the widest.
    return _under_header(_split(name, chain(top[first:], lines), separator, first), columns)


def _cells(lines: Sequence[str], separator: str) -> list[str]:
    """Return the first row's cells. A quoted cell may span lines, if its quote is closed."""
    for text, strict in ((lines, True), (lines[:1], False)):
        with suppress(csv.Error):
            rows = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
            return next(rows, [])
    return []


def _split(name: str, lines: Iterator[str], separator: str, skipped: int) -> Lines:
    """Split the lines into rows of cells, numbered as a spreadsheet would show them."""
    taken: list[str] = []  # The lines that the reader has taken for the current row.

    def take() -> Iterator[str]:
        for text in lines:
            taken.append(text)
            yield text

    reader = csv.reader(take(), delimiter=separator, skipinitialspace=True, strict=True)
    number = skipped + 1
    width = 0  # The header's, once that has been read.

    def place(line: int) -> str:
        row = f"{name}, row {number}"
        return row if line == number else f"{row} (line {line})"

    while True:
        line = skipped + reader.line_num + 1
        taken.clear()
        # This limit holds for the whole process, so it is raised only while we read.
        usual_limit = csv.field_size_limit(MAX_ROW_CHARACTERS)
        try:
            rows = _next_rows(reader, taken, separator, width)
        except csv.Error as error:
            raise SmartSearchError(
                f"{place(line)}: {error}. A cell that begins with a quote must end with one, and "
                "double those inside it."
            ) from error
        finally:
            csv.field_size_limit(usual_limit)
        if not rows:
            return
        for offset, cells in enumerate(rows):
            yield place(line + offset), [cell.strip() for cell in cells]
            number += 1
            width = width or len(cells)


def _next_rows(
    reader: Iterator[list[str]], taken: list[str], separator: str, width: int
) -> list[list[str]]:
    """Read the next row, or several if the reader mistook a plain quote for the start of a cell.

    Some TSV files have no quoting. There, each line that a quote ran over is a whole row.
    """

    def without_quoting() -> list[list[str]]:
        rows = [text.split("\t") for text in taken if text.strip()]
        return rows if separator == "\t" and {len(row) for row in rows} == {width} else []

    try:
        cells = next(reader, None)
    except csv.Error:
        rows = without_quoting()
        # With no end to its line, the file may have been cut short within a quoted cell.
        if rows and taken[0].endswith("\n"):
            return rows
        raise
    if cells is None:
        return []
    if any(separator in cell for cell in cells):
        rows = without_quoting()
        shows_quoting = len(taken) > 1 and re.search('(?:^|\t)"[^"\t]*"\t', taken[0])
        # With two columns, an ordinary cell with a tab in each line would pass for rows.
        if rows and width > 2 and not shows_quoting:
            return rows
        if len(taken) > 1 and all(_is_like_a_row(text, separator, width) for text in taken):
            raise csv.Error(
                f"a quote makes one cell of {len(taken)} lines that look like rows. If that is "
                "meant, save the file as xlsx or JSON Lines"
            )
    return [cells]


def _is_like_a_row(line: str, separator: str, width: int) -> bool:
    """Return whether a line inside a quoted cell looks like a row, and not like prose or code."""
    if not line.strip():
        return True
    if separator == "\t":  # Code has its tabs at the start.
        return line[0] != "\t" and 1 <= line.count("\t") < width
    # In prose, a comma is followed by a space, or by the three digits of a thousand.
    separators = re.findall(rf"[{separator}](?! |\d{{3}}\b)", line)
    return width > 1 and len(separators) == width - 1


def workbook_rows(path: Path, columns: Columns) -> Iterator[tuple[str, Row]]:
    """Yield the rows of the one visible sheet that has the needed columns."""
    import openpyxl

    require_small_archive(path, "Use CSV")

    def lines(sheet: Any) -> Lines:
        sheet.reset_dimensions()  # Some programs write them wrongly.
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield f"{path}, row {number}", [_as_shown(cell) for cell in cells[:_MAX_COLUMNS]]

    def has_header(sheet: Any) -> bool:
        return any(_is_header(cells, columns) for _, cells in islice(lines(sheet), _TITLE_ROWS))

    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            tables = list(filter(has_header, visible))
            if len(tables) > 1:
                names = " and ".join(repr(sheet.title) for sheet in tables)
                raise ValueError(f"the sheets {names} all fit. Hide or remove all but one")
            if not tables:
                top = (cells for _, cells in islice(lines(visible[0]), _TITLE_ROWS))
                raise _no_header(path, ", ".join(map(str, next(filter(any, top), ()))), columns)
            yield from _under_header(lines(tables[0]), columns)
    except SyntaxError as error:  # The XML parsers' errors are of this kind.
        raise ValueError(f"the workbook is damaged: {error}") from error


def _as_shown(cell: Any) -> str | DateCell:
    """Return a cell as the sheet shows it, so that a 7 that is shown as 007 is "007"."""
    value = cell.value
    if value is None or isinstance(value, str):
        return (value or "").strip()
    if cell.number_format in ("General", "@") and type(value) in (int, float):
        # All its digits, however few of them fit the column.
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    number = value / timedelta(days=1) if isinstance(value, timedelta) else value
    # xlfmt loses the points of dd.mm.yyyy unless they are escaped.
    codes = _DATE_POINT.sub(lambda found: found[1] or "\\.", cell.number_format)
    shown = format_value(number, codes).strip()
    shown = shown if shown.strip("#") else ""  # Excel cannot show a date before 1900.
    if isinstance(value, datetime) and value.time() == time():
        return _date_cell(value, shown, _FORMAT_LITERAL.sub("", codes).lower())
    return shown or str(value)


def date_spellings(value: date) -> tuple[str, ...]:
    day, month, year = value.day, f"{value:%B}", value.year
    return str(value), f"{day} {month} {year}", f"{month} {day}, {year}"


def _date_cell(value: datetime, shown: str, codes: str) -> DateCell:
    """Spell the parts of a date that its format's `codes` show, and none that they hide."""
    month = f"{value:%B}"
    spellings: tuple[str, ...] = ()
    if "y" in codes and "d" in codes:
        spellings = date_spellings(value.date())
        # A form like 5/3/90 varies with the computer, and a time of 0:00 is only padding.
        if "h" in codes or not re.search("yyy|mmm", codes):
            shown = ""
    elif "y" in codes and "m" in codes:
        spellings = (f"{month} {value.year}",)
    elif "d" in codes and "m" in codes:
        spellings = (f"{value.day} {month}", f"{month} {value.day}")
    if shown and shown not in spellings:
        spellings = (shown, *spellings)
    return DateCell(spellings or (str(value),))


def _is_header(cells: Sequence[Any], columns: Columns) -> bool:
    return not columns.missing({column_name(str(cell)) for cell in cells[:_MAX_COLUMNS]})


def _no_header(name: object, first_row: str, columns: Columns) -> SmartSearchError:
    needed = ", ".join(columns.own.get(column, column) for column in columns.needed)
    return SmartSearchError(
        f"{name} has no header with the columns {needed}. It begins with "
        f"{first_row!r:.200}. Rename the columns, or give their names in data.columns."
    )


def _under_header(lines: Lines, columns: Columns) -> Iterator[tuple[str, Row]]:
    """Yield the rows below the header, without empty rows and repeats of the header."""
    where, header = next(line for line in lines if _is_header(line[1], columns))
    names = [column_name(str(cell)) for cell in header]
    with reading(where):
        if len(names) > _MAX_COLUMNS:
            raise ValueError(f"there are more than {_MAX_COLUMNS} columns")
        columns.require_distinct(names)
        columns.require_user_names([str(cell) for cell in header], columns.usual)
    for where, cells in lines:
        if any(cells[len(names) :]):
            raise SmartSearchError(
                f"{where}: the row has more fields than the header. Put a cell that holds the "
                "separator in quotes."
            )
        if any(cells) and cells != header:
            yield where, dict(zip(names, chain(cells, [""] * len(names)), strict=False))
