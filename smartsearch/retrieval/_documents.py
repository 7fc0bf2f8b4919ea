"""Cuts a document into passages. Each has its headings, and tables and code keep their lines."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from frontmatter.default_handlers import YAMLHandler
from msgspec.structs import replace

from smartsearch.base._files import read_document
from smartsearch.base._text import one_line, written_words
from smartsearch.records import Passage
from smartsearch.retrieval import _markup as markup
from smartsearch.retrieval._hidden import shown_markdown, without_data

VERSION = 3  # Of the way of cutting.
PROVENANCE = {
    "source": ("source", "url", "site", "collection"),
    "date": ("date", "updated", "updated_at", "last_modified", "published", "published_at"),
    "author": ("author", "authors"),
}
_ANY_PROVENANCE = {name for names in PROVENANCE.values() for name in names}
_LONGEST_FRONT_MATTER = 20_000
_PROSE = "paragraph_open"
_TITLE = re.compile(r"\s*#+ +([^\n]+)")
_STATED_TITLE = re.compile(r"---\ntitle: ([^\n]{1,300})\n")
_SENTENCE_END = re.compile(r"[.!?]\s|[\u3002\uff01\uff1f]|\n[ \t]*\n")


# A heading's level, or a block's kind, and its text.
_Block = tuple[int | str, str]


class Cut(msgspec.Struct, frozen=True):
    """A document's passages. One that `is_screened` had hidden text or data, which they lack."""

    passages: list[Passage]
    is_screened: bool
    hid_word_text: bool = False


def with_provenance(passage: Passage, row: Mapping[str, Any]) -> Passage:
    """With the source, date and author that a row has, also under its `metadata`."""
    inner = row.get("metadata")
    given = {**inner, **row} if isinstance(inner, dict) else row
    if given.keys().isdisjoint(_ANY_PROVENANCE):
        return passage

    def text(names: Sequence[str]) -> str:
        value = next(filter(None, map(given.get, names)), "")
        joined = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        return joined.encode(errors="replace").decode()  # It may end in half an emoji.

    return replace(passage, **{ours: text(names) for ours, names in PROVENANCE.items()})


def cut_document(folder: Path, name: str, words: int) -> Cut:
    """Ids are like `notes/a.md#3`. The title is a sole top heading, a stated one or the name."""
    path, hid_text = folder / name, False
    if markup.kind(name) in markup.PLAIN:
        title, text = markup.plain_text(path)
    elif markup.kind(name) in markup.MARKDOWN:
        title, text = "", read_document(path)
    else:
        title, text, hid_text = markup.as_markdown(path)
    stated, text = _split_front_matter(text.replace("\xa0", " "))  # Pasted text has them.
    title = stated["title"] if isinstance(stated.get("title"), str) else title
    shown = without_data(text)
    if markup.kind(name) in markup.MARKDOWN:
        shown = shown_markdown(shown)
    passages = list(_passages(name, without_data(title), shown, words))
    # Some of what is removed, such as a link's definition, would have reached no passage anyway.
    is_screened = shown != text and passages != list(_passages(name, title, text, words))
    return Cut(
        [with_provenance(passage, stated) for passage in passages],
        is_screened=is_screened or hid_text,
        hid_word_text=hid_text and markup.kind(name) == ".docx",
    )


def _passages(name: str, title: str, text: str, words: int) -> Iterator[Passage]:
    is_plain = markup.kind(name) in markup.PLAIN
    blocks: list[_Block] = [(_PROSE, text)] if is_plain else list(_blocks(text))
    if is_plain and (heading := _TITLE.match(text)):
        blocks = [(1, heading[1]), (_PROSE, text[heading.end() :])]
    if blocks and isinstance(top := blocks[0][0], int):
        # Word's title and its first headings are of one level.
        rivals = (isinstance(level, int) and level <= top for level, _ in blocks[1:])
        if markup.kind(name) == ".docx" or not any(rivals):
            title = blocks.pop(0)[1]
    passages = (
        "\n".join(filter(None, [" > ".join(headings), part]))
        for headings, section in _sections(blocks)
        for part in list(_pack_blocks(section, words)) or [""] * bool(headings)
    )
    for number, passage in enumerate(passages):
        yield Passage(f"{name}#{number}", one_line(title) or Path(name).stem, passage)


