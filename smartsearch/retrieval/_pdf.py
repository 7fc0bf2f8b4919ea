"""Reads a PDF as HTML: its text with its superscripts, and what was filled into its form."""

import ctypes
import math
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw as pdfium

from smartsearch.base import _files as files
from smartsearch.retrieval._hyphens import join_lines
from smartsearch.retrieval._pdf_forms import Field, filled_fields

_BREAKING_HYPHENS = "\x02\ufffe"  # PDFium gives one of these for a hyphen and the line's end.
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
# A script is this much smaller than its line, and off its baseline by such a share of its size.
_SCRIPT_SIZE = 0.9
_LEAST_SHIFT = 0.1
_MOST_SHIFT = 0.7


class _Glyph(NamedTuple):
    """A character, where its baseline starts, and its font's size. `y` grows upward."""

    text: str
    x: float
    y: float
    size: float


_Line = list[_Glyph]


def pdf_as_html(path: Path) -> str:
    files.require_size(path.stat().st_size, files.MAX_UNPACKED_BYTES)
    lines: list[str] = []
    try:
        with closing(pypdfium2.PdfDocument(path)) as document:
            document.init_forms()
            title = document.get_metadata_value("Title")
            for page in document:
                with closing(page):
                    page_lines = _lines(page.get_textpage())
                    for field in filled_fields(page):
                        _place(field, page_lines)
                lines += map(_line_as_html, page_lines)
    except pypdfium2.PdfiumError as error:
        raise ValueError(f"this PDF cannot be read: {error}") from error
    # A character beyond 16 bits comes as two halves.
    text = join_lines(lines).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    body = text.translate(_LIGATURES).replace("\n", "<br>")
    return f"<title>{escape(title)}</title><p>{body}</p>"


def _glyphs(text_page: Any) -> Iterator[_Glyph]:
    handle = text_page.raw
    x = ctypes.c_double()
    y = ctypes.c_double()
    matrix = pdfium.FS_MATRIX()
    for index in range(text_page.count_chars()):
        pdfium.FPDFText_GetCharOrigin(handle, index, x, y)
        pdfium.FPDFText_GetMatrix(handle, index, matrix)
        size = pdfium.FPDFText_GetFontSize(handle, index) * math.hypot(matrix.c, matrix.d)
        yield _Glyph(chr(pdfium.FPDFText_GetUnicode(handle, index)), x.value, y.value, size)


def _lines(text_page: Any) -> list[_Line]:
    """Return a page's lines, none of which begins with a space."""
    lines: list[_Line] = []
    has_ended = True
    for glyph in _glyphs(text_page):
        if glyph.text in "\r\n":
            has_ended = True
        elif glyph.text.isspace():
            if not has_ended:  # A space that PDFium adds has no size of its own.
                lines[-1].append(lines[-1][-1]._replace(text=" "))
        else:
            if has_ended and lines and _is_beside(lines[-1][-1], glyph):
                lines[-1] += _space_between(lines[-1][-1], glyph)
            elif has_ended:
                lines.append([])
            has_ended = glyph.text in _BREAKING_HYPHENS
            lines[-1].append(glyph._replace(text="-") if has_ended else glyph)
    return lines


def _is_beside(last: _Glyph, glyph: _Glyph) -> bool:
    """Whether a glyph goes on in the same line. PDFium may end a line at a superscript."""
    size = max(last.size, glyph.size)
    return abs(glyph.y - last.y) < _MOST_SHIFT * size and 0 <= glyph.x - last.x < 2 * size


def _space_between(last: _Glyph, glyph: _Glyph) -> _Line:
    """Return a space if the glyph is further from the last one than a usual letter is wide."""
    return [last._replace(text=" ")] if glyph.x - last.x > 0.75 * last.size else []


def _place(field: Field, lines: list[_Line]) -> None:
    """Put a field's value into the line of its label, or else by its name in a line of its own."""
    level = [line for line in lines if field.bottom - 2 <= line[0].y <= field.top]
    if not field.is_box:  # Only a box to tick has its label on the right.
        level = [line for line in level if line[0].x < field.left]
    if level:
        line = min(level, key=lambda line: min(abs(glyph.x - field.left) for glyph in line))
        position = sum(glyph.x < field.left for glyph in line)
        line.insert(position, line[0]._replace(text=f" {field.value} ", x=field.left, size=0))
        return
    above = [number for number, line in enumerate(lines) if line[0].y >= field.bottom]
    nearest = min(reversed(above), key=lambda number: lines[number][0].y, default=-1)
    text = f"{field.name}: {field.value}" if field.name else field.value
    # It gets the right edge as its place, so that no other field takes it for a label.
    lines.insert(nearest + 1, [_Glyph(text, math.inf, field.bottom, 0)])


def _line_as_html(line: _Line) -> str:
    places = Counter((round(glyph.y, 1), glyph.size) for glyph in line if glyph.text != " ")
    baseline, size = max(places, key=places.__getitem__)

    def tag(glyph: _Glyph) -> str:
        shift = glyph.y - baseline
        is_small = 0 < glyph.size < _SCRIPT_SIZE * size
        if is_small and _LEAST_SHIFT * size < abs(shift) < _MOST_SHIFT * size:
            return "sup" if shift > 0 else "sub"
        return ""

    parts = []
    for name, glyphs in groupby(line, tag):
        text = escape("".join(glyph.text for glyph in glyphs), quote=False)
        parts.append(f"<{name}>{text}</{name}>" if name else text)
    return "".join(parts).strip().replace("\u2010", "-")
