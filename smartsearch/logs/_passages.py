"""Splits a text of search results into passages. A text that has no clear parts stays whole."""

import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from smartsearch.base import digest
from smartsearch.base._columns import Row
from smartsearch.base._text import UNSPACED
from smartsearch.logs._values import Fields
from smartsearch.records import Passage

UNSPLIT = "unsplit:"  # Begins the id of a text in which no passages could be told apart.
TEXT_FIELDS = (
    *("contents", "text", "snippet", "content", "page_content", "passage", "body", "chunk"),
    *("document.content", "cited_text"),
)
TITLE_FIELDS = ("title", "page")
SOURCE_FIELDS = ("url", "link", "source")
DATE_FIELDS = ("date", "published", "published_date", "updated", "year", "page_age")
MAX_FOOTER_WORDS = 40
_MAX_PASSAGE_WORDS = 400
_NOTHING = re.compile(
    r"\W*(?:no|0) (?:\w+ ){0,4}(?:results?|documents?|match\w*)\b.{0,200}"
    r"|\W*nothing (?:was )?found\W*"
    r"|\W*(?:could not|couldn't) find (?:any|\[).{0,1000}"
    r"|\W*(?:\w+ ){0,3}(?:found|returned) (?:no|0) (?:\w+ )?(?:result|document|match).{0,200}",
    re.IGNORECASE,
)
# Search-R1 writes `Doc 1(Title: ...) text`, and NoMIRACL `[1] Title: text`.
_SEARCH_R1 = re.compile(r"^[ \t]*Doc \d+ ?\(Title: ?", re.MULTILINE)
_SEARCH_R1_TITLE = re.compile(r'(?:"([^\n]{0,300}?)"|([^\n]{0,300}?))\)\s')
_NAMED = r"(?:result|doc|document|passage|source|chunk)"
# The ways to number results: `[1]`, `Result 1`, `(1)` and `1.`
_RANKS = [
    re.compile(rf"^[ \t#*=-]*{rank}[ \t*=-]*", re.MULTILINE | re.IGNORECASE)
    for rank in (
        rf"\[(?:{_NAMED} ?)?(\d{{1,4}})\]:?",
        rf"{_NAMED} ?#?(\d{{1,4}})\b[:.)]?",
        r"\((\d{1,4})\)",
        r"(\d{1,3})[.):](?=[ *])",
    )
]
_HEADER = re.compile(
    r"result|found|search|document|passage|source|retriev|match|\bhits\b|^query\b", re.IGNORECASE
)
_FIGURE = r"(?:relevance[ _])?(?:score|relevance|similarity|distance|rank)\b[ :=]*-?\d[\d.e%-]*"
_SCORE = re.compile(
    rf"[(\[]{_FIGURE}[)\]]:? ?|^{_FIGURE}(?:\n|$| [|-] )| [|-] {_FIGURE}$", re.I | re.M
)
_LABELS = "(title|page|url|link|source|date|content|text|snippet|summary|description|body)"
# A label at the start of a line, and one that may also follow another field on the same line.
_LINE_LABEL = re.compile(rf"^{_LABELS}: *", re.IGNORECASE | re.MULTILINE)
_INLINE_LABEL = re.compile(rf"(?:^\[?|\], \[|\]\n\[|, | \| |\n){_LABELS}: *", re.IGNORECASE)
_ELEMENT = re.compile(rf"</?(?:{_NAMED}|search_result)(?: [^<>]{{0,300}})?>", re.IGNORECASE)
_FIELD_ELEMENT = re.compile(rf"<(?:document_)?{_LABELS}>|</\w{{1,20}}>", re.IGNORECASE)
_RULE = re.compile(r"\n[ \t]*(?:-{3,}|={3,})[ \t]*(?=\n|$)")
_BULLET = re.compile(r"^[-*\u2022] ", re.MULTILINE)
_SENTENCE = re.compile(rf'(?!")(?:(?:\S+ ){{3}}|[{UNSPACED}]{{4}}).*[.!?\u3002] *\n')


def says_nothing_was_found(text: str) -> bool:
    return bool(_NOTHING.fullmatch(text.strip()))


def passages_in_text(text: str) -> list[Passage]:
    """Split a text of results at their numbers, labels or tags, or else at rules or blank lines."""
    text = text.strip().removeprefix("result:").strip()
    if not text or says_nothing_was_found(text):
        return []
    for split in (_search_r1_results, _numbered_results, _labelled_results, _tagged_results):
        passages = split(text)
        if passages:
            return passages
    return _paragraphs(text)


def is_header(text: str) -> bool:
    """Whether the text before a list introduces results.

    A text that begins with a quoted title is a passage, and the list is part of it.
    """
    text = text.strip()
    return not text or (len(text) < 400 and text[0] != '"' and bool(_HEADER.search(text)))


def _search_r1_results(text: str) -> list[Passage]:
    header, *parts = _SEARCH_R1.split(text)
    if not is_header(header):
        return []
    passages = []
    for part in parts:
        match = _SEARCH_R1_TITLE.match(part)
        if match:
            passages.append(_passage(match[1] or match[2] or "", part[match.end() :]))
        else:
            passages.append(_passage("", part))
    return passages


def _numbered_results(text: str) -> list[Passage]:
    for rank in _RANKS:
        blocks = _numbered_blocks(text, rank)
        if blocks:
            return [_from_block(block, may_be_titled=rank is _RANKS[0]) for block in blocks]
    return []


