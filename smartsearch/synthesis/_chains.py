"""A question's reasoning path, and the checks of it that need no model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from smartsearch.base import digest
from smartsearch.base._text import bare_title, mentions
from smartsearch.records import Hop, Question
from smartsearch.synthesis._graph import Fact, Graph


class RejectedError(Exception):
    """One candidate is dropped. The message is its line in the funnel."""


@dataclass(frozen=True)
class Chain:
    """`links` lead from the answer to the anchor, which the question describes by its `clues`.

    A solver goes the other way, with one search for each entity.
    """

    links: tuple[Fact, ...]
    clues: tuple[Fact, ...]

    @property
    def titles(self) -> list[str]:
        return [self.links[0].subject, *(link.value for link in self.links)]

    @property
    def facts(self) -> tuple[Fact, ...]:
        return (*self.clues, *reversed(self.links))


@dataclass(frozen=True)
class Draft:
    """`entity_graph` holds the chain's facts, and may hold others."""

    text: str
    chain: Chain
    entity_graph: tuple[Fact, ...]


class Writer(Protocol):
    def can_start(self, seed: str, hops: int) -> bool:
        """Whether a path through that many entities starts at this page."""

    async def write(self, seed: str, hops: int) -> Draft:
        """Raises `RejectedError` where it has no question."""


def require_sound(draft: Draft, graph: Graph, hops: int) -> None:
    chain = draft.chain
    subjects = [*(link.subject for link in chain.links), *{clue.subject for clue in chain.clues}]
    if subjects != chain.titles or len(set(subjects)) < hops:
        raise RejectedError("whose path is broken or too short")
    for fact in chain.facts:
        names = graph.names(fact.value) if fact.is_link else [fact.value]
        is_stated = any(mentions(fact.passage.text, name) for name in names)
        if not is_stated or fact.passage.title != fact.subject:
            raise RejectedError("with a relation that cites no passage")
    answer, *others = chain.titles
    if leaks(draft.text, graph.names(answer)):
        raise RejectedError("that give away the answer")
    if any(leaks(draft.text, graph.names(title)) for title in others):
        raise RejectedError("that name an entity of the path")


def leaks(text: str, names: list[str]) -> bool:
    """A name's last word counts too where it is capitalised, as a surname is."""
    capitalised = " ".join(word for word in text.split() if not word.islower())
    surnames = (name.split()[-1] for name in names if name.strip())
    return any(mentions(text, name) for name in names) or any(
        mentions(capitalised, word) for word in surnames if word[0].isupper()
    )


def as_question(draft: Draft, graph: Graph) -> Question:
    chain, answer = draft.chain, draft.chain.titles[0]
    return Question(
        id=digest(answer, draft.text),
        text=draft.text,
        answers=tuple(graph.names(answer)),
        hops=tuple(_hops(chain, graph)),
        gold_passage_ids=tuple(dict.fromkeys(fact.passage.id for fact in chain.facts)),
        type=f"{len(chain.titles)} hops",
    )


def _hops(chain: Chain, graph: Graph) -> Iterator[Hop]:
    anchor, *others = (chain.clues[0], *reversed(chain.links))
    subject = " ".join(clue.value for clue in chain.clues)
    for number, fact in enumerate((anchor, *others)):
        kind = graph.entities[fact.subject].kind
        yield Hop(
            f"#{number}" if number else subject,
            f"{fact.relation} of the {kind}" if number and kind else fact.relation,
            bare_title(fact.subject),
            (number - 1,) if number else (),
            graph.entities[fact.value if number else fact.subject].kind,
            fact.passage.id,
            fact.subject,
        )
