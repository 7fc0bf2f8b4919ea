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

Lines = Iterator[tuple[str, Sequence[Any]]]
_TITLE_ROWS = 20
_MAX_COLUMNS = 1024
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|\\.')
_DATE_POINT = re.compile(rf"({_FORMAT_LITERAL.pattern})|(?<=[dmyh])\.", re.IGNORECASE)


@dataclass(frozen=True)
class DateCell:
    """A spreadsheet does not keep how a date was typed, so it has each usual spelling."""

    spellings: tuple[str, ...]

    def __str__(self) -> str:
        return self.spellings[0]


def delimited_rows(name: str, lines: Iterator[str], columns: Columns) -> Iterator[tuple[str, Row]]:
    """The separator is the one that gives a header with the needed columns."""
    top = list(islice(lines, _TITLE_ROWS))
    headers = [
        (number, -len(cells), separator)
        for separator in ",;\t|"
        for number in range(len(top))
        if _is_header(cells := _cells(top[number:], separator), columns)
    ]
    if not headers:
        raise _no_header(name, next(filter(str.strip, top), "").strip(), columns)
    first, _, separator = min(headers)
    return _under_header(_split(name, chain(top[first:], lines), separator, first), columns)


def _cells(lines: Sequence[str], separator: str) -> list[str]:
    """Of the row that begins with the first line. A quoted cell may run on, if it is closed."""
    for given, strict in ((lines, True), (lines[:1], False)):
        with suppress(csv.Error):
            rows = csv.reader(given, delimiter=separator, skipinitialspace=True, strict=strict)
            return next(rows, [])
    return []


def _split(name: str, lines: Iterator[str], separator: str, skipped: int) -> Lines:
    """Rows are numbered as a spreadsheet shows them."""
    taken: list[str] = []

    def take() -> Iterator[str]:
        for text in lines:
            taken.append(text)
            yield text

    reader = csv.reader(take(), delimiter=separator, skipinitialspace=True, strict=True)
    number, width = skipped + 1, 0

    def place(line: int) -> str:
        return f"{name}, row {number}" + f" (line {line})" * (line != number)

    while True:
        line = skipped + reader.line_num + 1
        taken.clear()
        usual_limit = csv.field_size_limit(MAX_ROW_CHARACTERS)  # It is the whole process's.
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
            number, width = number + 1, width or len(cells)


def _next_rows(
    reader: Iterator[list[str]], taken: list[str], separator: str, width: int
) -> list[list[str]]:
    """TSV is written both with quoting and without, where a quote is a part of its cell.

    The lines that a quote ran over show which it is: without quoting, each is a whole row.
    """

    def unquoted() -> list[list[str]]:
        rows = [text.split("\t") for text in taken if text.strip()]
        return rows if separator == "\t" and {len(row) for row in rows} == {width} else []

    try:
        cells = next(reader, None)
    except csv.Error:
        # With no end to its line, the file may have been cut short within a quoted cell.
        if taken[0].endswith("\n") and (rows := unquoted()):
            return rows
        raise
    if cells is None:
        return []
    if any(separator in cell for cell in cells):
        # With two columns, an ordinary cell with a tab in each line would pass for rows.
        shows_quoting = len(taken) > 1 and re.search('(?:^|\t)"[^"\t]*"\t', taken[0])
        if width > 2 and not shows_quoting and (rows := unquoted()):
            return rows
        if len(taken) > 1 and all(_is_like_a_row(text, separator, width) for text in taken):
            raise csv.Error(
                f"a quote makes one cell of {len(taken)} lines that look like rows. If that is "
                "meant, save the file as xlsx or JSON Lines"
            )
    return [cells]


def _is_like_a_row(line: str, separator: str, width: int) -> bool:
    """Prose has a space after its commas, or thousands, and code has tabs before it."""
    if not line.strip():
        return True
    if separator == "\t":
        return line[0] != "\t" and 1 <= line.count("\t") < width
    return len(re.findall(rf"[{separator}](?! |\d{{3}}\b)", line)) == width - 1 > 0


def workbook_rows(path: Path, columns: Columns) -> Iterator[tuple[str, Row]]:
    """From the one visible sheet that has the needed columns."""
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
    """A 7 that the sheet shows as 007 is "007"."""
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
    """No spelling has a part of the date that the sheet hides."""
    day, month, year = value.day, f"{value:%B}", value.year
    usual: tuple[str, ...] = ()
    if "y" in codes and "d" in codes:
        usual = date_spellings(value.date())
        # Neither is a way to write a date: 5/3/90 varies with the computer, and 0:00 is padding.
        shown = shown if re.search("yyy|mmm", codes) and "h" not in codes else ""
    elif "y" in codes and "m" in codes:
        usual = (f"{month} {year}",)
    elif "d" in codes and "m" in codes:
        usual = f"{day} {month}", f"{month} {day}"
    return DateCell((shown, *usual) if shown and shown not in usual else usual or (str(value),))


def _is_header(cells: Sequence[Any], columns: Columns) -> bool:
    return not columns.missing({column_name(str(cell)) for cell in cells[:_MAX_COLUMNS]})


def _no_header(name: object, first_row: str, columns: Columns) -> SmartSearchError:
    needed = ", ".join(columns.own.get(ours, ours) for ours in columns.needed)
    return SmartSearchError(
        f"{name} has no header with the columns {needed}. It begins with "
        f"{first_row!r:.200}. Rename the columns, or give their names in data.columns."
    )


def _under_header(lines: Lines, columns: Columns) -> Iterator[tuple[str, Row]]:
    """Empty rows are passed over, as is a header that comes again."""
    where, header = next(line for line in lines if _is_header(line[1], columns))
    names = [column_name(str(cell)) for cell in header]
    with reading(where):
        if len(names) > _MAX_COLUMNS:
            raise ValueError(f"there are more than {_MAX_COLUMNS} columns")
        columns.require_distinct(names)
        columns.require_own([str(cell) for cell in header], columns.usual)
    for where, cells in lines:
        if any(cells[len(names) :]):
            raise SmartSearchError(
                f"{where}: the row has more fields than the header. Put a cell that holds the "
                "separator in quotes."
            )
        if any(cells) and cells != header:
            yield where, dict(zip(names, chain(cells, [""] * len(names)), strict=False))
