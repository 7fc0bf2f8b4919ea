"""Holds what a trajectory was shown against the gold passages, and finds whose fault a miss was."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial

from smartsearch._base.text import normalize_words
from smartsearch._data.evidence import Evidence, shows
from smartsearch.records import Observation, Passage, Question, ToolCall, Trajectory
from smartsearch.records._verdict import Blame


@dataclass(frozen=True)
class Gold:
    """Passages go by title where the data gives titles, because ids differ between corpora."""

    names: tuple[str, ...]
    by_title: bool

    def name_of(self, passage: Passage) -> str:
        if self.by_title:
            return normalize_words(passage.title)
        return passage.document if passage.document in self.names else passage.id


def gold_passages(question: Question) -> Gold | None:
    if question.gold_titles:
        return Gold(tuple(dict.fromkeys(map(normalize_words, question.gold_titles))), True)
    return Gold(question.gold_passage_ids, False) if question.gold_passage_ids else None


async def find_blame(
    question: Question, trajectory: Trajectory, search: Callable[[ToolCall], Awaitable[Observation]]
) -> Blame | None:
    """For a wrong answer. The first missing piece is searched for once more, by its best query."""
    shown, needs = trajectory.shown, list(_needs(question))
    if needs and not (trajectory.rounds or shown):
        return Blame.NO_SEARCH
    for query, is_it in needs:
        if not any(map(is_it, shown)):
            if query is None:
                return None
            found = await search(ToolCall.search(query))
            return Blame.QUERY if any(map(is_it, found.passages)) else Blame.RETRIEVER
    return Blame.READING if needs else None


def _needs(question: Question) -> Iterator[tuple[str | None, Callable[[Passage], bool]]]:
    """For each piece of evidence, a query that ought to find it, and the test of a passage."""
    if question.hops:
        evidence = Evidence(question, ())
        yield from ((evidence.query(hop), partial(shows, hop=hop)) for hop in question.hops)
    elif gold := gold_passages(question):
        for name in gold.names:
            yield name if gold.by_title else None, partial(_is_named, gold, name)


def _is_named(gold: Gold, name: str, passage: Passage) -> bool:
    return gold.name_of(passage) == name
