"""Cuts a document into passages. Each has its headings, and tables and code keep their lines."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from frontmatter.default_handlers import YAMLHandler
from msgspec.structs import replace

from smartsearch.base._files import read_document
from smartsearch.base._text import one_line, written_words
from smartsearch.records import Passage
from smartsearch.retrieval import _markup as markup
from smartsearch.retrieval._anchors import Anchors
from smartsearch.retrieval._hidden import shown_markdown, without_data

VERSION = 3  # The version of the way of cutting. It is part of a folder's corpus key.
PROVENANCE = {
    "source": ("source", "url", "site", "collection"),
    "date": ("date", "updated", "updated_at", "last_modified", "published", "published_at"),
    "author": ("author", "authors"),
}
_ANY_PROVENANCE = {name for names in PROVENANCE.values() for name in names}
_LONGEST_FRONT_MATTER = 20_000
_PROSE = "paragraph_open"
_HEADING = "heading_open"
_TITLE = re.compile(r"\s*#+ +([^\n]+)")
_NAMED = re.compile(r'<a (?:name|id)="([^"]*)"></a>')
_STATED_TITLE = re.compile(r"---\ntitle: ([^\n]{1,300})\n")
_SENTENCE_END = re.compile(r"[.!?]\s|[\u3002\uff01\uff1f]|\n[ \t]*\n")


class _Block(NamedTuple):
    """A heading, paragraph, table or the like, by markdown-it's `kind`. A heading has a level."""

    kind: str
    text: str
    level: int = 0
    anchor: str = ""


class Cut(msgspec.Struct, frozen=True):
    """A document's passages. If it `is_screened`, hidden text or data was left out of them."""

    passages: list[Passage]
    is_screened: bool
    hid_word_text: bool = False


def with_provenance(passage: Passage, row: Mapping[str, Any]) -> Passage:
    """Return the passage with the source, date and author of a row, or of its `metadata`."""
    metadata = row.get("metadata")
    fields = {**metadata, **row} if isinstance(metadata, dict) else row
    if fields.keys().isdisjoint(_ANY_PROVENANCE):
        return passage

    def text(names: Sequence[str]) -> str:
        value = next(filter(None, map(fields.get, names)), "")
        joined = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        return joined.encode(errors="replace").decode()  # It may end in half an emoji.

    return replace(passage, **{field: text(names) for field, names in PROVENANCE.items()})


def cut_document(folder: Path, name: str, words: int) -> Cut:
    """Cut a document into passages of up to `words` words, with ids like `notes/a.md#3`.

    The title is its only top heading, or else the title that it states, or else its file's name.
    """
    path = folder / name
    title = ""
    hid_text = False
    if markup.kind(name) in markup.PLAIN:
        title, text = markup.plain_text(path)
    elif markup.kind(name) in markup.MARKDOWN:
        text = read_document(path)
    else:
        title, text, hid_text = markup.as_markdown(path)
    text = text.replace("\xa0", " ")  # Pasted text often has no-break spaces.
    front_matter, text = _split_front_matter(text)
    if isinstance(front_matter.get("title"), str):
        title = front_matter["title"]
    shown = without_data(text)
    if markup.kind(name) in markup.MARKDOWN:
        shown = shown_markdown(shown)
    passages = list(_passages(name, without_data(title), shown, words))
    # Some of what is removed, such as a link's definition, would have reached no passage anyway.
    is_screened = shown != text and passages != list(_passages(name, title, text, words))
    return Cut(
        [with_provenance(passage, front_matter) for passage in passages],
        is_screened=is_screened or hid_text,
        hid_word_text=hid_text and markup.kind(name) == ".docx",
    )


def _passages(name: str, title: str, text: str, words: int) -> Iterator[Passage]:
    is_plain = markup.kind(name) in markup.PLAIN
    blocks = _plain_blocks(text) if is_plain else list(_markdown_blocks(text))
    if blocks and blocks[0].kind == _HEADING:
        first, *rest = blocks
        has_rival = any(block.kind == _HEADING and block.level <= first.level for block in rest)
        # Word's title and its first headings are of one level.
        if markup.kind(name) == ".docx" or not has_rival:
            title = first.text
            blocks = [first._replace(text=""), *rest]
    title = one_line(title) or Path(name).stem
    for number, (passage, anchor) in enumerate(_passage_texts(blocks, words)):
        yield Passage(f"{name}#{number}", title, passage, anchor=anchor)


def _passage_texts(blocks: Sequence[_Block], words: int) -> Iterator[tuple[str, str]]:
    """Yield each passage's text, whose first line is the headings above it, and its anchor."""
    for headings, anchor, section in _sections(blocks):
        heading_line = " > ".join(headings)
        parts = list(_pack_blocks(section, words))
        if headings and not parts:
            yield heading_line, anchor
        for part in parts:
            yield (f"{heading_line}\n{part}" if headings else part), anchor


