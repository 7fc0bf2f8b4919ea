"""Pages as entities, and the links between them that their text bears out."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.base._text import bare_title, normalize_words
from smartsearch.records import Passage
from smartsearch.retrieval._documents import cut_row
from smartsearch.synthesis._pages import Page

_MOST_REDIRECTS = 8
_MOST_VISITS = 1000  # In a search for one path.


class Fact(Struct, frozen=True):
    """`passage` states it. Where `is_link`, the value is another entity's title."""

    subject: str
    relation: str
    value: str
    is_link: bool
    passage: Passage


class Entity(Struct, frozen=True):
    """Of a page's text, it keeps the `lead` and the passages that its links and facts cite."""

    title: str
    kind: str
    lead: Passage
    links: tuple[Fact, ...]
    facts: tuple[Fact, ...]


class Graph:
    """It reads the pages twice, so that it never holds all their text."""

    def __init__(self, read: Callable[[], Iterable[Page]], words: int, most_links: int) -> None:
        self._read = read
        self._words = words
        self._targets: dict[str, str] = {}
        self._aliases = defaultdict[str, list[str]](list)
        self._learn_names()
        self.entities = {page.title: self._entity(page, most_links) for page in self._articles()}

    def passages(self) -> Iterator[Passage]:
        return (passage for page in self._articles() for passage in self._cut(page))

    def names(self, title: str) -> list[str]:
        return list(dict.fromkeys([bare_title(title), *self._aliases.get(title, ())]))

    def resolve(self, name: str) -> str | None:
        spaced = name.replace("_", " ").strip()
        return self._targets.get(name) or self._targets.get(spaced.casefold())

    def citer(self, title: str, passages: Sequence[Passage]) -> Callable[..., Fact | None]:
        """Makes a fact of a relation and a value, if one of the passages names that value."""
        texts = [f" {normalize_words(passage.text)} " for passage in passages]

        def cite(relation: str, value: str, target: str | None) -> Fact | None:
            names = [normalize_words(name) for name in (self.names(target) if target else [value])]
            for passage, text in zip(passages, texts, strict=True):
                if target != title and any(name and f" {name} " in text for name in names):
                    return Fact(title, relation, target or value, bool(target), passage)
            return None

        return cite

    def _articles(self) -> Iterator[Page]:
        return (page for page in self._distinct() if page.text.strip() and not page.redirect)

    def _distinct(self) -> Iterator[Page]:
        """A title that comes again is numbered, as in "Setup (2)"."""
        seen, last_number = set[str](), defaultdict[str, int](lambda: 1)
        for page in self._read():
            title = page.title
            while title in seen and not page.redirect:
                last_number[page.title] += 1
                title = f"{page.title} ({last_number[page.title]})"
            if not page.redirect:
                seen.add(title)
            yield replace(page, title=title)

    def _learn_names(self) -> None:
        redirects, spellings = [], list[tuple[str, str]]()
        for page in self._distinct():
            if page.redirect:
                redirects.append(page)
            elif page.text.strip():
                self._targets[page.title] = self._targets[page.address or page.title] = page.title
                self._aliases[page.title] += page.aliases
                spellings += ((name, page.title) for name in _spellings(page))
        for name, title in spellings:
            self._targets.setdefault(name, title)
        for _ in range(_MOST_REDIRECTS):  # Those that go round in a circle never arrive.
            redirects = [page for page in redirects if not self._follow(page)]

    def _follow(self, page: Page) -> bool:
        if title := self.resolve(page.redirect or ""):
            for name in (page.address, *_spellings(page)):
                self._targets.setdefault(name or page.title, title)
            if not page.address or "://" in page.address:  # A moved file's title names nothing.
                self._aliases[title].append(bare_title(page.title))
        return title is not None

    def _cut(self, page: Page) -> Iterator[Passage]:
        return cut_row(Passage(page.title, page.title, page.text), self._words)

    def _entity(self, page: Page, most_links: int) -> Entity:
        passages = list(self._cut(page))
        cite = self.citer(page.title, passages)
        live = list(dict.fromkeys(filter(None, map(self.resolve, page.links))))
        tried = random.Random(page.title).sample(live, min(len(live), 4 * most_links))
        links = islice(filter(None, (cite("", "", target) for target in tried)), most_links)
        facts = (cite(*fact, self.resolve(fact[1])) for fact in dict.fromkeys(page.facts))
        return Entity(page.title, page.kind, passages[0], tuple(links), tuple(filter(None, facts)))


def _spellings(page: Page) -> list[str]:
    names = (page.title, PurePosixPath(page.address).name, *page.aliases)
    return [name.replace("_", " ").casefold() for name in names if name]


def paths(
    start: str, length: int, links: Callable[[str], Iterable[Fact]]
) -> Iterator[tuple[Fact, ...]]:
    """Paths of that many links that meet no entity twice, as far as a bounded search finds them."""
    stack: list[tuple[Fact, ...]] = [()]
    for _ in range(_MOST_VISITS):
        if not stack:
            return
        if len(path := stack.pop()) == length:
            yield path
        else:
            met = [start, *(link.value for link in path)]
            stack += ((*path, link) for link in links(met[-1]) if link.value not in met)
