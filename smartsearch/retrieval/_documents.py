"""Cuts a document into passages. Each has its headings, and tables and code keep their lines."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from smartsearch.base._files import reading
from smartsearch.base._text import one_line, written_words
from smartsearch.records import Passage
from smartsearch.retrieval import _markup as markup
from smartsearch.retrieval._blocks import Block, read_blocks
from smartsearch.retrieval._hidden import without_data

# Raise it whenever the same files give other passages. Indexes are then brought up to date.
READING_VERSION = 5
PROVENANCE = {
    "source": ("source", "url", "site", "collection"),
    "date": ("date", "updated", "updated_at", "last_modified", "published", "published_at"),
    "author": ("author", "authors"),
}
_ANY_PROVENANCE = {name for names in PROVENANCE.values() for name in names}
_DEEPEST_INDENT = 40
_STATED_TITLE = re.compile(r"---\ntitle: ([^\n]{1,300})\n")
_SENTENCE_END = re.compile(r"[.!?]\s|[\u3002\uff01\uff1f]|\n[ \t]*\n")


class Cut(msgspec.Struct, frozen=True):
    """A document's passages. If it `is_screened`, hidden text or data was left out of them."""

    passages: list[Passage]
    is_screened: bool = False
    had_struck_text: bool = False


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

    provenance = {field: text(names) for field, names in PROVENANCE.items()}
    url = text(["url"])
    return replace(passage, **provenance, url="" if url == provenance["source"] else url)


def cut_document(folder: Path, name: str, words: int) -> Cut:
    """Cut a document into passages of up to `words` words, with ids like `notes/a.md#3`.

    The title is its only top heading, or else the title that it states, or else its file's name.
    """
    page, front_matter = markup.read_page(folder / name)
    with reading(folder / name):
        blocks = list(read_blocks(page.root))
    title = page.title
    if blocks and blocks[0].level:
        first, *rest = blocks
        has_rival = any(0 < block.level <= first.level for block in rest)
        # Word's title and its first headings are of one level.
        if markup.kind(name) == ".docx" or not has_rival:
            title = first.lines[0] or title
            blocks = [first._replace(lines=[""]), *rest]  # Its anchor is still needed.
    title = without_data(title) or Path(name).stem
    # Data that the page had spread over several elements is only now in one piece.
    passages = [
        Passage(f"{name}#{number}", title, without_data(text), anchor=anchor)
        for number, (text, anchor) in enumerate(_passage_texts(blocks, words))
    ]
    return Cut(
        [with_provenance(passage, front_matter) for passage in passages],
        is_screened=page.hid_text,
        had_struck_text=page.had_struck_text,
    )


def _passage_texts(blocks: Sequence[Block], words: int) -> Iterator[tuple[str, str]]:
    """Yield each passage's text, whose first line is the headings above it, and its anchor."""
    for headings, section in _sections(blocks):
        heading_line = " > ".join(filter(None, (heading.lines[0] for heading in headings)))
        anchor = headings[-1].anchor if headings else ""
        parts = list(_pack_blocks(section, words))
        if heading_line and not parts:
            yield heading_line, anchor
        for part in parts:
            yield (f"{heading_line}\n{part}" if heading_line else part), anchor


def _sections(blocks: Sequence[Block]) -> Iterator[tuple[list[Block], list[Block]]]:
    """Yield each section's headings and blocks. A heading with only subheadings is no section."""
    headings: list[Block] = []
    section: list[Block] = []
    for block in blocks:
        if not block.level:
            section.append(block)
            continue
        above = [heading for heading in headings if heading.level < block.level]
        if section or above != headings:
            yield headings, section
        headings = [*above, block]
        section = []
    yield headings, section


def _pack_blocks(section: Sequence[Block], max_words: int) -> Iterator[str]:
    """Join a section's blocks, or their parts, into texts of up to `max_words` words."""
    parts = (part for unit in _units(section) for part in _cut_unit(unit, max_words))
    return ("\n".join(passage) for passage in _pack(parts, max_words))


