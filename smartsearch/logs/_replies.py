"""Reads a search tool's reply: as passages, as no results, as an error, or as hidden."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from smartsearch.base._columns import Row
from smartsearch.base._text import normalize_words
from smartsearch.logs import _passages as passages
from smartsearch.logs._account import Gap
from smartsearch.logs._failures import is_error, is_marked_failed
from smartsearch.logs._values import Fields, bare_name, leading_values, python_literal, texts_in
from smartsearch.records import Observation, Passage

PARTIAL = ":partial"  # Ends the ids of a search's passages where the log lacks some of their text.
_STRETCH_WORDS = 5  # Fewer words that are in no passage are a rank, a score, a label or a status.
_PAYLOADS = ("result", "results", "output", "context", "documents", "docs", "data", "response")
_HOLDS_RESULTS = re.compile(
    r".*(?:result|doc|document|hit|match|item|organic|passage|chunk|source|content|snippet)e?s?"
)
_TEXT_NAMES = set(map(bare_name, (*passages.TEXT_FIELDS, "description", "summary", "excerpt")))
_ENVELOPES = ("tool", "text", "json", "content", "constructor", "tool_result", "input_text")
# The fields that describe a result or echo the request, and are never its text.
_NOT_TEXT = re.compile(
    r"(?:id|title|name|url|link|source|href|uri|path|date|type|query|queries|author|pageage)s?$"
    r"|^encrypted|^searchparameters"
)
# Where JSON, or a list or dict that Python printed, begins: on a new line, or after a colon.
_DATA = re.compile(r"""(?:^[ \t]*|: )(?=\[\s*(?:[{\]\["']|\w+\()|\{\s*["'}])""", re.MULTILINE)
# LangChain prints a tool's message in this way.
_PRINTED_MESSAGE = re.compile(r"""content=("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+') \w+=""")
# What tracers put in the place of a text, such as `[REDACTED]`. One of them spells it "readacted".
_MASK = re.compile(
    r"[\[<_]{1,2}(?:[a-z]+ ){0,2}(?:rea?dacted|masked|omitted|hidden|scrubbed|filtered|truncated)"
    r"(?:[\]>_]+|(?: [^\]>\n]{0,80})?[\]>])|(?:rea?dacted|null|none|undefined|\[object Object\])"
    r"|[*.\u2026]{3,}",
    re.IGNORECASE,
)
_ADDRESS_OR_CIPHERTEXT = re.compile(r"\w+://\S+|[A-Za-z0-9+/=_-]{60,}")
_CUT_MARK = re.compile(r"[\[<(][^\n\[<(]{0,40}\btruncated\b[^\n\]>)]{0,40}[\]>)]\W*$", re.I)
_MARKUP = re.compile(r"</?\w[^<>]{0,300}>")
_ID = re.compile(r"[!-/:-~]*+\d[!-~]*+")
_ECHO_CHARACTERS = 60
_ECHO_WORDS = re.compile("query|search|result", re.IGNORECASE)
_FIRST_AFTER_RULE = re.compile(r"\n(?:-{3,}|={3,})\s+(?=\W{0,4}(?:doc\w* ?)?1\b)", re.IGNORECASE)


class Reply(NamedTuple):
    """What one query found. Its `observation` is None if the log does not show that."""

    observation: Observation | None
    gaps: list[Gap]


def read_reply(reply: object, failed: bool = False, is_as_seen: bool = False) -> Reply:
    """Read the reply to one query.

    A reply that `is_as_seen` is known to be what the agent saw. If it is blank, nothing was found,
    and if it is cut off, the log has lost nothing.
    """
    results = _Results()
    results.add(reply)
    if failed or results.failed:
        text = reply if isinstance(reply, str) else json.dumps(reply, default=str)
        return Reply(Observation(message=text, refused=True), [])

    found = results.passages
    stretches = _left_out(results.texts, found)
    if not found:
        if stretches and not results.hidden and not results.says_empty:
            return Reply(Observation((passages.unsplit("\n".join(stretches)),)), [])
        is_blank = is_as_seen and not any(text.strip() for text in results.texts)
        is_empty = results.says_empty or results.has_empty_list or is_blank
        if results.hidden or results.is_cut or not is_empty:
            return Reply(None, [Gap("hidden", "")])
        return Reply(Observation(), [])

    gaps = [Gap("text", stretch) for stretch in stretches]
    if results.hidden or (results.is_cut and not is_as_seen):
        found = [replace(passage, id=passage.id + PARTIAL) for passage in found]
        gaps.append(Gap("partial", ""))
    return Reply(Observation(tuple(found)), gaps)


def _left_out(texts: Sequence[str], found: Sequence[Passage]) -> list[str]:
    """Return the lines that are in no passage.

    They are found by their words, so this holds however the texts were split.
    """
    kept = " ".join(f"{p.title} {p.text} {p.source} {p.date}" for p in found)
    kept_as_written = set(kept.split())
    # Most lines are an id, or are in a passage as written. This spares them the slower test.
    lines = [
        line.strip()
        for text in texts
        for line in text.split("\n")
        if not _ID.fullmatch(line) and not kept_as_written.issuperset(line.split())
    ]
    words = set(normalize_words(kept).split()) if lines else set()
    stretches = []
    for line in lines:
        missing = set(normalize_words(_MARKUP.sub(" ", line)).split()) - words
        if len(missing) >= _STRETCH_WORDS and not _is_opaque(line):
            stretches.append(line)
    return stretches


@dataclass
class _Results:
    """What was found on a walk through one reply. `texts` are all that could be a result's text."""

    passages: list[Passage] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    hidden: int = 0  # The results that have no text.
    failed: bool = False
    says_empty: bool = False
    has_empty_list: bool = False
    is_cut: bool = False

    def add(self, value: object, is_listed: bool = False) -> None:
        """Add the passages in a value, however deeply they lie."""
        if isinstance(value, str):
            self._add_text(value, is_listed)
        elif isinstance(value, list):
            self.has_empty_list |= not value
            for item in value:
                self.add(item, is_listed=True)
        elif isinstance(value, dict):
            self._add_object(value, is_listed)

    def _add_text(self, text: str, is_listed: bool) -> None:
        text = text.strip()
        inner = _inner_text(text)
        if inner is not None:
            self.add(inner)
        elif _is_opaque(text) or (is_listed and _ID.fullmatch(text)):
            self.hidden += 1
        elif not is_listed and not _DATA.match(text) and is_error(text):
            self.failed = True
        elif not self._add_data(text, is_listed):
            self.texts.append(text)
            self.says_empty |= passages.says_nothing_was_found(text.removeprefix("result:"))
            self.is_cut |= bool(_CUT_MARK.search(text[-100:]))
            for passage in passages.passages_in_text(text):
                self._add_passage(passage)

    def _add_data(self, text: str, is_listed: bool) -> bool:
        """Add any JSON or printed Python after a header, and return whether there was some."""
        start = _DATA.search(text)
        if not start:
            return False
        header = text[: start.start()]
        if not passages.is_header(header) or passages.says_nothing_was_found(text):
            return False
        is_on_own_line = not start[0].strip()
        if not is_on_own_line and "\n" in header:
            return False
        values, rest, is_cut = leading_values(text[start.end() :])
        if not values:
            return False
        if rest.strip() and any(values) and not _holds_results(values):
            return False  # This is a passage that quotes some data.
        for value in values:
            self.add(value, is_listed or len(values) > 1)
        self.is_cut |= is_cut
        self.texts += [header, rest]
        # The rest is a footer, or else results that are too damaged to be decoded.
        is_damaged = is_cut or "{" in rest
        if len(rest.split()) > (_STRETCH_WORDS if is_damaged else passages.MAX_FOOTER_WORDS):
            self.passages.append(passages.unsplit(rest.strip()))
        return True

    def _add_object(self, item: Row, is_listed: bool) -> None:
        """Add the passage that an object is, or else the passages that it holds."""
        fields = Fields(item)
        text = _text_of(fields)
        if _is_envelope(item, fields, is_listed):
            self.failed |= is_marked_failed(fields)
            self.add(fields.get("content", "text", "value", "json", "data", "kwargs"))
        elif text is None and is_error(item) and not self.passages:
            self.failed = True
        elif text is not None and (is_listed or not _lists_results(item)):
            self.hidden += fields.has("cited_text")  # That is only a sentence or two of the page.
            self._add_result(text, item)
        else:
            self._add_fields(item, is_listed)

    def _add_fields(self, item: Row, is_listed: bool) -> None:
        """Add what an object holds, where none of its fields has a name for a result's text."""
        before = (len(self.passages), self.hidden)
        texts = []
        for name, value in item.items():
            name = bare_name(str(name))
            if isinstance(value, str) and name not in _PAYLOADS:
                self.says_empty |= passages.says_nothing_was_found(value)
                if not _NOT_TEXT.search(name):
                    texts.append(value)
            elif name in _PAYLOADS or _HOLDS_RESULTS.fullmatch(name) or _has_text(value):
                self.add(value)
            else:  # Such as related queries, or the addresses of images.
                self.texts += _prose_in(value, name)
        self.texts += texts
        is_query_with_results = any(isinstance(v, list) for v in item.values()) and "query" in item
        if is_listed and before == (len(self.passages), self.hidden) and not is_query_with_results:
            # The result's text has a name that we do not know, or else it has none.
            longest = max(texts, key=lambda text: (len(text.split()), len(text)), default="")
            self._add_result("" if _ID.fullmatch(longest) else longest, item)

    def _add_result(self, text: str, item: Row) -> None:
        self.texts += _prose_in(item)
        # FlashRAG's form has the title on its first line, as has a text that is a result's all.
        if text == item.get("contents") or len(item) == 1:
            self._add_passage(passages.with_source(passages.with_title_line(text), item))
        else:
            self._add_passage(passages.described_passage(text, item))

    def _add_passage(self, passage: Passage) -> None:
        if not passage.text or _is_opaque(passage.text):
            self.hidden += 1
        else:
            self.passages.append(passage)


def _holds_results(values: Sequence[object]) -> bool:
    results = _Results()
    for value in values:
        results.add(value)
    return bool(results.passages or results.hidden or results.failed or results.has_empty_list)


def is_masked(text: str) -> bool:
    """Whether a text is only a mark that a tracer put in the place of the real one."""
    return bool(_MASK.fullmatch(text.strip()))


def _is_opaque(text: str) -> bool:
    return is_masked(text) or bool(_ADDRESS_OR_CIPHERTEXT.fullmatch(text))


def _inner_text(text: str) -> str | None:
    """Return the text inside a JSON string, or inside a message that LangChain printed."""
    printed = _PRINTED_MESSAGE.match(text)
    inner = None
    if printed:
        inner = python_literal(printed[1])
    elif text.startswith('"') and text.endswith('"') and "\n" not in text:
        try:
            inner = json.loads(text).encode(errors="replace").decode()
        except ValueError:
            return None
    return inner if isinstance(inner, str) else None


def _is_envelope(item: Row, fields: Fields, is_listed: bool) -> bool:
    """Whether an object is a message or a block around a reply, and is no result itself."""
    if fields.has(*passages.TITLE_FIELDS, *passages.SOURCE_FIELDS):
        return False
    if not fields.has("content", "text", "value", "json", "data", "kwargs"):
        return False
    kind = str(fields.get("type")).replace("-", "_")
    is_message = fields.has("tool_call_id", "is_error") or fields.get("role") == "tool"
    is_bare = len(item) == 1 and (not is_listed or fields.has("json"))
    return kind in _ENVELOPES or kind.startswith("error") or is_message or is_bare


def _text_of(fields: Fields) -> str | None:
    """Return a result's text, if it has a field for that. It may be blank."""
    texts = []
    for name in passages.TEXT_FIELDS:
        value = fields.get(name)
        if isinstance(value, list) and fields.has(*passages.TITLE_FIELDS):  # A list of blocks.
            value = "\n".join(text for key, text in texts_in(value) if key in ("", "text"))
        if isinstance(value, str):
            texts.append(value)
    return next(filter(str.strip, texts), texts[0] if texts else None)


def _lists_results(item: Row) -> bool:
    """Whether an object has a list of results, so that any text beside it is only a remark."""
    return any(
        isinstance(value, list) and _has_text(value)
        for name, value in item.items()
        if name not in passages.TEXT_FIELDS
    )


def _has_text(value: object) -> bool:
    """Whether a value has, at any depth, a field with a name for a result's text."""
    return any(bare_name(name) in _TEXT_NAMES for name, _ in texts_in(value))


def _prose_in(value: object, name: str = "") -> list[str]:
    return [text for key, text in texts_in(value, name) if not _NOT_TEXT.search(bare_name(key))]


def split_by_query(reply: object, queries: Sequence[str]) -> list[Any] | None:
    """Return each query's part of the reply to several, or None if their results are mixed."""
    if isinstance(reply, str):
        start = _DATA.match(reply.strip())
        values = leading_values(reply.strip()).values if start else []
        if len(values) == 1:
            return split_by_query(values[0], queries)
        return _split_text(reply, queries)
    if isinstance(reply, dict):
        if all(query in reply for query in queries):
            return [reply[query] for query in queries]
        splits = (split_by_query(value, queries) for value in reply.values())
        return next((parts for parts in splits if parts is not None), None)
    if not isinstance(reply, list):
        return None
    if len(reply) == 1:  # Such as one block of text.
        return split_by_query(reply[0], queries)
    echoed = [part.get("query") if isinstance(part, dict) else None for part in reply]
    are_lists = len(reply) == len(queries) and all(isinstance(part, list) for part in reply)
    return reply if are_lists or echoed == list(queries) else None


def _split_text(text: str, queries: Sequence[str]) -> list[str] | None:
    """Split a text at the lines that echo the queries, or where a rule comes before a rank of 1."""
    lines = text.split("\n")
    starts: list[int] = []
    for number, line in enumerate(lines):
        if len(starts) < len(queries) and _echoes(line, queries[len(starts)]):
            starts.append(number)
    if len(starts) == len(queries):
        # The echo is no result. Whatever stands before the first is kept with that part.
        parts = [lines[start + 1 : end] for start, end in pairwise([*starts, len(lines)])]
        parts[0] = lines[: starts[0]] + parts[0]
        return ["\n".join(part).strip().rstrip("=-") for part in parts]
    pieces = _FIRST_AFTER_RULE.split(text)
    return pieces if len(pieces) == len(queries) else None


def _echoes(line: str, query: str) -> bool:
    """Whether a line only says that this query's results follow."""
    if query not in line or len(line) > len(query) + _ECHO_CHARACTERS:
        return False
    around, count = re.subn(rf"(?<!\w){re.escape(query)}(?!\w)", " ", line, count=1)
    return bool(count and _ECHO_WORDS.search(around))
