"""Reduces a page to what it tells its reader, in elements that need no styles to be understood."""

from typing import NamedTuple

from smartsearch.base._text import one_line
from smartsearch.retrieval._equations import mathml_text
from smartsearch.retrieval._hidden import drop_data, drop_hidden
from smartsearch.retrieval._html_tree import (
    Element,
    limit_depth,
    outermost,
    parse_html,
    replace_by_text,
    text_of,
)
from smartsearch.retrieval._styles import Style
from smartsearch.retrieval._superscripts import write_out_scripts

_NO_CONTENT = ("title", "script", "style", "nav", "footer", "template", "iframe", "datalist")
# DocBook, Texinfo and others mark a page's menus and its table of contents only by a class.
_MENU_CLASSES = {"navheader", "navfooter", "nav-panel", "toc"}
_STRUCK = ("s", "strike", "del")
_LINE_THROUGH = r"text-decoration(?:-line)?\s*:[^;]*line-through"
_UNSHOWN_INPUTS = ("hidden", "password", "file", "image")
# The text of a link to a heading itself, or back from a footnote.
_LINK_SIGNS = " \n#¶§↑↩🔗\uf0c1\ufe0e\u200b"


class Html(NamedTuple):
    """A page's `<title>`, where it refreshes to, its tree, and what was left out of that."""

    title: str
    moved_to: str
    root: Element
    hid_text: bool
    had_struck_text: bool


def read_html(source: str) -> Html:
    """Parse a page. Remove its navigation and all that it does not show, or strikes out."""
    root = parse_html(source)
    # lxml climbs the tree whenever it lets go of an element, which is slow in a deep one.
    elements = list(root.iter())
    titles = [title for title in root.iter("title") if title.getparent().tag != "svg"]
    title = one_line(text_of(titles[0])) if titles else ""
    moved_to = _refresh_target(root)
    sheet = "\n".join(text_of(e) for e in root.iter("style") if e.get("media") != "print")
    _show_tex(root)
    for element in list(outermost(root, _is_no_content)):
        replace_by_text(element)
    hid_text = drop_hidden(root, sheet)
    had_struck_text = _drop_struck(root, sheet)
    limit_depth(root)
    del elements
    _write_out_fields(root)
    _write_out_equations(root)
    _tag_styled_scripts(root, sheet)
    write_out_scripts(root)
    had_data = drop_data(root)
    return Html(title, moved_to, root, hid_text or had_data, had_struck_text)


def _refresh_target(root: Element) -> str:
    for meta in root.iter("meta"):
        if meta.get("http-equiv", "").lower() == "refresh":
            return str(meta.get("content", "")).partition("=")[2].strip("'\" ")
    return ""


def _is_no_content(element: Element) -> bool:
    if element.tag == "a" and element.get("href", "").startswith("#") and len(element) == 0:
        return bool(element.text) and not element.text.strip(_LINK_SIGNS)
    if element.tag == "p":
        # docutils complains of Sphinx's directives, and quotes them. The quotes are content.
        return bool(element.getparent().get("class") == "system-message")
    # Beside other classes, "toc" may only mean that this part of the page has such a table.
    is_menu = element.tag == "div" and element.get("class") in _MENU_CLASSES
    return element.tag in _NO_CONTENT or element.get("role") == "navigation" or is_menu


def _show_tex(root: Element) -> None:
    """Put in the TeX of the equations that a script draws, or that are shown as pictures."""
    for element in list(root.iter("script", "img")):
        if element.get("type", "").startswith("math/tex"):
            replace_by_text(element, text_of(element))
        elif element.tag == "img" and "math" in element.get("class", ""):
            replace_by_text(element, element.get("alt", ""))


def _drop_struck(root: Element, sheet: str) -> bool:
    """Remove struck text, and return whether there was any. A struck cell keeps its place."""
    line_through = Style(_LINE_THROUGH, sheet)
    struck = list(outermost(root, lambda e: e.tag in _STRUCK or line_through.is_on(e)))
    held_text = any(text_of(element).strip() for element in struck)
    for element in struck:
        element.text = None
        for inner in list(element.iterdescendants()):
            inner.text = inner.tail = None
            if inner.tag in ("input", "img"):
                replace_by_text(inner)
    return held_text


def _write_out_fields(root: Element) -> None:
    """Replace each field of a form with what it shows."""
    for field in list(root.iter("input")):
        kind = field.get("type", "").lower()
        if kind in ("checkbox", "radio"):
            replace_by_text(field, " [x] " if "checked" in field.attrib else " [ ] ")
        elif kind not in _UNSHOWN_INPUTS:
            replace_by_text(field, f" {field.get('value', '')} ")
    for field in list(root.iter("textarea")):
        replace_by_text(field, f" {text_of(field)} ")
    for field in list(root.iter("select")):
        options = list(field.iter("option"))
        chosen = [option for option in options if "selected" in option.attrib]
        replace_by_text(field, f" {', '.join(map(text_of, chosen or options))} ")


def _write_out_equations(root: Element) -> None:
    for math in list(root.iter("math", "mml:math", "m:math")):
        space = " " if math.get("display") == "block" else ""
        replace_by_text(math, space + mathml_text(math) + space)


def _tag_styled_scripts(root: Element, sheet: str) -> None:
    """Make a `<sup>` or `<sub>` of each span that is styled as one, as Google Docs exports them."""
    for tag, alignment in (("sup", "super"), ("sub", "sub")):
        style = Style(rf"vertical-align\s*:\s*{alignment}", sheet)
        for span in list(root.iter("span", "font", "small")):
            if style.is_on(span) and span.getparent().tag != tag and span.find(tag) is None:
                span.tag = tag
