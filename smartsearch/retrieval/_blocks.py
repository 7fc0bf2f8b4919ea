"""Reads a page's tree as a row of blocks: headings, paragraphs, list items, tables and code."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from smartsearch.base._text import abridged, one_line
from smartsearch.retrieval._anchors import Anchors
from smartsearch.retrieval._html_tree import BLOCKS, HEADINGS, LINE_BREAK, Element, text_of
from smartsearch.retrieval._tables import loose_text, table_lines

_BREAK_BETWEEN_SENTENCES = re.compile(r"\n(?![a-z])")
_BOX_CLASSES = {"note", "tip", "important", "caution", "warning", "admonition"}
_TERM_CHARACTERS = 200


class Block(NamedTuple):
    """Lines that a passage may end between. Each part of them gets the `opening` and `closing`.

    A heading has a `level`, and one line. A block `continues_list` if it shares a list with the
    one before. In a list of definitions, `term` is what the block helps to define.
    """

    lines: Sequence[str]
    opening: Sequence[str] = ()
    closing: Sequence[str] = ()
    level: int = 0
    anchor: str = ""
    continues_list: bool = False
    term: str = ""


# Text that flows on with its neighbours, or a block that stands alone.
_Piece = str | Block


def read_blocks(root: Element) -> Iterator[Block]:
    """Yield the blocks of a tree that `read_html` has made."""
    anchors = Anchors()
    for block in _blocks(_contents(root)):
        if block.level:
            heading, anchor = anchors.split(block.lines[0], block.anchor)
            yield Block([heading], level=block.level, anchor=anchor)
        else:
            yield block


def _blocks(pieces: Iterable[_Piece]) -> Iterator[Block]:
    """Yield the blocks among the pieces, and a paragraph for each run of text between them."""
    for _, run in groupby(pieces, type):
        texts = []
        for piece in run:
            if isinstance(piece, Block):
                yield piece
            else:
                texts.append(piece)
        lines = filter(None, map(one_line, "".join(texts).split(LINE_BREAK)))
        paragraph = "\n".join(lines)
        if paragraph:
            yield Block(_BREAK_BETWEEN_SENTENCES.split(paragraph))


def _contents(element: Element) -> Iterator[_Piece]:
    yield element.text or ""
    for child in element:
        yield from _pieces(child)
        yield child.tail or ""


def _pieces(element: Element) -> Iterator[_Piece]:
    tag = element.tag
    if tag == "br":
        yield LINE_BREAK
    elif tag in HEADINGS and not _is_title_of_box(element):
        yield Block([_on_one_line(element)], level=int(tag[1]), anchor=_explicit_anchor(element))
    elif tag == "pre":
        yield from _code_block(element)
    elif tag in ("code", "kbd", "samp") and element.find(".//pre") is None:
        yield _code_span(element)
    elif tag in ("ul", "ol"):
        for number, block in enumerate(_blocks(_list(element))):
            yield block._replace(continues_list=number > 0)
    elif tag == "dl":
        yield from _definitions(element)
    elif tag == "table" and not _is_layout(element):
        yield from _table(element)
    elif tag in BLOCKS:
        yield LINE_BREAK
        yield from _blocks(_contents(element))
        yield LINE_BREAK
    else:
        yield from _contents(element)


def _on_one_line(element: Element) -> str:
    """Return an element's text. Code loses its fences, and an inner table its rule."""
    lines = []
    for block in _blocks(_contents(element)):
        lines += [*block.opening[:-1], *block.lines]
    return one_line(" ".join(lines))


def _explicit_anchor(heading: Element) -> str:
    """Return the id or name of a heading, of an element in or just before it, or of its section."""
    candidates = list(heading.iter())
    previous = heading.getprevious()
    if previous is not None and not (previous.tail or "").strip():
        is_empty = previous.tag in ("a", "span", "p") and not text_of(previous).strip()
        candidates += previous.iter("a", "span") if is_empty else []
    section = heading.getparent()
    is_section = section.tag == "section" or "section" in section.get("class", "").split()
    if is_section and next(heading.itersiblings(*HEADINGS, preceding=True), None) is None:
        candidates.append(section)
    candidates += _elements_opened_by(heading)
    names = (element.get("id") or element.get("name") for element in candidates)
    return next(filter(None, names), "")


def _elements_opened_by(heading: Element) -> Iterator[Element]:
    """Yield the elements around a heading that have nothing before it, the nearest first."""
    inner = heading
    for outer in heading.iterancestors():
        if inner.getprevious() is not None or (outer.text or "").strip():
            return
        yield outer
        inner = outer


