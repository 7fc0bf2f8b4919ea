"""Holds what was found against the gold passages, and finds whose fault a miss was."""

import math
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from statistics import fmean

from msgspec import Struct

from smartsearch.base._text import normalize_words
from smartsearch.data._evidence import Evidence, shows
from smartsearch.records import Observation, Passage, Question, ToolCall, Trajectory
from smartsearch.records._verdict import Blame

FORMAT = 1


@dataclass(frozen=True)
class Gold:
    """Passages go by title where the data gives titles, because ids differ between corpora."""

    names: tuple[str, ...]
    by_title: bool
    by_file: bool = False

    def name_of(self, passage: Passage) -> str:
        if self.by_title:
            return normalize_words(passage.title)
        if self.by_file:  # A sheet may give any end of its path, with no suffix too, or its title.
            parts = (path := PurePosixPath(passage.document)).parts
            ends = ("/".join(parts[start:]) for start in range(len(parts)))
            known = [name for end in ends for name in (end, end.removesuffix(path.suffix))]
            names = map(normalize_words, [*known, passage.title])
            return next((name for name in names if name in self.names), passage.id)
        return passage.document if passage.document in self.names else passage.id


def gold_passages(question: Question) -> Gold | None:
    if question.gold_titles:
        return Gold(tuple(dict.fromkeys(map(normalize_words, question.gold_titles))), True)
    if question.gold_passage_ids:
        return Gold(question.gold_passage_ids, False)
    files = tuple(dict.fromkeys(map(normalize_words, question.gold_documents)))
    return Gold(files, False, by_file=True) if files else None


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
            query = name if gold.by_title else f"{question.text} {name}" if gold.by_file else None
            yield query, partial(_is_named, gold, name)


def _is_named(gold: Gold, name: str, passage: Passage) -> bool:
    return gold.name_of(passage) == name


class RetrievalScores(Struct, frozen=True):
    """`all_found` is the share of questions whose every gold passage is among the top `k`."""

    n: int
    k: int
    recall: float
    all_found: float
    ndcg: float
    format: int = FORMAT


def recall(gold: Collection[str], found: Sequence[str]) -> float:
    return len(set(gold).intersection(found)) / len(gold)


def ndcg(gold: Collection[str], found: Sequence[str], k: int) -> float:
    """With a gain of 1 for each gold passage, at its first rank."""
    ranks = [found.index(name) for name in gold if name in found[:k]]
    return _discounted(ranks) / _discounted(range(min(k, len(gold))))


def _discounted(ranks: Iterable[int]) -> float:
    return sum(1 / math.log2(rank + 2) for rank in ranks)


def score_retrieval(
    searches: Sequence[tuple[Collection[str], Sequence[str]]], k: int
) -> RetrievalScores:
    """Each search is the ids of its gold passages, and those that were found, in order."""
    recalls = [recall(gold, found[:k]) for gold, found in searches]
    gains = (ndcg(gold, found, k) for gold, found in searches)
    return RetrievalScores(
        len(searches), k, fmean(recalls), fmean(r == 1 for r in recalls), fmean(gains)
    )