def _numbered_blocks(text: str, rank: re.Pattern[str]) -> list[str]:
    """Return the blocks whose ranks count up. Any other number is part of a passage."""
    marks: list[re.Match[str]] = []
    for mark in rank.finditer(text):
        if not marks or int(mark[1]) == int(marks[-1][1]) + 1:
            marks.append(mark)
    if not marks or not is_header(text[: marks[0].start()]):
        return []
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    parts = [text[mark.end() : end] for mark, end in zip(marks, ends, strict=True)]
    return _without_footer([_RULE.sub("\n", part).strip() for part in parts])


def _without_footer(blocks: Sequence[str]) -> list[str]:
    """Remove a short text that stands after a kind of break that no other block has."""
    *earlier, last = blocks
    for gap in ("\n\n", "\n"):
        body, _, footer = last.partition(gap)
        is_short = len(footer.split()) <= MAX_FOOTER_WORDS
        if earlier and is_short and not any(gap in block for block in earlier):
            last = body
    return [*earlier, last]


def _from_block(block: str, may_be_titled: bool) -> Passage:
    """Read one numbered result. If it `may_be_titled`, `Title: text` gives its title."""
    block = _SCORE.sub("", block).lstrip(" \n:").rstrip()
    labelled = _from_labels(block, _LINE_LABEL)
    if labelled:
        return labelled
    title, _, text = block.partition(": ")
    if may_be_titled and text and "\n" not in title:
        return _passage(title, text)
    return with_title_line(block)


def _labelled_results(text: str) -> list[Passage]:
    """Read results whose fields have labels. Each begins where the first label comes again."""
    first_line = text.partition("\n")[0]
    is_inline = len(_INLINE_LABEL.findall(first_line)) > 2
    label = _INLINE_LABEL if is_inline else _LINE_LABEL
    marks = list(label.finditer(text))
    names = [mark[1].lower() for mark in marks]
    if len(set(names)) < 2 or not is_header(text[: marks[0].start()]):
        return []
    if is_inline and text.startswith("["):
        text = text.removesuffix("]")
    starts = [mark.start() for mark, name in zip(marks, names, strict=True) if name == names[0]]
    parts = (text[start:end] for start, end in pairwise([*starts, len(text)]))
    blocks = _without_footer([_SCORE.sub("", _RULE.sub("\n", part)).strip() for part in parts])
    passages = [_from_labels(block, label) for block in blocks]
    if not any(passages):
        return []
    return [passage or _passage("", block) for passage, block in zip(passages, blocks, strict=True)]


def _from_labels(block: str, label: re.Pattern[str]) -> Passage | None:
    """Read one result whose fields have labels, such as `URL:` and `Content:`."""
    _, *parts = label.split(block)
    fields: dict[str, str] = {}
    for name, value in zip(map(str.lower, parts[::2]), parts[1::2], strict=True):
        fields[name] = f"{fields.get(name, '')}\n{value}".strip()
    text = Fields(fields).get(*TEXT_FIELDS, "summary", "description")
    return described_passage(text, fields) if text else None


def _tagged_results(text: str) -> list[Passage]:
    """Read results that stand in elements such as `<document>`, with any `<title>` inside."""
    header, *parts = _ELEMENT.split(text)
    if len(parts) < 2 or not is_header(header):
        return []
    passages = []
    for part in parts:
        labelled = _FIELD_ELEMENT.sub(lambda tag: f"\n{tag[1]}: " if tag[1] else "", part).strip()
        if labelled:
            passages.append(_from_labels(labelled, _LINE_LABEL) or with_title_line(labelled))
    return passages


def _paragraphs(text: str) -> list[Passage]:
    """Split a text at rules, bullets or blank lines. Without any, it may hold several results."""
    if _RULE.search(text):
        parts = _RULE.split(text)
    elif _BULLET.match(text):
        parts = _BULLET.split(text)
    else:
        parts = text.split("\n\n")
    blocks = [_SCORE.sub("", part.strip()) for part in parts if part.strip()]
    # A first line that is a sentence is no title: each line may be a result.
    if len(blocks) == 1 and (len(text.split()) > _MAX_PASSAGE_WORDS or _SENTENCE.match(text)):
        return [unsplit(text)]
    return [_from_labels(block, _LINE_LABEL) or with_title_line(block) for block in blocks]


def unsplit(text: str) -> Passage:
    """Keep a text whole, as one passage that is marked as such."""
    return Passage(UNSPLIT + digest(text), "", text)


def described_passage(text: str, fields: Row) -> Passage:
    """Make a passage of a text, with the title, source and date that `fields` give."""
    return with_source(_passage(_first_field(fields, TITLE_FIELDS), text), fields)


def with_source(passage: Passage, fields: Row) -> Passage:
    source = _first_field(fields, SOURCE_FIELDS)
    return replace(passage, source=source, date=_first_field(fields, DATE_FIELDS))


def _first_field(fields: Row, names: Sequence[str]) -> str:
    """Return the first of these fields that is filled, here or under `metadata`."""
    metadata = fields.get("metadata")
    places = [Fields(fields), Fields(metadata)] if isinstance(metadata, dict) else [Fields(fields)]
    for name in names:
        for place in places:
            value = place.get(name)
            is_page_number = name == "page" and str(value).isdecimal()
            if value and isinstance(value, str | int) and not is_page_number:
                return str(value)
    return ""


def with_title_line(contents: str) -> Passage:
    passage = Passage.from_contents("", contents.strip())
    return _passage(passage.title, passage.text)


def _passage(title: str, text: str) -> Passage:
    return Passage(digest(title, text.strip()), title, text.strip())