def _blocks(text: str) -> Iterator[_Block]:
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("js-default").disable("inline").parse(text)
    lines = re.split(r"\r\n?|\n", text)
    for token, after in zip(tokens, [*tokens[1:], None], strict=False):
        if token.type == "heading_open" and token.level == 0 and after:
            yield int(token.tag[1]), after.content
        elif token.level == 0 and token.map and token.type != "hr":
            yield token.type, "\n".join(lines[slice(*token.map)]).rstrip()


def _sections(blocks: Sequence[_Block]) -> Iterator[tuple[list[str], list[_Block]]]:
    """Each after the headings above it. A heading with only others under it is no section."""
    above, section = dict[int, str](), list[_Block]()
    for level, text in [*blocks, (0, "")]:
        if isinstance(level, str):
            section.append((level, text))
            continue
        if section or level <= max(above, default=0):
            yield list(filter(None, above.values())), section
        above, section = {n: higher for n, higher in above.items() if n < level} | {level: text}, []


def _pack_blocks(section: Sequence[_Block], most: int) -> Iterator[str]:
    passage, size, was_prose = "", 0, False
    for kind, text in section:
        for part in _cut_block(kind, text, most):
            if passage and size + _count(part) > most:
                yield passage
                passage, size = "", 0
            gap = " " if was_prose and kind == _PROSE else "\n"
            passage, was_prose = passage + gap * bool(passage) + part, kind == _PROSE
            size += _count(part)
    if passage:
        yield passage


def _cut_block(kind: int | str, text: str, most: int) -> Iterator[str]:
    """Prose is cut at sentences, and all else at lines. Each part of a table has its header."""
    if kind == _PROSE:
        yield from _pack_sentences(text, most)
        return
    lines = text.split("\n")
    header = lines[:2] if kind == "table_open" and 2 * _count(lines[0]) < most else []
    room = most - sum(map(_count, header))
    rest = islice(lines, len(header), None)
    short = (
        p for line in rest for p in (_pack_sentences(line, room) if _count(line) > room else [line])
    )
    part, size = list(header), 0
    for line in short:
        if size + _count(line) > room:
            yield "\n".join(part)
            part, size = list(header), 0
        part.append(line)
        size += _count(line)
    yield "\n".join(part)


def _count(text: str) -> int:
    """A table's bars and rules are no words."""
    return sum(bool(word.strip().strip("|:-")) or len(word) > 20 for word in written_words(text))


def _split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Prose between two rules is no front matter."""
    with suppress(ValueError, RecursionError):
        if (handler := YAMLHandler()).detect(text):
            head, body = handler.split(text)
            if len(head) < _LONGEST_FRONT_MATTER and isinstance(
                stated := msgspec.yaml.decode(head), dict
            ):
                return stated, body
    return {}, text


def cut_row(row: Passage, words: int) -> Iterator[Passage]:
    """A row with no title may have one in its front matter, as BrowseComp-Plus's do."""
    stated = _STATED_TITLE.match(row.text)
    title = row.title or (stated[1].strip() if stated else "")
    for number, passage in enumerate(_pack_sentences(without_data(row.text), words)):
        yield replace(row, id=f"{row.id}#{number}", title=title, text=passage, unquoted=False)


def _pack_sentences(text: str, most: int) -> Iterator[str]:
    """A sentence is split only where it is longer than a passage."""
    passage: list[str] = []
    for sentence in _sentences(text, most):
        if len(passage) + len(sentence) > most:
            yield one_line("".join(passage))
            passage = []
        passage += sentence
    if passage:
        yield one_line("".join(passage))


def _sentences(text: str, most: int) -> Iterator[list[str]]:
    sentence: list[str] = []
    for word in written_words(text):
        sentence.append(word)
        if len(sentence) == most or _SENTENCE_END.search(word):
            yield sentence
            sentence = []
    yield sentence
