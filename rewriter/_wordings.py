"""A rewriter and a teacher that need no model: they try phrases, and let the search confirm one."""

import asyncio
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from smartsearch.agent import Limits, Policy, SearchTool
from smartsearch.base import NOT_FOUND
from smartsearch.base._parts import Part
from smartsearch.base._text import normalize_words, search_terms
from smartsearch.evaluation._finding import first_rank, handed_recall, wanted_passages
from smartsearch.records import Question, Round, ToolCall, Trajectory, Turn
from smartsearch.retrieval._bm25 import STOP_WORDS

_MOST_WORDS = 4
_MOST_PHRASES = 400  # Each costs a search.
_CLAUSE_END = re.compile(r'[,;:!?()"\n]|\.(?:\s|$)')


def phrases(texts: Iterable[str]) -> Iterator[str]:
    """Yield each run of a few words within a clause that neither begins nor ends in a stop word."""
    for text in texts:
        for clause in _CLAUSE_END.split(text):
            words = clause.split()
            ends = [n for n, word in enumerate(words) if word.lower() not in STOP_WORDS]
            for place, first in enumerate(ends):
                for last in ends[place : place + _MOST_WORDS]:
                    if last - first < _MOST_WORDS:
                        yield " ".join(words[first : last + 1])


@dataclass(frozen=True)
class WordingRewriter(Part):
    """Searches for phrases of the dialogue and of the passages seen, and keeps the best.

    Of the phrases that show a wanted passage, the best is the most like that passage's title.
    Any rare word may find a passage by luck, but a model can learn only to name the topic.
    Gold data only checks a phrase, so a rewrite holds no word that the policy had not seen.
    With `question_first`, the question as it was asked is the best if it shows such a passage.
    """

    questions: Mapping[str, Question] = field(compare=False)
    search: SearchTool
    question_first: bool = False

    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str:
        return await self.best_query(trajectory, trajectory.rounds[:bad_round])

    async def best_query(self, trajectory: Trajectory, earlier: Sequence[Round]) -> str:
        """Return the best query after these rounds, or "" if none shows a wanted passage."""
        seen = [passage for search in earlier for passage in search.passages]
        is_wanted = wanted_passages(self.questions[trajectory.question_id], seen)
        if is_wanted is None:
            return ""
        texts = [trajectory.question, *reversed(trajectory.history)]
        texts += [passage.contents for search in reversed(earlier) for passage in search.passages]
        distinct = {normalize_words(phrase): phrase for phrase in phrases(texts)}
        queries = [*islice(distinct.values(), _MOST_PHRASES), trajectory.question]
        searches = [self.search(ToolCall.search(query)) for query in queries]
        found = await asyncio.gather(*searches)

        confirmed = []
        for query, results in zip(queries, found, strict=True):
            rank = first_rank(is_wanted, results.passages)
            if rank:
                likeness = _likeness(query, results.passages[rank - 1].title)
                confirmed.append(_Confirmed(query, likeness, rank))
        if not confirmed:
            return ""
        if self.question_first and confirmed[-1].query == trajectory.question:
            return trajectory.question
        return min(confirmed, key=_Confirmed.order).query


@dataclass(frozen=True)
class _Confirmed:
    """A query that shows a wanted passage at `rank`, and its `likeness` to that one's title."""

    query: str
    likeness: float
    rank: int

    def order(self) -> tuple[float, int, int]:
        """Return a key that sorts the best query first."""
        return -self.likeness, self.rank, len(self.query.split())


def _likeness(query: str, title: str) -> float:
    """Return the F1 of two texts' words, without their stop words."""
    query_words = set(search_terms(query)) - STOP_WORDS
    title_words = set(search_terms(title)) - STOP_WORDS
    shared = len(query_words & title_words)
    return 2 * shared / (len(query_words) + len(title_words)) if shared else 0.0


@dataclass(frozen=True)
class WordingTeacher(Part):
    """A teacher that searches by the rewriter's phrases until it has the evidence, and answers.

    For a searcher, it `answers` nothing: it fills any further turns with its last search. Screening
    masks those as repeats. To an unanswerable question it makes one search, and refuses.
    """

    rewriter: WordingRewriter
    answers: bool = True

    def policy(self, limits: Limits, seed: int) -> Policy:
        return self

    async def next_turn(self, trajectory: Trajectory) -> Turn | None:
        question = self.rewriter.questions[trajectory.question_id]
        if question.is_unanswerable and self.answers:
            look_first = Turn(calls=(ToolCall.search(question.text),))
            return Turn(answer=NOT_FOUND) if trajectory.rounds else look_first
        if handed_recall(question, trajectory.shown) == 1:
            if self.answers:
                return Turn(answer=question.answers[0])
            return Turn(calls=trajectory.turns[-1].calls)
        query = await self.rewriter.best_query(trajectory, trajectory.rounds)
        # With no query it gives up, and screening drops the trajectory.
        return Turn(calls=(ToolCall.search(query),)) if query else Turn(well_formed=False)
