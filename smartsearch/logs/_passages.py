"""Finds the passages in a search tool's reply, whether it is JSON or text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from smartsearch._base import digest
from smartsearch._base.text import drop_half_characters
from smartsearch.records import Passage

_TEXT_FIELDS = ("contents", "text", "snippet", "content", "passage", "body")
# Search-R1 writes `Doc 1(Title: ...) text`, and NoMIRACL `[1] Title: text`.
_SEARCH_R1 = re.compile(r"(?:^|\n)\s*Doc \d+ ?\(Title: ?")
_SEARCH_R1_TITLE = re.compile(r'(?:"([^\n]{0,300}?)"|([^\n]{0,300}?))\)\s')
_NUMBERED = re.compile(r"(?:^|\n)\s*\[\d+\] ")


def passages_by_query(reply: object, queries: int) -> list[tuple[Passage, ...]] | None:
    """One tuple for each query, or None where the reply does not keep their results apart."""
    if isinstance(reply, str) and reply.lstrip().startswith(("{", "[")):
        with suppress(ValueError):  # It may only begin like JSON.
            reply = json.loads(drop_half_characters(reply))
    if queries == 1:
        return [tuple(_in_json(reply))]
    for value in reply.values() if isinstance(reply, dict) else [reply]:
        if isinstance(value, list) and [type(part) for part in value] == [list] * queries:
            return [tuple(_in_json(part)) for part in value]
    return None


def _in_json(value: object) -> Iterator[Passage]:
    if isinstance(value, str):
        yield from passages_in_text(value)
    elif isinstance(value, list):
        for item in value:
            yield from _in_json(item)
    elif isinstance(value, dict):
        field = next((name for name in _TEXT_FIELDS if isinstance(value.get(name), str)), None)
        if field == "contents":
            yield _with_title_line(value[field])
        elif field:
            yield _passage(str(value.get("title") or ""), value[field])
        else:  # Of its strings only the payload counts, and not a status or the query's echo.
            for name, item in value.items():
                if not isinstance(item, str) or name in ("result", "results", "output"):
                    yield from _in_json(item)


def passages_in_text(text: str) -> list[Passage]:
    text = text.strip().removeprefix("result:").strip()
    if _SEARCH_R1.match(text):
        return [_from_search_r1(part) for part in _SEARCH_R1.split(text)[1:]]
    if _NUMBERED.match(text):
        parts = (part.partition(": ") for part in _NUMBERED.split(text)[1:])
        return [_passage(head, rest) if rest else _passage("", head) for head, _, rest in parts]
    return [_with_title_line(part.strip()) for part in text.split("\n\n") if part.strip()]


def _from_search_r1(part: str) -> Passage:
    title = _SEARCH_R1_TITLE.match(part)
    return (
        _passage(title[1] or title[2] or "", part[title.end() :]) if title else _passage("", part)
    )


def _with_title_line(contents: str) -> Passage:
    passage = Passage.from_contents("", contents)
    return _passage(passage.title, passage.text)


def _passage(title: str, text: str) -> Passage:
    return Passage(digest(title, text.strip()), title, text.strip())
