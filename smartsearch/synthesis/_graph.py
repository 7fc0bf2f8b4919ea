"""Pages as entities, and the links between them that their text bears out."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.base._text import bare_title, normalize_words
from smartsearch.records import Passage
from smartsearch.retrieval._documents import cut_row
from smartsearch.synthesis._pages import Page

_MOST_REDIRECTS = 8
_MOST_VISITS = 1000  # A search for paths from one page ends after this many steps.


class Fact(Struct, frozen=True):
    """A triple, and the passage that states it. If `is_link`, the value is an entity's title."""

    subject: str
    relation: str
    value: str
    is_link: bool
    passage: Passage


class Entity(Struct, frozen=True):
    """A page, of whose text only the first passage and those that its facts cite are kept."""

    title: str
    kind: str
    lead: Passage
    links: tuple[Fact, ...]
    facts: tuple[Fact, ...]


class Graph:
    """The entities of some pages, by title. The pages are read twice, so as not to hold them."""

    def __init__(self, read: Callable[[], Iterable[Page]], words: int, most_links: int) -> None:
        self._read = read
        self._words = words
        self._targets: dict[str, str] = {}
        self._aliases = defaultdict[str, list[str]](list)
        self._learn_names()
        self.entities = {page.title: self._entity(page, most_links) for page in self._articles()}

    def passages(self) -> Iterator[Passage]:
        """Yield the corpus: the passages of every page."""
        for page in self._articles():
            yield from self._cut(page)

    def names(self, title: str) -> list[str]:
        """Return all that an entity is called: its title with no qualifier, then its aliases."""
        return list(dict.fromkeys([bare_title(title), *self._aliases.get(title, ())]))

    def _resolve(self, name: str) -> str | None:
        """Return the title of the page that has this title, address or alias."""
        spaced = name.replace("_", " ").strip()
        return self._targets.get(name) or self._targets.get(spaced.casefold())

    def _articles(self) -> Iterator[Page]:
        return (page for page in self._distinct() if page.text.strip() and not page.redirect)

    def _distinct(self) -> Iterator[Page]:
        """Yield the pages, and number a title that comes again, as in "Setup (2)"."""
        seen: set[str] = set()
        last_number: dict[str, int] = defaultdict(lambda: 1)
        for page in self._read():
            title = page.title
            if not page.redirect:
                while title in seen:
                    last_number[page.title] += 1
                    title = f"{page.title} ({last_number[page.title]})"
                seen.add(title)
            yield replace(page, title=title)

    def _learn_names(self) -> None:
        """Record the page that each name leads to. An exact name wins over a loose spelling."""
        redirects = []
        spellings: list[tuple[str, str]] = []
        for page in self._distinct():
            if page.redirect:
                redirects.append(page)
            elif page.text.strip():
                self._targets[page.title] = self._targets[page.address or page.title] = page.title
                self._aliases[page.title] += page.aliases
                spellings += ((name, page.title) for name in _spellings(page))
        for name, title in spellings:
            self._targets.setdefault(name, title)
        # A redirect may lead to another, so this takes several passes. A circle never resolves.
        for _ in range(_MOST_REDIRECTS):
            redirects = [page for page in redirects if not self._learn_redirect(page)]

    def _learn_redirect(self, page: Page) -> bool:
        """Make a redirect's names lead to its target. Return False if that is not known yet."""
        title = self._resolve(page.redirect or "")
        if title is None:
            return False
        for name in (page.address, *_spellings(page)):
            self._targets.setdefault(name or page.title, title)
        if not page.address or "://" in page.address:  # A moved file's title names nothing.
            self._aliases[title].append(bare_title(page.title))
        return True

    def _cut(self, page: Page) -> Iterator[Passage]:
        return cut_row(Passage(page.title, page.title, page.text), self._words)

    def _entity(self, page: Page, most_links: int) -> Entity:
        """Return the page with those of its links and facts that its text bears out."""
        passages = list(self._cut(page))
        texts = [f" {normalize_words(passage.text)} " for passage in passages]

        def cite(relation: str, value: str, target: str | None) -> Fact | None:
            """Return a fact with the first passage that names its value, or the page `target`."""
            if target == page.title:
                return None
            names = [normalize_words(name) for name in (self.names(target) if target else [value])]
            for passage, text in zip(passages, texts, strict=True):
                if any(name and f" {name} " in text for name in names):
                    return Fact(page.title, relation, target or value, bool(target), passage)
            return None

        targets = list(dict.fromkeys(filter(None, map(self._resolve, page.links))))
        sample = random.Random(page.title).sample(targets, min(len(targets), 4 * most_links))
        cited = (cite("", "", target) for target in sample)
        links = tuple(islice(filter(None, cited), most_links))
        distinct_facts = dict.fromkeys(page.facts)
        facts = (cite(relation, value, self._resolve(value)) for relation, value in distinct_facts)
        return Entity(page.title, page.kind, passages[0], links, tuple(filter(None, facts)))


def _spellings(page: Page) -> list[str]:
    names = (page.title, PurePosixPath(page.address).name, *page.aliases)
    return [name.replace("_", " ").casefold() for name in names if name]


def paths(
    start: str, length: int, links: Callable[[str], Iterable[Fact]]
) -> Iterator[tuple[Fact, ...]]:
    """Yield paths of `length` links that meet no entity twice, as far as a bounded search goes."""
    stack: list[tuple[Fact, ...]] = [()]
    for _ in range(_MOST_VISITS):
        if not stack:
            return
        path = stack.pop()
        if len(path) == length:
            yield path
        else:
            met = [start, *(link.value for link in path)]
            stack += ((*path, link) for link in links(met[-1]) if link.value not in met)
