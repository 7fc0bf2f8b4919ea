"""Lays a table out as a grid, in which a merged cell's text stands in every place that it spans."""

from collections.abc import Callable, Iterator
from itertools import takewhile

from smartsearch.retrieval._html_tree import Element

_MOST_SPANNED = 256  # Of columns for one cell, and of places for a table's average cell.
_LONGEST_REPEAT = 300  # A longer text is repeated only by its beginning.

# For each row, the cell that covers each column.
_Grid = list[dict[int, Element]]


def table_lines(table: Element, cell_text: Callable[[Element], str]) -> tuple[list[str], list[str]]:
    """Return the lines of a table's header and those of its body, as Markdown writes them."""
    rows = list(_within(table, ("tr",)))
    cells = [list(_within(row, ("td", "th"))) for row in rows]
    texts = {cell: cell_text(cell).replace("|", r"\|") for row in cells for cell in row}
    grid = _lay_out(rows, cells)
    columns = _starting_columns(grid)
    lines = []
    shown_cells = []
    written: set[Element] = set()
    for row, own_cells in zip(grid, cells, strict=True):
        if not any(texts[cell] for cell in own_cells):  # It is empty, or was struck out.
            continue
        placed = [row.get(column) for column in takewhile(max(row).__ge__, columns)]
        if len(set(placed)) == 1 and len(placed) == len(columns):  # A title or a note.
            placed = placed[:1]
        shown = []
        for cell in placed:
            text = texts.get(cell, "")
            is_cut = cell in written and len(text) > _LONGEST_REPEAT
            shown.append(f"{text[:_LONGEST_REPEAT]}..." if is_cut else text)
            written.add(cell)
        lines.append(_line(shown))
        shown_cells.append(own_cells)
    if len(lines) < 2:
        return [], lines
    size = min(_header_size(shown_cells), len(lines) - 1)
    return [*lines[:size], _line(["---"] * len(columns))], lines[size:]


def _line(texts: list[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _within(element: Element, tags: tuple[str, ...]) -> Iterator[Element]:
    """Yield an element's rows or cells, through any wrappers, and not those that they hold."""
    for child in element:
        if child.tag in tags:
            yield child
        else:
            yield from _within(child, tags)


def loose_text(element: Element) -> str:
    """Return a table's text that is in no cell, such as its caption."""
    inner = (
        ("" if child.tag in ("td", "th") else loose_text(child)) + (child.tail or "")
        for child in element
    )
    return (element.text or "") + "".join(inner)


def _lay_out(rows: list[Element], cells: list[list[Element]]) -> _Grid:
    grid: _Grid = [{} for _ in rows]
    places_left = _MOST_SPANNED * sum(map(len, cells))
    for number, row in enumerate(rows):
        column = 0
        for cell in cells[number]:
            while column in grid[number]:
                column += 1
            width = min(_span(cell, "colspan") or 1, _MOST_SPANNED)
            height = _span(cell, "rowspan") or len(rows)  # 0 stands for all the rest.
            for below in range(number, min(number + height, len(rows))):
                if _row_group(rows[below]) is not _row_group(row):
                    break
                grid[below].update(dict.fromkeys(range(column, column + width), cell))
                places_left -= width
            if places_left < 0:
                raise ValueError(f"a table's cells span over {_MOST_SPANNED} places on average")
            column += width
    return grid


def _row_group(row: Element) -> Element | None:
    """Return a row's `<tbody>` or the like. No cell spans further than that."""
    parent = row.getparent()
    return parent if parent.tag in ("thead", "tbody", "tfoot") else None


def _span(cell: Element, name: str) -> int:
    value = cell.get(name, "").strip()
    return int(value[:6]) if value.isdecimal() else 1


def _starting_columns(grid: _Grid) -> list[int]:
    """Return the columns in which some cell begins. The others have no width in a browser."""
    starts = {
        column for row in grid for column, cell in row.items() if row.get(column - 1) is not cell
    }
    return sorted(starts)


def _header_size(cells: list[list[Element]]) -> int:
    """Return how many rows name the columns: those marked so, or else the first one or two."""

    def is_marked(row: list[Element]) -> bool:
        in_head = row[0].getparent().getparent().tag == "thead"
        return in_head or all(cell.tag == "th" for cell in row)

    marked = len(list(takewhile(is_marked, cells)))
    groups_columns = any(_span(cell, "colspan") > 1 for cell in cells[0])
    return marked or (2 if groups_columns else 1)
