"""Reads linked pages from a file: rows with lists of links, or the output of wikiextractor."""

import html
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct, convert
from msgspec.structs import replace

from smartsearch.base._columns import Columns, Row
from smartsearch.base._files import checked_lines, reading, text_files
from smartsearch.base._rows import read_rows
from smartsearch.records import Passage
from smartsearch.retrieval._corpus import PASSAGE_COLUMNS

_ANCHOR = re.compile(r'<a href="([^"<>]*)">([^<>]*)</a>')
_REDIRECT = re.compile(r"\s*#redirect\W*\[\[([^\]|#]+)", re.IGNORECASE)
_DOC = re.compile(r'<doc id="[^"]*" url="[^"]*" title="(.*)">$')


class Page(Struct, frozen=True):
    """A page of text, with its links to other pages and the facts that it states.

    Links, redirects and the values of `facts` name a page by its title, address or alias.
    `facts` are pairs of a relation and a value. `kind` is what the page is about, such as "film".
    """

    title: str
    text: str = ""
    links: tuple[str, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()
    aliases: tuple[str, ...] = ()
    kind: str = ""
    address: str = ""
    redirect: str | None = None


def read_page_file(path: Path, columns: Columns = PASSAGE_COLUMNS) -> Iterator[Page]:
    """Yield a file's pages. Neighbouring rows with one title are joined, as in a cut corpus."""
    for _, group in groupby(_pages(path, columns), lambda page: page.title):
        parts = list(group)
        yield replace(
            parts[0],
            text="\n\n".join(part.text for part in parts),
            links=tuple(link for part in parts for link in part.links),
            facts=tuple(fact for part in parts for fact in part.facts),
        )


def _pages(path: Path, columns: Columns) -> Iterator[Page]:
    with reading(path), path.open("rb") as file:
        is_xml = file.read(8) == b"<doc id="
    rows = _extracted_rows(path) if is_xml else read_rows(path, columns)
    for where, row in rows:
        with reading(where):
            page = _page({name: value for name, value in row.items() if value is not None})
        yield page


def _extracted_rows(path: Path) -> Iterator[tuple[str, Row]]:
    """Yield the place and the row of each document that wikiextractor wrote without --json."""
    title = ""
    lines: list[str] = []
    for name, file in text_files(path):
        for number, line in enumerate(checked_lines(name, file), start=1):
            if opening := _DOC.match(line):
                title = html.unescape(opening[1])
                lines = []
            elif line.strip() == "</doc>":
                # A document's first line repeats its title.
                yield f"{path}:{number}", {"title": title, "text": "".join(lines[1:])}
            else:
                lines.append(line)


def _page(row: Row) -> Page:
    if "contents" in row and row["contents"] == row.get("text"):
        passage = Passage.from_contents("", row["contents"])
        row = {"title": passage.title, **row, "text": passage.text}
    title = str(row["title"]).strip()
    if not title:
        raise ValueError("the page has no title")
    facts = [(str(relation), str(value)) for relation, value in row.get("facts", ())]
    page = convert({**row, "title": title, "facts": facts, "address": row.get("url", "")}, Page)
    if redirect := _REDIRECT.match(page.text):
        return replace(page, redirect=redirect[1])
    if "links" in row:
        return page
    text = html.unescape(page.text)
    links = tuple(unquote(target).partition("#")[0] for target, _ in _ANCHOR.findall(text))
    return replace(page, text=_ANCHOR.sub(r"\2", text), links=links)
