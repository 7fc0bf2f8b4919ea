"""Reads linked pages from rows, with link lists or wikiextractor's, and adds questions' facts."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct, convert
from msgspec.structs import replace

from smartsearch.base._columns import Columns, Row
from smartsearch.base._files import checked_lines, reading, text_files
from smartsearch.base._rows import read_rows
from smartsearch.records import Passage, Question
from smartsearch.retrieval._corpus import PASSAGE_COLUMNS

_ANCHOR = re.compile(r'<a href="([^"<>]*)">([^<>]*)</a>')
_REDIRECT = re.compile(r"\s*#redirect\W*\[\[([^\]|#]+)", re.IGNORECASE)
_DOC = re.compile(r'<doc id="[^"]*" url="[^"]*" title="(.*)">$')


class Page(Struct, frozen=True):
    """Links, redirects and the values of `facts` name a page by its title, address or alias.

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
    """Neighbouring rows with one title are one page, as in a corpus that is already cut."""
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
    for where, row in _documents(path) if is_xml else read_rows(path, columns):
        with reading(where):
            page = _page({name: value for name, value in row.items() if value is not None})
        yield page


def _documents(path: Path) -> Iterator[tuple[str, Row]]:
    """What wikiextractor writes without --json. A document's first line repeats its title."""
    title, lines = "", list[str]()
    for name, file in text_files(path):
        for number, line in enumerate(checked_lines(name, file), start=1):
            if opening := _DOC.match(line):
                title, lines = html.unescape(opening[1]), []
            elif line.strip() == "</doc>":
                yield f"{path}:{number}", {"title": title, "text": "".join(lines[1:])}
            else:
                lines.append(line)


def _page(row: Row) -> Page:
    if "contents" in row and row["contents"] == row.get("text"):
        passage = Passage.from_contents("", row["contents"])
        row = {"title": passage.title, **row, "text": passage.text}
    if not (title := str(row["title"]).strip()):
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


def with_evidence(pages: Iterable[Page], questions: Iterable[Question]) -> Iterator[Page]:
    """A hop's answer stands for the page on which the next hop goes on, and is an alias of it."""
    facts, aliases = defaultdict[str, list[tuple[str, str]]](list), defaultdict[str, set[str]](set)
    for question in questions:
        leads_to = {n: hop.passage_title for hop in question.hops for n in hop.depends_on}
        for number, hop in enumerate(question.hops):
            if hop.passage_title and hop.relation:
                facts[hop.passage_title].append((hop.relation, leads_to.get(number) or hop.answer))
                if target := leads_to.get(number):
                    aliases[target].add(hop.answer)
    for page in pages:
        yield replace(
            page,
            facts=(*page.facts, *facts.get(page.title, ())),
            aliases=(*page.aliases, *sorted(aliases.get(page.title, ()))),
        )