def _is_title_of_box(heading: Element) -> bool:
    """Whether a heading is a box's, such as "Note". The text after the box is not under it."""
    box = heading.getparent()
    is_box = not _BOX_CLASSES.isdisjoint(box.get("class", "").split())
    # A blog may give a whole post the class "note", but then its title is a top heading.
    return is_box and heading.tag not in ("h1", "h2")


def _verbatim(element: Element) -> str:
    """Return an element's text with its own spaces. Some editors make each line an element."""
    parts = [element.text or ""]
    for child in element:
        text = "" if child.tag == "button" else _verbatim(child)  # It would say "Copy".
        ends_line = child.tag == "br" or (child.tag in BLOCKS and not text.endswith("\n"))
        parts += [text, "\n" if ends_line else "", child.tail or ""]
    return "".join(parts)


def _code_span(code: Element) -> str:
    text = _verbatim(code)
    if not text.strip() or "`" in text:
        return text
    return text.replace(text.strip(), f"`{text.strip()}`", 1)


def _code_block(pre: Element) -> Iterator[Block]:
    code = _verbatim(pre).strip("\n").rstrip()
    classes = " ".join(element.get("class", "") for element in (pre, *pre.findall("code")))
    language = re.search(r"\blanguage-(\S+)", classes)
    longest_ticks = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * min(max(3, longest_ticks + 1), 9)
    if code:
        yield Block(code.splitlines(), [fence + (language[1][:40] if language else "")], [fence])


def _list(element: Element) -> Iterator[_Piece]:
    start = element.get("start", "")
    number = int(start[:9]) if start.isdecimal() else 1
    yield element.text or ""
    for child in element:
        if child.tag == "li":
            yield from _item(child, f"{number}. " if element.tag == "ol" else "- ")
            number += 1
        else:
            yield from _pieces(child)
        yield child.tail or ""


def _item(item: Element, marker: str) -> Iterator[Block]:
    """Yield the blocks of a list's item, indented, with the marker before the first."""
    indent = " " * len(marker)

    def indented(lines: Sequence[str]) -> list[str]:
        return [indent + line.replace("\n", f"\n{indent}") if line else "" for line in lines]

    is_first = True
    for block in _blocks(_contents(item)):
        if block.level:
            yield block
            continue
        lines = indented(block.lines)
        if is_first and block.opening:
            yield Block([marker.rstrip()])
        elif is_first:
            lines[0] = marker + lines[0].removeprefix(indent)
        yield Block(lines, indented(block.opening), indented(block.closing))
        is_first = False


def _definitions(element: Element) -> Iterator[_Piece]:
    """Yield a list of definitions, each block with the term that it belongs to."""
    yield LINE_BREAK + (element.text or "")
    term = ""
    for child in element:
        if child.tag == "dt":
            blocks = list(_blocks(_contents(child)))
            text = one_line(" ".join(line for block in blocks for line in block.lines))
            term = abridged(text, _TERM_CHARACTERS)
            yield from (block._replace(term=term) for block in blocks)
        elif child.tag == "dd":
            for block in _blocks(_contents(child)):
                nested = " > ".join(filter(None, (term, block.term)))
                yield block._replace(term=abridged(nested, _TERM_CHARACTERS))
        elif child.tag == "div":  # HTML lets each entry have one of its own.
            yield from _definitions(child)
        else:
            yield from _pieces(child)
        yield child.tail or ""
    yield LINE_BREAK


def _is_layout(table: Element) -> bool:
    """Whether a table only arranges the page, and holds no rows of data."""
    cells = list(table.iter("td", "th"))
    is_in_no_row = any(next(cell.iterancestors("tr", "table")).tag != "tr" for cell in cells)
    if table.get("role") == "presentation" or len(cells) <= 1 or is_in_no_row:
        return True
    if len(table.findall(".//tr")) == 1 and table.find(".//pre") is not None:
        return True  # It is code, beside its lines' numbers.
    # Word's tables often have headings in their first row, with nothing under them in the cell.
    headings = table.iter(*HEADINGS)
    return any(heading.getnext() is not None for heading in headings)


def _table(table: Element) -> Iterator[_Piece]:
    yield LINE_BREAK + loose_text(table) + LINE_BREAK
    header, body = table_lines(table, _cell_text)
    if body:
        yield Block(body, header)


def _cell_text(cell: Element) -> str:
    """Return a cell's text, or else what its pictures stand for, as a tick stands for "Yes"."""
    pictures = (picture.get("alt", "") for picture in cell.iter("img"))
    return _on_one_line(cell) or one_line(" ".join(pictures))
