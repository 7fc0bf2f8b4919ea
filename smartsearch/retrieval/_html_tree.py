"""Parses HTML into a tree, however broken or deeply nested it is."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import lxml.html
from lxml import etree

Element = Any  # lxml has no type annotations.
LINE_BREAK = "\u2028"  # In a tree's text it stands for <br>, while "\n" is only a space.
HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
# The elements that begin a new line.
BLOCKS = frozenset(
    {*HEADINGS, "p", "div", "pre", "blockquote", "center", "address", "hr", "figure", "figcaption"}
    | {"main", "section", "article", "aside", "header", "hgroup", "details", "summary"}
    | {"ul", "ol", "li", "dl", "dt", "dd", "form", "fieldset", "legend"}
    | {"table", "caption", "tr", "td", "th"}
)
_MAX_DEPTH = 100_000
_KEPT_LEVELS = 30
_NAME = re.compile(r"[a-z][\w:.-]*")
_FRAME = ("html", "head", "body")
# Control characters, which lxml refuses, and soft hyphens.
_UNPRINTED = re.compile("[\0-\x08\x0e-\x1f\xad\ufffe\uffff]")
_ODD_SPACE = re.compile("[\x0b\x0c\xa0]")


class _Builder:
    """The parser's target. lxml's own tree silently ends at a depth that unclosed tags reach."""

    def __init__(self) -> None:
        self._root = lxml.html.Element("body")
        self._open = [self._root]
        self._closed: Element | None = None  # The element that the coming text follows, if any.
        self._text: list[str] = []

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag in _FRAME:
            return
        if len(self._open) > _MAX_DEPTH:
            raise ValueError(f"its tags are nested more than {_MAX_DEPTH:,} deep")
        self._place_text()
        valid = {name: _printed(text) for name, text in attributes.items() if _NAME.fullmatch(name)}
        valid_tag = tag if _NAME.fullmatch(tag) else "span"
        self._open.append(etree.SubElement(self._open[-1], valid_tag, valid))
        self._closed = None

    def end(self, tag: str) -> None:
        if tag not in _FRAME and len(self._open) > 1:
            self._place_text()
            self._closed = self._open.pop()

    def data(self, text: str) -> None:
        self._text.append(text)

    def close(self) -> Element:
        self._place_text()
        return self._root

    def _place_text(self) -> None:
        text = _printed("".join(self._text))
        self._text = []
        if text and self._closed is None:
            self._open[-1].text = text
        elif text and self._closed is not None:
            self._closed.tail = text


def _printed(text: str) -> str:
    return _ODD_SPACE.sub(" ", _UNPRINTED.sub("", text))


def parse_html(source: str) -> Element:
    """Return one element that holds all of a page, its head included, and no comments."""
    parser = etree.HTMLParser(target=_Builder(), encoding="utf-8", huge_tree=True)
    return etree.fromstring(source.encode(errors="replace") or b"<p>", parser)


def outermost(root: Element, matches: Callable[[Element], bool]) -> Iterator[Element]:
    """Yield the elements that match, except those within another that does."""
    walk = etree.iterwalk(root, events=("start",))
    for _, element in walk:
        if matches(element):
            walk.skip_subtree()
            yield element


def replace_by_text(element: Element, text: str = "") -> None:
    element.clear(keep_tail=True)
    element.tag = "span"
    element.text = text


def text_of(element: Element) -> str:
    return "".join(element.itertext())


def limit_depth(root: Element) -> None:
    """Unwrap the middle of any very deep nest, so that the tree can be read by recursion."""
    elements = list(root.iter())
    depths = {root: 0}
    for element in elements[1:]:
        depths[element] = depths[element.getparent()] + 1
    heights = defaultdict[Element, int](int)
    for element in reversed(elements[1:]):
        parent = element.getparent()
        heights[parent] = max(heights[parent], heights[element] + 1)
        if min(depths[element], heights[element]) > _KEPT_LEVELS:
            if element.tag in BLOCKS:
                element.text = LINE_BREAK + (element.text or "")
            element.tag = "unwrapped"
    etree.strip_tags(root, "unwrapped")
