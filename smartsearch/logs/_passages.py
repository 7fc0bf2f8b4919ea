"""Finds the passages in a search tool's reply: JSON, a printed list, or numbered or plain text."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace

from smartsearch.base import digest
from smartsearch.base._text import drop_half_characters
from smartsearch.records import Observation, Passage

UNSPLIT = "unsplit:"  # Begins the id of a text in which no passages could be told apart.
_TEXT_FIELDS = (
    "contents",
    "text",
    "snippet",
    "content",
    "page_content",
    "passage",
    "body",
    "chunk",
)
_PAYLOADS = ("result", "results", "output")
_MOST_WORDS, _FOOTER_WORDS, _PRINTED_CHARACTERS = 400, 40, 2**20
_ERROR = re.compile(
    r"\W*(?:(?:tool|search|http|request) )?(?:error|exception|failed)\b(?: \w+ing\b[^:\n]{0,60})?"
    r"\W?(?::|\s\d{3}\b)|[\w.]+(?:Error|Exception)[:(]|Traceback \(",
    re.IGNORECASE,
)
_NOTHING = re.compile(
    r"\W*(?:no|0) (?:\w+ ){0,3}(?:results?|documents?|match\w*)\b.{0,200}"
    r"|\W*nothing (?:was )?found\W*",
    re.I,
)
# Search-R1 writes `Doc 1(Title: ...) text`, and NoMIRACL `[1] Title: text`.
_SEARCH_R1 = re.compile(r"^[ \t]*Doc \d+ ?\(Title: ?", re.MULTILINE)
_SEARCH_R1_TITLE = re.compile(r'(?:"([^\n]{0,300}?)"|([^\n]{0,300}?))\)\s')
_NAMED = r"(?:result|doc|document|passage|source|chunk)"
_RANKS = [
    re.compile(rf"^[ \t#*-]*{rank}[ \t*-]*", re.MULTILINE | re.IGNORECASE)
    for rank in (
        rf"\[(?:{_NAMED} ?)?(\d{{1,4}})\]:?",
        rf"{_NAMED} ?#?(\d{{1,4}})\b[:.)]?",
        r"\((\d{1,4})\)",
        r"(\d{1,3})[.):](?=[ *])",
    )
]
_HEADER = re.compile(r"result|found|search|document|passage|source|retriev|match|\bhits\b", re.I)
_FIGURE = r"(?:relevance[ _])?(?:score|relevance|similarity|distance|rank)\b[ :=]*-?\d[\d.e%-]*"
_SCORE = re.compile(
    rf"[(\[]{_FIGURE}[)\]]:? ?|^{_FIGURE}(?:\n|$| [|-] )| [|-] {_FIGURE}$", re.I | re.M
)
_LABEL = re.compile(r"^(title|url|link|source|date|content|text|snippet): *", re.I | re.MULTILINE)
_RULE = re.compile(r"\n[ \t]*(?:-{3,}|={3,})[ \t]*(?=\n|$)")
_DATA = re.compile(r"""^[ \t]*(?=\[\s*(?:[{\]\["']|\w+\()|\{\s*["'}])""", re.MULTILINE)


def observations(reply: object, queries: int, failed: bool = False) -> list[Observation] | None:
    """One for each query, or None where the reply does not keep their results apart."""
    value = _parsed(reply) if isinstance(reply, str) else reply
    if failed or _is_error(value):
        text = reply if isinstance(reply, str) else json.dumps(reply, default=str)
        return [Observation(message=text, refused=True)] * queries
    if queries == 1:
        return [Observation(tuple(_in_json(value)))]
    for parts in value.values() if isinstance(value, dict) else [value]:
        if isinstance(parts, list) and [type(part) for part in parts] == [list] * queries:
            return [Observation(tuple(_in_json(part))) for part in parts]
    return None


def _is_error(value: object) -> bool:
    if isinstance(value, dict):
        says_so = value.get("error") or value.get("status") in ("error", "failed")
        return bool(says_so) and not any(isinstance(v, list) and v for v in value.values())
    return isinstance(value, str) and bool(_ERROR.match(value.strip()))


def _parsed(text: str) -> object:
    """The JSON or Python that it holds between any header and footer, or else the text."""
    if not (start := _DATA.search(text)) or not _is_header(text[: start.start()]):
        return text
    data = drop_half_characters(text[start.end() :])
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder().raw_decode(data)
        if isinstance(value, dict) and data[end:].lstrip().startswith("{"):
            return list(map(json.loads, filter(str.strip, data.split("\n"))))
        return value
    data = data[: data.rfind("]" if data[0] == "[" else "}") + 1]
    if len(data) <= _PRINTED_CHARACTERS:
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(data, mode="eval").body
            return _printed(tree)
    return text


def _printed(node: ast.expr | None) -> object:
    """Nothing is run. `Document(page_content=...)` is its keywords."""
    match node:
        case ast.List() | ast.Tuple():
            return list(map(_printed, node.elts))
        case ast.Dict():
            return {
                str(_printed(k)): _printed(v) for k, v in zip(node.keys, node.values, strict=True)
            }
        case ast.Call():
            return {keyword.arg: _printed(keyword.value) for keyword in node.keywords}
        case ast.Constant(value=str(text)):
            return text.encode(errors="replace").decode()
    return None


def _in_json(value: object, is_item: bool = False) -> Iterator[Passage]:
    if isinstance(value, str):
        inner = _parsed(value)
        yield from passages_in_text(inner) if isinstance(inner, str) else _in_json(inner)
    elif isinstance(value, list):
        for item in value:
            yield from _in_json(item, is_item=True)
    elif isinstance(value, dict):
        field = next((name for name in _TEXT_FIELDS if isinstance(value.get(name), str)), None)
        if value.get("type") == "text" and field:  # A block of a message, which may hold anything.
            yield from _in_json(value[field])
        elif field == "contents":
            yield _sourced(_with_title_line(value[field]), value)
        elif field:
            yield _sourced(_passage(_stated(value, "title"), value[field]), value)
        else:  # Of its strings only the payload counts, and not a status or the query's echo.
            inner = (v for k, v in value.items() if not isinstance(v, str) or k in _PAYLOADS)
            found = [passage for item in inner for passage in _in_json(item)]
            texts = [text for text in value.values() if is_item and isinstance(text, str)]
            yield from found or (
                [_sourced(_passage(_stated(value, "title"), max(texts, key=_words)), value)]
                if texts
                else []
            )


def _words(text: str) -> tuple[int, int]:
    return len(text.split()), len(text)


def _stated(fields: Mapping[str, object], *names: str) -> str:
    about = fields.get("metadata")
    places = (fields, about) if isinstance(about, dict) else (fields,)
    values = (place.get(name) for name in names for place in places)
    return next((str(value) for value in values if value and isinstance(value, str | int)), "")


def _sourced(passage: Passage, fields: Mapping[str, object]) -> Passage:
    date = _stated(
        fields, "date", "published", "published_date", "publishedDate", "updated", "year"
    )
    return replace(passage, source=_stated(fields, "url", "link", "source"), date=date)


def passages_in_text(text: str) -> list[Passage]:
    text = text.strip().removeprefix("result:").strip()
    if _NOTHING.fullmatch(text):
        return []
    header, *parts = _SEARCH_R1.split(text)
    if parts and _is_header(header):
        return [_from_search_r1(part) for part in parts]
    for rank in _RANKS:
        if blocks := _numbered(text, rank):
            return [_from_block(block, rank is _RANKS[0]) for block in blocks]
    ruled = _RULE.split(text)
    parts = [
        part.strip() for part in (ruled if len(ruled) > 1 else text.split("\n\n")) if part.strip()
    ]
    if len(parts) == 1 and len(text.split()) > _MOST_WORDS:
        return [Passage(UNSPLIT + digest(text), "", text)]
    return [
        _labelled(part) or _with_title_line(part) for part in (_SCORE.sub("", p) for p in parts)
    ]


def _is_header(text: str) -> bool:
    """What stands before a list inside a passage is none: that begins with its title in quotes."""
    text = text.strip()
    return not text or (len(text) < 400 and text[0] != '"' and bool(_HEADER.search(text)))


def _numbered(text: str, rank: re.Pattern[str]) -> list[str]:
    """The blocks whose ranks count up. Any other number is part of a passage."""
    marks: list[re.Match[str]] = []
    for mark in rank.finditer(text):
        if not marks or int(mark[1]) == int(marks[-1][1]) + 1:
            marks.append(mark)
    if not marks or not _is_header(text[: marks[0].start()]):
        return []
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    *blocks, last = (
        _RULE.sub("\n", text[m.end() : end]).strip() for m, end in zip(marks, ends, strict=True)
    )
    # A footer stands after a break that no other block has.
    for gap in ("\n\n", "\n"):
        body, _, footer = last.partition(gap)
        if blocks and len(footer.split()) <= _FOOTER_WORDS and not any(gap in b for b in blocks):
            last = body
    return [*blocks, last]


def _from_block(block: str, may_be_titled: bool) -> Passage:
    block = _SCORE.sub("", block).lstrip(" \n:").rstrip()
    head, _, rest = block.partition(": ")
    if labelled := _labelled(block):
        return labelled
    return (
        _passage(head, rest)
        if may_be_titled and rest and "\n" not in head
        else _with_title_line(block)
    )


def _labelled(block: str) -> Passage | None:
    _, *parts = _LABEL.split(block)
    fields = dict(zip(map(str.lower, parts[::2]), map(str.strip, parts[1::2]), strict=True))
    text = next((fields[name] for name in _TEXT_FIELDS if name in fields), None)
    return _sourced(_passage(fields.get("title", ""), text), fields) if text else None


def _from_search_r1(part: str) -> Passage:
    title = _SEARCH_R1_TITLE.match(part)
    return (
        _passage(title[1] or title[2] or "", part[title.end() :]) if title else _passage("", part)
    )


def _with_title_line(contents: str) -> Passage:
    passage = Passage.from_contents("", contents.strip())
    return _passage(passage.title, passage.text)


def _passage(title: str, text: str) -> Passage:
    return Passage(digest(title, text.strip()), title, text.strip())
