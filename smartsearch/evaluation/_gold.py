"""Compares what was found with the gold passages, to score a retriever or to explain a miss."""

import math
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from smartsearch.agent import SearchTool
from smartsearch.base import SmartSearchError, say
from smartsearch.base._text import normalize_words
from smartsearch.data._evidence import HopProgress, shows
from smartsearch.records import Observation, Passage, Question, ToolCall, Trajectory
from smartsearch.records._verdict import Blame
from smartsearch.runs._run import Run
from smartsearch.runs._stored import set_entry

FORMAT = 1


@dataclass(frozen=True)
class Gold:
    """The names of a question's gold passages: their titles, their files or else their ids."""

    names: tuple[str, ...]
    by_title: bool = False
    by_file: bool = False

    def name_of(self, passage: Passage) -> str:
        """Return the passage's name in the form of `names`, so that the two can be compared."""
        if self.by_title:
            return normalize_words(passage.title)
        if self.by_file:
            names = map(normalize_words, _file_names(passage))
            return next((name for name in names if name in self.names), passage.id)
        return passage.document if passage.document in self.names else passage.id

    def is_named(self, passage: Passage, name: str) -> bool:
        return self.name_of(passage) == name


def _file_names(passage: Passage) -> Iterator[str]:
    """Yield what a user may call the passage's file: any end of its path, or its title."""
    path = PurePosixPath(passage.document)
    for start in range(len(path.parts)):
        end = "/".join(path.parts[start:])
        yield end
        yield end.removesuffix(path.suffix)
    yield passage.title


def gold_passages(question: Question) -> Gold | None:
    """Return the question's gold passages, by title if possible, since ids differ by corpus."""
    if question.gold_titles:
        titles = tuple(dict.fromkeys(map(normalize_words, question.gold_titles)))
        return Gold(titles, by_title=True)
    if question.gold_passage_ids:
        return Gold(question.gold_passage_ids)
    files = tuple(dict.fromkeys(map(normalize_words, question.gold_documents)))
    return Gold(files, by_file=True) if files else None


async def find_blame(
    question: Question, trajectory: Trajectory, search: Callable[[ToolCall], Awaitable[Observation]]
) -> Blame | None:
    """Return the cause of a wrong answer, or None if the question's gold data cannot tell.

    The first gold passage that was missed is searched for once more, by its best query.
    """
    needed = list(_needed_passages(question))
    if not needed:
        return None
    shown = trajectory.shown
    if not (trajectory.rounds or shown):
        return Blame.NO_SEARCH
    for query, matches in needed:
        if not any(map(matches, shown)):
            if query is None:
                return None
            found = await search(ToolCall.search(query))
            return Blame.QUERY if any(map(matches, found.passages)) else Blame.RETRIEVER
    return Blame.READING


def _needed_passages(question: Question) -> Iterator[tuple[str | None, Callable[[Passage], bool]]]:
    """Yield, for each gold passage, a query that ought to find it and a test that knows it."""
    gold = gold_passages(question)
    if question.hops:
        evidence = HopProgress(question, ())
        for hop in question.hops:
            yield evidence.query(hop), partial(shows, hop=hop)
    elif gold:
        for name in gold.names:
            query = None  # An id is nothing to search for.
            if gold.by_title:
                query = name
            elif gold.by_file:
                query = f"{question.text} {name}"
            yield query, partial(gold.is_named, name=name)


class RetrievalScores(Struct, frozen=True):
    """A retriever's scores. `all_found` is the share of questions with all gold in the top `k`."""

    n: int
    k: int
    recall: float
    all_found: float
    ndcg: float
    format: int = FORMAT


def recall(gold: Collection[str], found: Sequence[str]) -> float:
    return len(set(gold).intersection(found)) / len(gold)


def ndcg(gold: Collection[str], found: Sequence[str], k: int) -> float:
    """Return nDCG@k, with a gain of 1 for each gold passage at its first rank."""
    ranks = [found.index(name) for name in gold if name in found[:k]]
    return _discounted(ranks) / _discounted(range(min(k, len(gold))))


def _discounted(ranks: Iterable[int]) -> float:
    return sum(1 / math.log2(rank + 2) for rank in ranks)


def score_retrieval(
    searches: Sequence[tuple[Collection[str], Sequence[str]]], k: int
) -> RetrievalScores:
    """Score searches, each given as its gold passages and the passages that it found, in order."""
    recalls = [recall(gold, found[:k]) for gold, found in searches]
    return RetrievalScores(
        n=len(searches),
        k=k,
        recall=fmean(recalls),
        all_found=fmean(share == 1 for share in recalls),
        ndcg=fmean(ndcg(gold, found, k) for gold, found in searches),
    )


def with_gold_passages(questions: Sequence[Question]) -> list[Question]:
    """Return the questions on which a retriever can be scored, and say how many are left out."""
    usable = [question for question in questions if gold_passages(question)]
    if not usable:
        raise SmartSearchError(
            "No question has gold passages. Give them `gold_passage_ids` or `source_document`."
        )
    if len(usable) < len(questions):
        say(f"{len(questions) - len(usable)} questions have no gold passages, and are left out.")
    return usable


class _Search(NamedTuple):
    gold: tuple[str, ...]
    found: tuple[str, ...]


def score_retriever(
    run: Run, name: str, search: SearchTool, questions: Sequence[Question]
) -> RetrievalScores:
    """Search for each question's own text, and save the scores in the run's `retrieval.json`."""

    async def ask(question: Question) -> _Search:
        found = await search(ToolCall.search(question.text))
        gold = gold_passages(question)
        assert gold is not None
        return _Search(gold.names, tuple(map(gold.name_of, found.passages)))

    by_id = {question.id: question for question in questions}
    searches = run.records(f"retrieval/{name}", search, _Search, by_id, ask)
    scores = score_retrieval(list(searches), search.top_k)
    set_entry(run.folder / "retrieval.json", name, scores)
    return scores
