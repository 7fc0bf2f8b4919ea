"""Tries unanswered queries again, to find whether the query, retriever or corpus was at fault."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from judge._audit.findings import Finding
from judge._faults import Fault
from judge._grader import Grader, each_in_context
from smartsearch.base import say
from smartsearch.base._text import search_terms
from smartsearch.logs import Trace
from smartsearch.records import Discard, Observation, Question, Round, ToolCall, Trajectory, Verdict
from smartsearch.retrieval._bm25 import STOP_WORDS
from smartsearch.runs import Run

_MOST_NAMES = 5  # Each costs a search.


class Miss(Struct, frozen=True):
    """A query that its results did not answer.

    `place` is its trace's index in the logs, and `round` counts from 1.
    """

    id: str
    place: int
    round: int
    explanation: str


class Diagnosis(Struct, frozen=True):
    """Whose fault a miss was, or None if that cannot be told.

    It is `judged` if the judge gave every verdict that it rests on.
    """

    place: int
    round: int
    fault: Fault | None
    query: str = ""
    judged: bool = False


def misses_in(graded: Iterable[Sequence[Finding]]) -> list[Miss]:
    # Records are read in the order of their ids, so the zeros keep the traces in their order.
    return [
        Miss(f"{place:09}/{finding.round}", place, finding.round, finding.explanation)
        for place, findings in enumerate(graded)
        for finding in findings
        if finding.status == "unanswered"
    ]


class _Rewriter(Protocol):
    """The `rewriter` package's interface, repeated here because that package imports `judge`."""

    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str: ...


@dataclass(frozen=True)
class Diagnoser:
    """Searches for an unanswered query again: as it was, as rewritten, and in fixed wordings."""

    grader: Grader
    search: Callable[[ToolCall], Awaitable[Observation]]
    rewriter: _Rewriter | None
    reason_to_discard: Callable[[str, Question, Sequence[Round]], Discard | None]

    def diagnose_all(
        self, run: Run, misses: Sequence[Miss], traces: Sequence[Trace]
    ) -> list[Diagnosis]:
        """Return the diagnoses that the judge could finish. A rerun tries the others again."""
        items = {miss.id: (miss, traces[miss.place]) for miss in misses}
        # The last part keeps out earlier releases' diagnoses, which blamed the corpus too soon.
        inputs = (self.grader, self.search, self.rewriter, "subjects")
        # "rescues" is the folder of stored diagnoses. A rerun makes those that are not whole again.
        records = run.records(
            "rescues", inputs, Diagnosis, items, self._diagnose, is_whole=lambda d: d.judged
        )
        diagnoses = [record for record in records if record.judged]
        failed = len(items) - len(diagnoses)
        if failed:
            say(f"The judge failed on {failed} retried queries. A rerun tries again.", "yellow")
        return diagnoses

    async def _diagnose(self, item: tuple[Miss, Trace]) -> Diagnosis:
        miss, trace = item
        question = trace.question
        history_by_round = each_in_context(trace.trajectory)
        rounds = history_by_round[miss.round - 1]
        *earlier, missed = rounds

        async def verdict_on(query: str) -> Verdict:
            """Search for `query`, and judge whether its results answer the agent's own query."""
            found = await self.search(ToolCall.search(query))
            retried = replace(missed, passages=found.passages)
            # Results that count as a repeat may still hold a new passage with the answer.
            return await self.grader.verdict(question, [*earlier, retried], even_repeats=True)

        # If our retriever answers the very same query, the agent's retriever was at fault.
        unchanged = await verdict_on(missed.query)
        if unchanged.useful is None:
            return Diagnosis(miss.place, miss.round, fault=None)
        if _surely_answers(unchanged):
            return Diagnosis(miss.place, miss.round, "retriever", judged=True)

        queries = _fixed_wordings(missed.query, question.text)
        if self.rewriter:
            remembered = trace.trajectory.remembered(missed.step)
            rewritten = await self.rewriter.rewrite(remembered, len(earlier), miss.explanation)
            queries.insert(0, rewritten)
        usable = [
            query
            for query in dict.fromkeys(queries)
            if not self.reason_to_discard(query, question, rounds)
        ]
        verdicts = await asyncio.gather(*map(verdict_on, usable))
        for query, verdict in zip(usable, verdicts, strict=True):
            if _surely_answers(verdict):
                return Diagnosis(miss.place, miss.round, "query", query, judged=True)

        # The corpus is blamed only if the judge is sure of every miss.
        is_unsure = any(verdict.unsure for verdict in (unchanged, *verdicts))
        judged = all(verdict.useful is not None for verdict in verdicts)
        if is_unsure or await self._finds_each_name(missed.query):
            return Diagnosis(miss.place, miss.round, fault=None, judged=judged)
        return Diagnosis(miss.place, miss.round, "corpus", judged=judged)

    async def _finds_each_name(self, query: str) -> bool:
        """Return whether the query has names, and the corpus has a passage for each of them.

        No wording answers a query that asks for several facts at once, though all may be there.
        """
        names = _names_in(query)[:_MOST_NAMES]
        for name in names:
            found = await self.search(ToolCall.search(name))
            terms = set(search_terms(name))
            if not any(terms <= set(search_terms(p.contents)) for p in found.passages):
                return False
        return bool(names)


def _surely_answers(verdict: Verdict) -> bool:
    return bool(verdict.useful) and not verdict.unsure


def _is_name(word: str) -> bool:
    """Return whether a word has a capital or a digit, and is not one like "What" or "The"."""
    is_marked = any(letter.isupper() or letter.isdigit() for letter in word)
    return is_marked and not STOP_WORDS.issuperset(search_terms(word))


def _names_in(query: str) -> list[str]:
    """Return each run of words that make a name, such as "FA Cup"."""
    runs = groupby(query.split(), _is_name)
    names = [" ".join(words) for is_name, words in runs if is_name]
    return [name for name in names if any(map(str.isalpha, name))]  # A year is no subject.


def _fixed_wordings(query: str, question: str) -> list[str]:
    """Return a query's names and numbers, its halves, the question, and query plus question."""
    words = query.split()
    names = [word for word in words if word != word.lower() or not word.isalpha()]
    wordings = [" ".join(names)]
    if len(words) > 3:
        middle = len(words) // 2
        wordings += [" ".join(words[:middle]), " ".join(words[middle:])]
    return [*wordings, question, f"{query} {question}"]
