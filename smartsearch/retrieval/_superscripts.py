"""Writes raised and lowered text so that it keeps its meaning: `10^6`, `H2O` and `40 [1]`."""

import re
from typing import NamedTuple

from lxml import etree

from smartsearch.retrieval._equations import term
from smartsearch.retrieval._html_tree import BLOCKS, Element, replace_by_text, text_of

_CONTEXT = 8  # How many characters before a script are looked at.
_LONGEST_JOINED = 100
_ORDINAL = re.compile(r"st|nd|rd|th|er|re|ème")
_SIGN = re.compile(r"[®™©°*†‡§]+|TM|SM")
_NUMBER = re.compile(r"[-+\u2212]?\d+(?:\.\d+)?")
_NOTE_NUMBERS = re.compile(r"\d{1,3}(?:[,\u2013-] ?\d{1,3})*")
_END_OF_PROSE = re.compile(r"(?:[a-z]{5}|[.,;:!?%\"\u201d])$")
_BASE_OF_POWER = re.compile(r"(?<![\w.,])(?:10|2|[^\W\d]|[kcdm]m|ft|in)$")


class _Script(NamedTuple):
    """A `<sup>` or `<sub>`, its text, and the end of the text before it on its line."""

    element: Element
    text: str
    before: str


def write_out_scripts(root: Element) -> None:
    """Replace each superscript and subscript with plain text."""
    if next(root.iter("sup", "sub"), None) is None:
        return
    _join_neighbours(root)
    scripts = _scripts(root)
    notes = _footnote_marks([script for script in scripts if script.element.tag == "sup"])
    for script in reversed(scripts):  # So an exponent's own exponent comes first.
        text = text_of(script.element)
        if text.strip():
            is_raised = script.element.tag == "sup"
            written = _raised(script, script in notes) if is_raised else _lowered(script)
            replace_by_text(script.element, written + text[len(text.rstrip()) :])


def _join_neighbours(root: Element) -> None:
    """Join a script that an editor has saved in pieces. Links are each a footnote's mark."""
    for element in reversed(list(root.iter("sup", "sub"))):
        following = element.getnext()
        if following is None or following.tag != element.tag or element.tail:
            continue
        if len(element) == len(following) == 0 and len(text_of(following)) < _LONGEST_JOINED:
            element.text = text_of(element) + text_of(following)
            following.drop_tree()


def _scripts(root: Element) -> list[_Script]:
    scripts = []
    before = ""
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if element.tag in BLOCKS or element.tag == "br":
            before = ""
        if event == "start" and element.tag in ("sup", "sub"):
            scripts.append(_Script(element, text_of(element).strip(), before))
        text = element.text if event == "start" else element.tail
        before = (before + (text or "")).lstrip()[-_CONTEXT:]
    return scripts


def _footnote_marks(raised: list[_Script]) -> set[_Script]:
    """Return the superscripts that begin a footnote, and those that refer to one."""
    beginnings = [script for script in raised if not script.before]
    marks = {script.text for script in beginnings}
    uses = [script for script in raised if script.before and script.text in marks]
    # In a page with a second footnote, the 2 of m² is a power if another 2 refers to the note.
    sure = [script for script in uses if not _BASE_OF_POWER.search(script.before)]
    sure_marks = {script.text for script in sure}
    only_uses = [script for script in uses if script.text not in sure_marks]
    used_marks = {script.text for script in uses}
    return {*sure, *only_uses, *(script for script in beginnings if script.text in used_marks)}


def _raised(script: _Script, is_footnote: bool) -> str:
    element = script.element
    text = text_of(element).strip()
    if _SIGN.fullmatch(text):
        return f" {text}" if text.isalpha() else text
    if _ORDINAL.fullmatch(text) and script.before[-1:].isdigit():
        return text
    is_link = element.find(".//a") is not None or element.getparent().tag == "a"
    follows_prose = _NOTE_NUMBERS.fullmatch(text) and _END_OF_PROSE.search(script.before)
    if is_footnote or is_link or follows_prose or text.startswith("["):
        return f" [{text.strip('[]')}]{_space_after(element)}"
    return f"^{text if _NUMBER.fullmatch(text) else term(text)}{_space_after(element)}"


def _lowered(script: _Script) -> str:
    text = text_of(script.element).strip()
    if not script.before.strip() or script.before[-1].isspace():  # It is only small print.
        return text
    ends_with_letter = script.before[-1].isalpha() or script.before[-1] == ")"
    digit_follows = (script.element.tail or "")[:1].isdigit()
    if text.isdigit() and ends_with_letter and not digit_follows:
        return text  # As people type a formula, and search for it.
    return f"_{term(text)}{_space_after(script.element)}"


def _space_after(element: Element) -> str:
    return " " if (element.tail or "")[:1].isalnum() else ""
