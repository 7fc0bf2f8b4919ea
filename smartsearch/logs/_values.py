"""Decodes the values that logs hold as text: JSON or printed Python, whole or cut off."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from smartsearch.base._columns import Row
from smartsearch.base._text import drop_half_characters

_MAX_PYTHON_CHARACTERS = 2**20
_JSON = json.JSONDecoder(strict=False)
# A string, which may run to the end of the text, or a bracket, or a comma.
_TOKEN = re.compile(
    r"""(?P<quote>["'])(?:(?!(?P=quote))[^\\]|\\.?)*+(?P<closed>(?P=quote))?|[\[\]{}(),]""",
    re.DOTALL,
)
_CLOSING = {"[": "]", "{": "}", "(": ")"}
_NEXT_VALUE = re.compile(r"""[\s,]*(?=\{\s*["']|\[\s*\{)""")
_CUT_ESCAPE = re.compile(r"(?<!\\)\\(?:[uUx][0-9a-fA-F]{0,7})?$")


class Fields:
    """An object's fields, found under any spelling: `trace_id`, `traceId` or `traceID`."""

    def __init__(self, row: Row) -> None:
        if not hasattr(row, "items"):
            raise ValueError(f"expected an object, found {row!r:.60}")
        self._values = {
            bare_name(str(name)): value for name, value in row.items() if value is not None
        }

    def get(self, *names: str) -> Any:
        """Return the value of the first of these names that is filled, or None."""
        for name in map(bare_name, names):
            if name in self._values:
                return self._values[name]
        return None

    def has(self, *names: str) -> bool:
        return self.get(*names) is not None

    def under(self, prefix: str) -> dict[str, Any]:
        """Return the fields whose names begin with `prefix`, by the rest of their names."""
        start = bare_name(prefix)
        pairs = self._values.items()
        return {name[len(start) :]: value for name, value in pairs if name.startswith(start)}


@lru_cache(4096)
def bare_name(name: str) -> str:
    """Return a name without its letter case and the gaps between its words."""
    return re.sub(r"[\s_-]", "", name.casefold())


def first_value(fields: Row, names: Iterable[str], default: Any = None) -> Any:
    """Return the value of the first of these names that `fields` has."""
    return next((fields[name] for name in names if name in fields), default)


def decoded(value: Any) -> Any:
    """Decode a text that is wholly one list, object or JSON string. Return all else as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text.startswith('"') or text == "null":
        with suppress(ValueError):
            inner = _JSON.decode(drop_half_characters(text))
            # Some exports encode their JSON twice.
            return decoded(inner)
    parsed = _parsed(text) if text.startswith(("[", "{")) else None
    return value if parsed is None else parsed


class Values(NamedTuple):
    """The lists and objects that a text begins with, the `rest` of it, and whether one was cut."""

    values: list[Any]
    rest: str
    is_cut: bool = False


def leading_values(text: str) -> Values:
    """Decode the lists and objects that follow one another from the start of the text.

    One that is cut off gives as much as it has. One that cannot be decoded stays in the rest.
    """
    with suppress(ValueError, RecursionError):  # Most are one piece of JSON, and this is quicker.
        return Values([_JSON.decode(drop_half_characters(text))], "")
    values: list[Any] = []
    position = 0
    while True:
        for completion in _completions(text, position):
            value = _parsed(completion.text)
            if value is not None:
                break
        else:
            return Values(values, text[position:])
        values.append(value)
        gap = _NEXT_VALUE.match(text, completion.end)
        if completion.is_cut or not gap:
            return Values(values, text[completion.end :], completion.is_cut)
        position = gap.end()


class _Completion(NamedTuple):
    """A value's text with all its brackets closed, and where that `end`s in the log's text."""

    text: str
    end: int
    is_cut: bool


def _completions(text: str, start: int) -> list[_Completion]:
    """Return the value at `start`.

    If it never ends, return two ways to complete it: where it was cut, and at its last comma, for
    a cut that fell into the name of a field.
    """
    closing: list[str] = []
    last_comma = start
    open_at_comma = 0
    open_quote = ""
    for token in _TOKEN.finditer(text, start):
        if token["quote"]:
            open_quote = "" if token["closed"] else token["quote"]
        elif token[0] in _CLOSING:
            closing.append(_CLOSING[token[0]])
        elif token[0] == ",":
            last_comma = token.start()
            open_at_comma = len(closing)
        elif closing:
            closing.pop()
            if len(closing) < open_at_comma:  # The comma's own list has ended, so go on from here.
                last_comma = token.end()
                open_at_comma = len(closing)
            if not closing:
                return [_Completion(text[start : token.end()], token.end(), is_cut=False)]
    at_cut = _CUT_ESCAPE.sub("", text[start:]) + open_quote + "".join(reversed(closing))
    at_comma = text[start:last_comma] + "".join(reversed(closing[:open_at_comma]))
    return [_Completion(at_cut, len(text), True), _Completion(at_comma, last_comma, True)]


def _parsed(text: str) -> list[Any] | dict[str, Any] | None:
    """Return the list or object that a text is, in JSON or in Python, or else None."""
    value = None
    try:
        value = _JSON.decode(drop_half_characters(text))
    except (ValueError, RecursionError):
        value = python_literal(text)
    return value if isinstance(value, list | dict) else None


def python_literal(text: str) -> object:
    """Read printed Python without running it. Return None if the text is anything else."""
    if len(text) > _MAX_PYTHON_CHARACTERS:
        return None
    # A log that undid its escapes has line breaks inside of strings.
    escaped = _TOKEN.sub(lambda token: token[0].replace("\n", "\\n"), text)
    with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(escaped, mode="eval").body
        return _python_value(tree, is_field=False)
    return None


def _python_value(node: ast.expr | None, is_field: bool) -> object:
    """Return a node's value. `Document(page_content=...)` becomes a dict."""
    match node:
        case ast.List() | ast.Tuple():
            return [_python_value(item, is_field) for item in node.elts]
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {str(_python_value(k, False)): _python_value(v, True) for k, v in pairs}
        case ast.Call():
            return {str(word.arg): _python_value(word.value, True) for word in node.keywords}
        case ast.Constant(value=str(text)):
            return text.encode(errors="replace").decode()
        case ast.Constant(value=int() | float() | None):
            return node.value
        case ast.UnaryOp(op=ast.USub()):  # A negative score.
            return None
    if is_field:  # Such as a member of an enum.
        return None
    raise ValueError("this is prose in brackets, as in [redacted]")


def texts_in(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text in a decoded value, however deep, with the name of its field."""
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item, name)
    elif isinstance(value, dict):
        for inner_name, item in value.items():
            yield from texts_in(item, str(inner_name))
