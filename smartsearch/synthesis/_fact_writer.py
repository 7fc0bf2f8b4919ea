"""Writes questions from triples with no model, and proves that each has exactly one answer."""

import random
from collections import defaultdict
from collections.abc import Iterator

from smartsearch.base import derive_seed
from smartsearch.base._text import normalize_words
from smartsearch.synthesis._chains import Chain, Draft, RejectedError, leaks, titles_along
from smartsearch.synthesis._graph import Fact, Graph, paths


class FactWriter:
    """A writer that puts a question together from the pages' facts.

    The answer is unique for two reasons. No page but the anchor's holds all the clues, in a triple
    or in its text. And from there, each link's relation and value fit only one subject.
    """

    def __init__(self, graph: Graph, seed: int) -> None:
        self._graph = graph
        self._seed = seed
        self._subjects = defaultdict[tuple[str, str], set[str]](set)
        facts = [fact for entity in graph.entities.values() for fact in entity.facts]
        for fact in facts:
            self._subjects[fact.relation, fact.value].add(fact.subject)
        self._pages_with = _find_mentions(graph, {f.value for f in facts if not f.is_link})

    def can_start(self, title: str, hops: int) -> bool:
        return any(self._paths(title, hops))

    async def write(self, title: str, hops: int) -> Draft:
        chance = random.Random(derive_seed(self._seed, title))
        for links in self._paths(title, hops):
            if any(self._subjects[link.relation, link.value] != {link.subject} for link in links):
                continue
            clues = self._clues(links, chance)
            if clues:
                chain = Chain(links, clues)
                return Draft(self._word(chain), chain, chain.facts)
        raise RejectedError("whose facts would allow more than one answer")

    def _paths(self, title: str, hops: int) -> Iterator[tuple[Fact, ...]]:
        """Yield the paths from this page whose last page has attributes to serve as clues."""
        found = paths(title, hops - 1, self._links)
        return (path for path in found if self._attributes(path[-1].value))

    def _links(self, title: str) -> list[Fact]:
        return [fact for fact in self._graph.entities[title].facts if fact.is_link]

    def _attributes(self, title: str) -> list[Fact]:
        return [fact for fact in self._graph.entities[title].facts if not fact.is_link]

    def _clues(self, links: tuple[Fact, ...], chance: random.Random) -> tuple[Fact, ...]:
        """Draw the anchor's attributes until they single it out. Return none if they never do."""
        anchor = links[-1].value
        names = [name for title in titles_along(links) for name in self._graph.names(title)]
        usable = [fact for fact in self._attributes(anchor) if not leaks(fact.value, names)]
        chance.shuffle(usable)
        for count in range(1, len(usable) + 1):
            clues = tuple(usable[:count])
            if self._single_out(clues, anchor):
                return clues
        return ()

    def _single_out(self, clues: tuple[Fact, ...], anchor: str) -> bool:
        """Return whether no page but the anchor's mentions all of the clues."""
        pages = (self._pages_with[normalize_words(clue.value)] for clue in clues)
        rarest, *others = sorted(pages, key=len)
        for title in rarest:
            if title != anchor and all(title in titles for titles in others):
                return False
        return True

    def _word(self, chain: Chain) -> str:
        kinds = (self._graph.entities[title].kind or "one" for title in chain.titles)
        clues = " and ".join(f"whose {clue.relation} is {clue.value}" for clue in chain.clues)
        traits = (*(f"whose {link.relation} is" for link in chain.links), clues)
        described = (f"the {kind} {trait}" for kind, trait in zip(kinds, traits, strict=True))
        return f"What is the name of {' '.join(described)}?"


def _find_mentions(graph: Graph, values: set[str]) -> dict[str, set[str]]:
    """Return the titles of the pages that mention each normalised value, in one pass over them."""
    found = {normalize_words(value): set[str]() for value in values}
    lengths_by_first_word: dict[str, set[int]] = defaultdict(set)
    for words in map(str.split, found):
        lengths_by_first_word[words[0]].add(len(words))
    for passage in graph.passages():
        words = normalize_words(passage.text).split()
        for start, word in enumerate(words):
            for length in lengths_by_first_word.get(word, ()):
                phrase = " ".join(words[start : start + length])
                if phrase in found:
                    found[phrase].add(passage.title)
    return found
