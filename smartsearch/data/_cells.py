"""Reads the cells of a question file, in which a list may have been saved as text."""

import ast
import json
import math
import re
from contextlib import suppress
from typing import Any

from smartsearch.base._text import drop_half_characters

# A list as Python, JSON or NumPy writes it into a cell.
QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_NUMBER = r"[-+]?\d++(?:\.\d*+)?(?:e[-+]?\d++)?"
_ITEM = re.compile(rf"(?:np\.\w+\()?({QUOTED.pattern}|{_NUMBER}|nan|None|null|\.\.\.)\)?")
_ITEMS = rf"\[\s*+(?:{_ITEM.pattern}(?:[,\s]++|(?=[]'\"])))*+\]"
_LIST = re.compile(rf"(?:array\()?(?P<items>{_ITEMS})(?:,\s*dtype=[^)]+)?\)?")
_SQUAD = re.compile(rf"""\{{.*?['"]text['"]: *{_LIST.pattern}.*\}}""", re.DOTALL)
_NUMPY_GAP = re.compile(r"(?<=[}\]])\n ")  # NumPy puts no comma between two objects.
_BLANKS = ("", "nan", "NaN", "None", "null")


def listed(value: Any) -> list[Any]:
    """Return a cell's values. It may hold one, a list, or a list that was saved as text."""
    if isinstance(value, dict) and "text" in value:  # SQuAD's answers have this form.
        return listed(value["text"])
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    cell = _LIST.fullmatch(value) or _SQUAD.fullmatch(value)
    if not cell:
        return [value]
    items = _ITEM.findall(cell["items"])
    if "..." in items and len(items) > 1:
        raise ValueError(f"the list {value:.60} was cut short when it was saved")
    try:
        return [_parse_item(item) for item in items if item not in ("nan", "None", "null")]
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"the list {value:.60} has a bad escape") from error


def _parse_item(item: str) -> str:
    if item[0] not in "'\"":
        return re.sub(r"(?<=\d)\.0?$", "", item)  # Among floats, a year is saved as "1871.0".
    parse = json.loads if item[0] == '"' else ast.literal_eval
    return str(parse(drop_half_characters(item)))


def as_text(value: object) -> str:
    """Return a cell as text. Pandas may have saved 1871 as 1871.0, and a gap as NaN."""
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value)


def tidy(text: str) -> str:
    """Strip the text, and replace the no-break spaces that pasting from a page brings."""
    return text.replace("\xa0", " ").strip()


def yes_or_no(cell: object) -> bool | None:
    """Return what a cell of yes or no says, or None if it says neither."""
    word = tidy(as_text(cell)).casefold().removesuffix(".0")
    if word in ("true", "yes", "y", "1"):
        return True
    if word in ("false", "no", "n", "0"):
        return False
    return None


def decoded(cell: object) -> object:
    """Return the list or object that a cell holds as text, or None if it is blank.

    Any other cell is returned as it is.
    """
    if not isinstance(cell, str | float):
        return cell
    text = drop_half_characters(tidy(str(cell)))
    if text in _BLANKS:
        return None
    if not text.startswith(("[", "{")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=str, strict=False)
    if _LIST.fullmatch(text):  # Python itself would read NumPy's ['a' 'b'] as ['ab'].
        return listed(text)
    try:
        return ast.literal_eval(_NUMPY_GAP.sub(", ", text))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"the cell {text!r:.60} is not valid JSON") from None
