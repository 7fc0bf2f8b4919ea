"""Writes questions from triples with no model, and proves that each has exactly one answer."""

import random
from collections import defaultdict
from collections.abc import Iterator

from smartsearch.base import derive_seed
from smartsearch.base._text import normalize_words
from smartsearch.synthesis._chains import Chain, Draft, RejectedError, leaks
from smartsearch.synthesis._graph import Fact, Graph, paths


class FactWriter:
    """The proof has two parts. No page but the anchor's holds all the clues, in a triple or in
    its text. And of all the triples, only the chain's own lead on from there.
    """

    def __init__(self, graph: Graph, seed: int) -> None:
        self._graph = graph
        self._seed = seed
        self._subjects = defaultdict[tuple[str, str], set[str]](set)
        facts = [fact for entity in graph.entities.values() for fact in entity.facts]
        for fact in facts:
            self._subjects[fact.relation, fact.value].add(fact.subject)
        self._pages_with = _find_mentions(graph, {f.value for f in facts if not f.is_link})

    def can_start(self, seed: str, hops: int) -> bool:
        return any(self._paths(seed, hops))

    async def write(self, seed: str, hops: int) -> Draft:
        chance = random.Random(derive_seed(self._seed, seed))
        for links in self._paths(seed, hops):
            if any(self._subjects[link.relation, link.value] != {link.subject} for link in links):
                continue
            if clues := self._clues(links, chance):
                chain = Chain(links, clues)
                return Draft(self._ask(chain), chain, chain.facts)
        raise RejectedError("whose facts would allow more than one answer")

    def _paths(self, seed: str, hops: int) -> Iterator[tuple[Fact, ...]]:
        every = paths(seed, hops - 1, lambda title: self._facts(title, links=True))
        return (path for path in every if self._facts(path[-1].value, links=False))

    def _facts(self, title: str, links: bool) -> list[Fact]:
        return [fact for fact in self._graph.entities[title].facts if fact.is_link == links]

    def _clues(self, links: tuple[Fact, ...], chance: random.Random) -> tuple[Fact, ...]:
        """As few as single out the anchor, in a seeded order. None where all of them do not."""
        anchor, titles = links[-1].value, Chain(links, ()).titles
        names = [name for title in titles for name in self._graph.names(title)]
        usable = [fact for fact in self._facts(anchor, links=False) if not leaks(fact.value, names)]
        chance.shuffle(usable)
        for count in range(1, len(usable) + 1):
            pages = (self._pages_with[normalize_words(clue.value)] for clue in usable[:count])
            rarest, *others = sorted(pages, key=len)
            if all(title == anchor or any(title not in o for o in others) for title in rarest):
                return tuple(usable[:count])
        return ()

    def _ask(self, chain: Chain) -> str:
        kinds = (self._graph.entities[title].kind or "one" for title in chain.titles)
        clues = " and ".join(f"whose {clue.relation} is {clue.value}" for clue in chain.clues)
        traits = (*(f"whose {link.relation} is" for link in chain.links), clues)
        described = (f"the {kind} {trait}" for kind, trait in zip(kinds, traits, strict=True))
        return f"What is the name of {' '.join(described)}?"


def _find_mentions(graph: Graph, values: set[str]) -> dict[str, set[str]]:
    """The titles of the pages that hold each value, by its normalised words, in one pass."""
    found = {normalize_words(value): set[str]() for value in values}
    lengths = defaultdict[str, set[int]](set)
    for first, *rest in map(str.split, found):
        lengths[first].add(1 + len(rest))
    for passage in graph.passages():
        words = normalize_words(passage.text).split()
        for start, word in enumerate(words):
            for length in lengths.get(word, ()):
                if (phrase := " ".join(words[start : start + length])) in found:
                    found[phrase].add(passage.title)
    return found
