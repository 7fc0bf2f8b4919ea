"""Finds the passages in a search tool's reply: JSON, a printed list, or numbered or plain text."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from smartsearch.base import digest
from smartsearch.base._columns import Row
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
_DATE_FIELDS = ("date", "published", "published_date", "publishedDate", "updated", "year")
_MAX_PASSAGE_WORDS = 400
_MAX_FOOTER_WORDS = 40
_MAX_PYTHON_CHARACTERS = 2**20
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
# The ways to number results: `[1]`, `Result 1`, `(1)` and `1.`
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
# Where JSON, or a list or dict that Python printed, begins.
_DATA = re.compile(r"""^[ \t]*(?=\[\s*(?:[{\]\["']|\w+\()|\{\s*["'}])""", re.MULTILINE)


def observation(reply: object) -> Observation:
    """Return what the reply to a single query shows."""
    found = observations(reply, queries=1)
    assert found is not None
    return found[0]


def observations(reply: object, queries: int, failed: bool = False) -> list[Observation] | None:
    """Return an observation for each query, or None if the reply mixes their results."""
    value = _parsed(reply) if isinstance(reply, str) else reply
    if failed or _is_error(value):
        text = reply if isinstance(reply, str) else json.dumps(reply, default=str)
        return [Observation(message=text, refused=True) for _ in range(queries)]
    if queries == 1:
        return [Observation(tuple(_in_json(value)))]
    candidates = value.values() if isinstance(value, dict) else [value]
    for parts in candidates:
        if not isinstance(parts, list) or len(parts) != queries:
            continue
        if all(type(part) is list for part in parts):
            return [Observation(tuple(_in_json(part))) for part in parts]
    return None


def _is_error(value: object) -> bool:
    if isinstance(value, dict):
        reports_error = value.get("error") or value.get("status") in ("error", "failed")
        has_results = any(isinstance(item, list) and item for item in value.values())
        return bool(reports_error) and not has_results
    return isinstance(value, str) and bool(_ERROR.match(value.strip()))


def _parsed(text: str) -> object:
    """Return the JSON or Python value between any header and footer, or else the text itself."""
    start = _DATA.search(text)
    if not start or not _is_header(text[: start.start()]):
        return text
    data = drop_half_characters(text[start.end() :])
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder().raw_decode(data)
        if isinstance(value, dict) and data[end:].lstrip().startswith("{"):
            return [json.loads(line) for line in data.split("\n") if line.strip()]
        return value
    closing_bracket = "]" if data[0] == "[" else "}"
    data = data[: data.rfind(closing_bracket) + 1]
    if len(data) <= _MAX_PYTHON_CHARACTERS:
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(data, mode="eval").body
            return _python_value(tree)
    return text


def _python_value(node: ast.expr | None) -> object:
    """Read printed Python without running it. `Document(page_content=...)` becomes a dict."""
    match node:
        case ast.List() | ast.Tuple():
            return list(map(_python_value, node.elts))
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {str(_python_value(key)): _python_value(value) for key, value in pairs}
        case ast.Call():
            return {keyword.arg: _python_value(keyword.value) for keyword in node.keywords}
        case ast.Constant(value=str(text)):
            return text.encode(errors="replace").decode()
    return None


def _in_json(value: object, is_list_item: bool = False) -> Iterator[Passage]:
    """Yield the passages in a decoded reply, however deeply they lie."""
    if isinstance(value, str):
        inner = _parsed(value)
        yield from passages_in_text(inner) if isinstance(inner, str) else _in_json(inner)
    elif isinstance(value, list):
        for item in value:
            yield from _in_json(item, is_list_item=True)
    elif isinstance(value, dict):
        yield from _in_object(value, is_list_item)


def _in_object(fields: Row, is_list_item: bool) -> list[Passage]:
    """Return the passage that an object is, or else the passages that it holds."""
    text_field = next((name for name in _TEXT_FIELDS if isinstance(fields.get(name), str)), None)
    if text_field and fields.get("type") == "text":  # A message's block may hold anything.
        return list(_in_json(fields[text_field]))
    if text_field == "contents":
        return [_with_source(_with_title_line(fields[text_field]), fields)]
    if text_field:
        return [_described_passage(fields[text_field], fields)]
    found: list[Passage] = []
    for name, value in fields.items():
        # Any other string is a status, or an echo of the query.
        if name in _PAYLOADS or not isinstance(value, str):
            found += _in_json(value)
    texts = [value for value in fields.values() if isinstance(value, str)]
    if is_list_item and texts and not found:  # The result's text has a name that we do not know.
        longest = max(texts, key=lambda text: (len(text.split()), len(text)))
        return [_described_passage(longest, fields)]
    return found


def _first_field(fields: Row, names: Sequence[str]) -> str:
    """Return the first of these fields that is filled, here or under `metadata`."""
    metadata = fields.get("metadata")
    places = (fields, metadata) if isinstance(metadata, dict) else (fields,)
    values = (place.get(name) for name in names for place in places)
    return next((str(value) for value in values if value and isinstance(value, str | int)), "")


def _with_source(passage: Passage, fields: Row) -> Passage:
    source = _first_field(fields, ("url", "link", "source"))
    return replace(passage, source=source, date=_first_field(fields, _DATE_FIELDS))


def _described_passage(text: str, fields: Row) -> Passage:
    """Make a passage of a text, with the title, source and date that `fields` give."""
    return _with_source(_passage(_first_field(fields, ["title"]), text), fields)


def passages_in_text(text: str) -> list[Passage]:
    """Split a text of results at their numbers, or else at rules or blank lines."""
    text = text.strip().removeprefix("result:").strip()
    if _NOTHING.fullmatch(text):
        return []
    header, *parts = _SEARCH_R1.split(text)
    if parts and _is_header(header):
        return [_from_search_r1(part) for part in parts]
    for rank in _RANKS:
        blocks = _numbered_blocks(text, rank)
        if blocks:
            return [_from_block(block, may_be_titled=rank is _RANKS[0]) for block in blocks]
    parts = _RULE.split(text) if _RULE.search(text) else text.split("\n\n")
    blocks = [_SCORE.sub("", part.strip()) for part in parts if part.strip()]
    if len(blocks) == 1 and len(text.split()) > _MAX_PASSAGE_WORDS:
        return [Passage(UNSPLIT + digest(text), "", text)]
    return [_from_labels(block) or _with_title_line(block) for block in blocks]


def _is_header(text: str) -> bool:
    """Whether the text before a list introduces results.

    A text that begins with a quoted title is a passage, and the list is part of it.
    """
    text = text.strip()
    return not text or (len(text) < 400 and text[0] != '"' and bool(_HEADER.search(text)))


def _numbered_blocks(text: str, rank: re.Pattern[str]) -> list[str]:
    """Return the blocks whose ranks count up. Any other number is part of a passage."""
    marks: list[re.Match[str]] = []
    for mark in rank.finditer(text):
        if not marks or int(mark[1]) == int(marks[-1][1]) + 1:
            marks.append(mark)
    if not marks or not _is_header(text[: marks[0].start()]):
        return []
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    parts = [text[mark.end() : end] for mark, end in zip(marks, ends, strict=True)]
    *blocks, last = [_RULE.sub("\n", part).strip() for part in parts]
    # A footer stands after a break that no other block has.
    for gap in ("\n\n", "\n"):
        body, _, footer = last.partition(gap)
        is_short = len(footer.split()) <= _MAX_FOOTER_WORDS
        if blocks and is_short and not any(gap in block for block in blocks):
            last = body
    return [*blocks, last]


def _from_block(block: str, may_be_titled: bool) -> Passage:
    """Read one numbered result. If it `may_be_titled`, `Title: text` gives its title."""
    block = _SCORE.sub("", block).lstrip(" \n:").rstrip()
    labelled = _from_labels(block)
    if labelled:
        return labelled
    title, _, text = block.partition(": ")
    if may_be_titled and text and "\n" not in title:
        return _passage(title, text)
    return _with_title_line(block)


def _from_labels(block: str) -> Passage | None:
    """Read a result whose lines begin with labels, such as `URL:` and `Content:`."""
    _, *parts = _LABEL.split(block)
    fields = dict(zip(map(str.lower, parts[::2]), map(str.strip, parts[1::2]), strict=True))
    text = next((fields[name] for name in _TEXT_FIELDS if name in fields), None)
    return _described_passage(text, fields) if text else None


def _from_search_r1(part: str) -> Passage:
    if match := _SEARCH_R1_TITLE.match(part):
        return _passage(match[1] or match[2] or "", part[match.end() :])
    return _passage("", part)


def _with_title_line(contents: str) -> Passage:
    passage = Passage.from_contents("", contents.strip())
    return _passage(passage.title, passage.text)


def _passage(title: str, text: str) -> Passage:
    return Passage(digest(title, text.strip()), title, text.strip())
