"""A question's reasoning path, and the checks of it that need no model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from smartsearch.base import digest
from smartsearch.base._text import bare_title, mentions
from smartsearch.records import Hop, Question
from smartsearch.synthesis._graph import Fact, Graph


class RejectedError(Exception):
    """Drops one candidate question. The message is the reason that the funnel shows."""


@dataclass(frozen=True)
class Chain:
    """A question's path: `links` lead from the answer to the anchor, which `clues` describe.

    A solver goes the other way, with one search for each entity.
    """

    links: tuple[Fact, ...]
    clues: tuple[Fact, ...]

    @property
    def titles(self) -> list[str]:
        return titles_along(self.links)

    @property
    def facts(self) -> tuple[Fact, ...]:
        """The facts in the order in which a solver finds them."""
        return (*self.clues, *reversed(self.links))


def titles_along(links: Sequence[Fact]) -> list[str]:
    """Return the titles of the pages on a path, from the answer to the anchor."""
    return [links[0].subject, *(link.value for link in links)]


@dataclass(frozen=True)
class Draft:
    """A question that is not yet checked. `entity_graph` holds its chain's facts, among others."""

    text: str
    chain: Chain
    entity_graph: tuple[Fact, ...]


class Writer(Protocol):
    """Writes a question whose answer is the page of this `title`."""

    def can_start(self, title: str, hops: int) -> bool:
        """Return whether a path through that many entities starts at this page."""

    async def write(self, title: str, hops: int) -> Draft:
        """Return a question, or raise `RejectedError`."""


def require_sound(draft: Draft, graph: Graph, hops: int) -> None:
    """Raise `RejectedError` unless the path is whole and cited, and the question hides it."""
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
    """Return whether the text holds one of the names, or its capitalised last word: a surname."""
    if any(mentions(text, name) for name in names):
        return True
    capitalised = " ".join(word for word in text.split() if not word.islower())
    surnames = (name.split()[-1] for name in names if name.strip())
    return any(mentions(capitalised, word) for word in surnames if word[0].isupper())


def as_question(draft: Draft, graph: Graph) -> Question:
    chain = draft.chain
    answer = chain.titles[0]
    return Question(
        id=digest(answer, draft.text),
        text=draft.text,
        answers=tuple(graph.names(answer)),
        hops=tuple(_hops(chain, graph)),
        gold_passage_ids=tuple(dict.fromkeys(fact.passage.id for fact in chain.facts)),
        type=f"{len(chain.titles)} hops",
    )


def _hops(chain: Chain, graph: Graph) -> Iterator[Hop]:
    """Yield a solver's searches: first for the anchor by its clues, then back along each link."""
    clue = chain.clues[0]
    yield Hop(
        subject=" ".join(each.value for each in chain.clues),
        relation=clue.relation,
        answer=bare_title(clue.subject),
        qualifier=graph.entities[clue.subject].kind,
        passage_id=clue.passage.id,
        passage_title=clue.subject,
    )
    for previous, link in enumerate(reversed(chain.links)):
        kind = graph.entities[link.subject].kind
        yield Hop(
            subject=f"#{previous + 1}",
            relation=f"{link.relation} of the {kind}" if kind else link.relation,
            answer=bare_title(link.subject),
            depends_on=(previous,),
            qualifier=graph.entities[link.value].kind,
            passage_id=link.passage.id,
            passage_title=link.subject,
        )