def _plain_blocks(text: str) -> list[_Block]:
    if match := _TITLE.match(text):
        return [_Block(_HEADING, match[1], level=1), _Block(_PROSE, text[match.end() :])]
    return [_Block(_PROSE, text)]


def _markdown_blocks(text: str) -> Iterator[_Block]:
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("js-default").disable("inline").parse(text)
    lines = re.split(r"\r\n?|\n", text)
    anchors = Anchors()
    for token, next_token in zip_longest(tokens, tokens[1:]):
        if token.level > 0:  # It is nested in a list, a quote or the like, which is one block.
            continue
        if token.type == _HEADING:
            named = _NAMED.search(next_token.content)
            heading = _NAMED.sub("", next_token.content).strip()
            heading, anchor = anchors.split(heading, named[1] if named else "")
            yield _Block(_HEADING, heading, int(token.tag[1]), anchor)
        elif token.map and token.type != "hr":
            start, end = token.map
            yield _Block(token.type, "\n".join(lines[start:end]).rstrip())


def _sections(blocks: Sequence[_Block]) -> Iterator[tuple[list[str], str, list[_Block]]]:
    """Yield each section's headings and blocks. A heading with only subheadings is no section."""
    headings: dict[int, str] = {}  # Those above the current section, by their level.
    section: list[_Block] = []
    anchor = ""
    end = _Block(_HEADING, "", level=0)
    for block in [*blocks, end]:
        if block.kind != _HEADING:
            section.append(block)
            continue
        is_subheading = block.level > max(headings, default=0)
        if section or not is_subheading:
            yield [text for text in headings.values() if text], anchor, section
        headings = {level: text for level, text in headings.items() if level < block.level}
        headings[block.level] = block.text
        anchor = block.anchor
        section = []


def _pack_blocks(section: Sequence[_Block], max_words: int) -> Iterator[str]:
    """Join a section's blocks, or their parts, into texts of up to `max_words` words."""
    passage = ""
    size = 0
    was_prose = False
    for block in section:
        is_prose = block.kind == _PROSE
        parts = (
            _pack_sentences(block.text, max_words) if is_prose else _pack_lines(block, max_words)
        )
        for part in parts:
            if passage and size + _count_words(part) > max_words:
                yield passage
                passage = ""
                size = 0
            if passage:
                passage += " " if was_prose and is_prose else "\n"
            passage += part
            size += _count_words(part)
            was_prose = is_prose
    if passage:
        yield passage


def _pack_lines(block: _Block, max_words: int) -> Iterator[str]:
    """Cut a table, a list or code between its lines. Each part of a table repeats the header."""
    lines = block.text.split("\n")
    repeats_header = block.kind == "table_open" and _count_words(lines[0]) < max_words / 2
    header = lines[:2] if repeats_header else []
    room = max_words - sum(map(_count_words, header))
    short_lines: list[str] = []
    for line in lines[len(header) :]:
        short_lines += _pack_sentences(line, room) if _count_words(line) > room else [line]
    part = list(header)
    size = 0
    for line in short_lines:
        if size + _count_words(line) > room:
            yield "\n".join(part)
            part = list(header)
            size = 0
        part.append(line)
        size += _count_words(line)
    yield "\n".join(part)


def _count_words(text: str) -> int:
    """Count the words, but not a table's bars and short rules."""
    return sum(bool(word.strip().strip("|:-")) or len(word) > 20 for word in written_words(text))


def _split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Return the fields of any YAML front matter, and the rest of the text."""
    handler = YAMLHandler()
    with suppress(ValueError, RecursionError):
        if handler.detect(text):
            head, body = handler.split(text)
            fields = msgspec.yaml.decode(head) if len(head) < _LONGEST_FRONT_MATTER else None
            if isinstance(fields, dict):  # Otherwise it is only prose between two rules.
                return fields, body
    return {}, text


def cut_row(row: Passage, words: int) -> Iterator[Passage]:
    """Cut a corpus's row into passages of up to `words` words."""
    # A row with no title may have one in its front matter, as BrowseComp-Plus's do.
    stated = _STATED_TITLE.match(row.text)
    title = row.title or (stated[1].strip() if stated else "")
    for number, passage in enumerate(_pack_sentences(without_data(row.text), words)):
        yield replace(row, id=f"{row.id}#{number}", title=title, text=passage, unquoted=False)


def _pack_sentences(text: str, max_words: int) -> Iterator[str]:
    """Join sentences into texts of up to `max_words` words. Only a longer sentence is split."""
    passage: list[str] = []
    for sentence in _sentences(text, max_words):
        if len(passage) + len(sentence) > max_words:
            yield one_line("".join(passage))
            passage = []
        passage += sentence
    if passage:
        yield one_line("".join(passage))


def _sentences(text: str, max_words: int) -> Iterator[list[str]]:
    """Yield each sentence as its words, and a long one in pieces of `max_words` words."""
    sentence: list[str] = []
    for word in written_words(text):
        sentence.append(word)
        if len(sentence) == max_words or _SENTENCE_END.search(word):
            yield sentence
            sentence = []
    yield sentence
