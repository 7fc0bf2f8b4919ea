"""Lists an answer's sources at the end of its message, and takes that list out of a history."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urldefrag

from smartsearch.base._text import abridged
from smartsearch.records import Passage
from smartsearch.retrieval._markup import is_document
from smartsearch.serving._markdown import as_link, as_text, harmless
from smartsearch.serving._sources import Source

_HEADING = "**Sources**"
# Each line of the list ends with an address or a document's name, in brackets.
_LIST = re.compile(
    rf"^{re.escape(_HEADING)}(?:\s*^[0-9]+\. .*\)[ \t\r]*$)+",
    re.MULTILINE,
)
_LABEL_CHARACTERS = 150


@dataclass(frozen=True)
class Citation:
    """A link in a message, which spans the characters from `start_index` up to `end_index`."""

    title: str
    url: str
    start_index: int
    end_index: int


def with_citations(answer: str, sources: Sequence[Source]) -> tuple[str, list[Citation]]:
    """Return the message that gives an answer and lists its sources, and the links in that list.

    There is no list if no source has a link or a file, at which a reader could look it up.
    """
    message = harmless(answer)
    citations: list[Citation] = []
    if not any(source.url or is_document(_document(source)) for source in sources):
        return message, citations
    message += f"\n\n{_HEADING}\n"
    for number, source in enumerate(_first_of_each_page(sources), start=1):
        title = abridged(source.title.strip() or _document(source), _LABEL_CHARACTERS)
        message += f"\n{number}. "
        if source.url:
            start = len(message)
            message += as_link(title, source.url)
            citations.append(Citation(title, source.url, start, len(message)))
        else:
            message += as_text(f"{title} ({abridged(_document(source), _LABEL_CHARACTERS)})")
    return message, citations


def without_citations(message: str) -> str:
    """Return a message of the agent's without its list of sources, which the model never wrote."""
    return _LIST.sub("", message).strip()


def _first_of_each_page(sources: Sequence[Source]) -> list[Source]:
    pages: dict[tuple[str, str], Source] = {}
    for source in sources:
        page = urldefrag(source.url).url if source.url else _document(source)
        pages.setdefault((page, source.title), source)
    return list(pages.values())


def _document(source: Source) -> str:
    return Passage(source.id, source.title, source.text).document