def _units(section: Sequence[Block]) -> list[list[Block]]:
    """Group the blocks of each list and each definition, which stay in one passage if they fit."""
    units: list[list[Block]] = []
    for block in section:
        shares_term = bool(units) and units[-1][-1].term == block.term
        if shares_term and (block.term or block.continues_list):
            units[-1].append(block)
        else:
            units.append([block])
    return units


def _cut_unit(unit: Sequence[Block], max_words: int) -> Iterator[str]:
    """Cut a unit into parts. Each part of a definition begins with the term that it defines."""
    term = unit[0].term
    if _count_words(term) >= max_words / 2:  # It would leave the definition too little room.
        term = ""
    room = max_words - _count_words(term)
    texts = [text for block in unit for text in _cut_block(block, room)]
    if texts and term.endswith(texts[0]):
        del texts[0]  # This is the term itself.
    if term and not texts:
        yield term
    for part in _pack(texts, room):
        yield "\n".join([term, *part] if term else part)


def _cut_block(block: Block, max_words: int) -> Iterator[str]:
    """Cut a block between its lines. Each part repeats a table's header, or the fences of code."""
    opening = block.opening
    lines = block.lines
    if not block.closing and sum(map(_count_words, opening)) >= max_words / 2:
        lines = [*opening, *lines]  # This header would leave the rows too little room.
        opening = []
    room = max(1, max_words - sum(map(_count_words, opening)))
    short_lines = (piece for line in lines for piece in _cut_line(line, room))
    for part in _pack(short_lines, room):
        if any(map(str.strip, part)):
            yield "\n".join([*opening, *part, *block.closing])


def _cut_line(line: str, max_words: int) -> list[str]:
    """Cut a long line between its sentences. Each piece keeps the line's indent."""
    if _count_words(line) <= max_words:
        return [line]
    indent = line.removesuffix(line.lstrip())[:_DEEPEST_INDENT]
    return [indent + piece for piece in _pack_sentences(line, max_words)]


def _pack(texts: Iterable[str], max_words: int) -> Iterator[list[str]]:
    """Group texts in their order, with up to `max_words` words in a group."""
    group: list[str] = []
    size = 0
    for text in texts:
        words = _count_words(text)
        if group and size + words > max_words:
            # What ends in a colon goes with the text that it announces.
            announces = group[-1].endswith(":") and _count_words(group[-1]) + words <= max_words
            carried = [group.pop()] if announces else []
            yield group
            group = carried
            size = sum(map(_count_words, carried))
        group.append(text)
        size += words
    if group:
        yield group


def _count_words(text: str) -> int:
    """Count the words, but not a table's bars, short rules or fences."""
    words = text.split() if text.isascii() else written_words(text)
    return sum(bool(word.strip().strip("|:-`")) or len(word) > 20 for word in words)


def cut_row(row: Passage, words: int) -> Iterator[Passage]:
    """Cut a corpus's row into passages of up to `words` words."""
    # A row with no title may have one in its front matter, as BrowseComp-Plus's do.
    stated = _STATED_TITLE.match(row.text)
    title = row.title or (stated[1].strip() if stated else "")
    for number, passage in enumerate(_pack_sentences(without_data(row.text), words)):
        text = one_line(passage)
        yield replace(row, id=f"{row.id}#{number}", title=title, text=text, unquoted=False)


def _pack_sentences(text: str, max_words: int) -> Iterator[str]:
    """Join sentences into texts of up to `max_words` words. Only a longer sentence is split."""
    passage: list[str] = []
    for sentence in _sentences(text, max_words):
        if len(passage) + len(sentence) > max_words:
            yield "".join(passage).rstrip()
            passage = []
        passage += sentence
    if passage:
        yield "".join(passage).rstrip()


def _sentences(text: str, max_words: int) -> Iterator[list[str]]:
    """Yield each sentence as its words, and a long one in pieces of `max_words` words."""
    sentence: list[str] = []
    for word in written_words(text):
        sentence.append(word)
        if len(sentence) == max_words or _SENTENCE_END.search(word):
            yield sentence
            sentence = []
    yield sentence
