"""Cuts a folder of text and Markdown documents into passages."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from frontmatter.default_handlers import YAMLHandler

from smartsearch._base.files import read_document
from smartsearch._base.text import one_line, written_words
from smartsearch.records import Passage

_SUFFIXES = (".txt", ".md", ".markdown")
_LONGEST_FRONT_MATTER = 20_000
_TITLE = re.compile(r"\s*#+ +([^\n]+)")
_STATED_TITLE = re.compile(r"---\ntitle: ([^\n]{1,300})\n")
_SENTENCE_END = re.compile(r"[.!?]\s|[\u3002\uff01\uff1f]|\n[ \t]*\n")


def find_documents(folder: Path) -> list[str]:
    """Their paths within `folder`, hidden ones aside."""
    paths = (p for p in folder.rglob("*") if p.suffix.lower() in _SUFFIXES and p.is_file())
    names = (path.relative_to(folder).as_posix() for path in paths)
    return sorted(name for name in names if "/." not in f"/{name}")


def cut_document(folder: Path, name: str, words: int) -> Iterator[Passage]:
    """Ids are like `notes/a.md#3`. The title is an opening heading, a stated one or the name."""
    stated, text = _split_front_matter(read_document(folder / name))
    title = stated["title"] if isinstance(stated.get("title"), str) else Path(name).stem
    if heading := _TITLE.match(text):
        title, text = heading[1].strip(), text[heading.end() :]
    for number, passage in enumerate(_pack_sentences(text, words)):
        yield Passage(f"{name}#{number}", title, passage)


def has_rule_below_front_matter(path: Path) -> bool:
    with path.open("rb") as file:
        if b"---" not in file.read(16).replace(b"\0", b""):
            return False
    return read_document(path).count("\n---") > 1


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
    for number, passage in enumerate(_pack_sentences(row.text, words)):
        yield Passage(f"{row.id}#{number}", title, passage)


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
