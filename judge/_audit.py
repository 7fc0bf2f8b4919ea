"""The verdict on each query of a log, in the terms that a search team reads."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from judge._grader import Grader, with_feedback
from judge._usefulness import NEEDLESS
from smartsearch._base import OutageError
from smartsearch._base.text import mentions, normalize_words, written_words
from smartsearch.logs._passages import UNSPLIT
from smartsearch.records import Aspect, Passage, Question, Round, Trajectory, Verdict
from smartsearch.records._trajectory import SEARCH

FORMAT = 1
_SHORT_ANSWER = 12  # Words.
Status = Literal["good", "repeated", "needless", "unanswered", "unjudged", "failed"]
Fault = Literal["query", "retriever", "corpus"]
_IMPLIED = {
    "good": (Aspect(True), Aspect(True)),
    "needless": (None, Aspect(False)),
    "unanswered": (Aspect(False), None),
}


class Finding(Struct, frozen=True):
    """`round` counts from 1. A repeat is never useful, and `useful` is None only if unjudged.

    `novel` is None where the log's results could not be split into passages. A repeat names the
    round that it `repeats`. `answer` and `correct` are its trajectory's.
    """

    trajectory: str
    round: int
    question: str
    query: str
    status: Status
    novel: bool | None
    useful: bool | None
    probability: float | None
    explanation: str
    passages: tuple[Passage, ...]
    answered: Aspect | None = None
    needed: Aspect | None = None
    ambiguous: Aspect | None = None
    namesakes: tuple[str, ...] = ()
    format: int = FORMAT
    repeats: int | None = None
    answer: str | None = None
    correct: bool | None = None
    fault: Fault | None = None
    better_query: str = ""
    causes: tuple[str, ...] = ()


async def audit(grader: Grader, question: Question, trajectory: Trajectory) -> list[Finding]:
    rounds = trajectory.rounds
    correct = await _is_correct(grader, question, trajectory)

    async def examine(number: int) -> Finding:
        verdict = await grader.verdict(question, rounds[:number])
        explanation = "" if verdict.useful is False or verdict.unjudged else with_feedback(verdict)
        if verdict.useful is False:  # The reason tells a needless query from an unanswered one.
            try:
                explanation = await grader.explain(question, rounds[:number], verdict)
            except OutageError as error:
                grader.outages.failed(error)
        status = status_of(verdict, explanation)
        # A judge that says only whether a search is useful tells the rest by its reason.
        answered, needed = _IMPLIED.get(status if explanation or verdict.good else "", (None, None))
        is_unsplit = any(p.id.startswith(UNSPLIT) for p in rounds[number - 1].passages)
        return Finding(
            trajectory.id,
            number,
            trajectory.question,
            rounds[number - 1].query,
            status,
            None if verdict.novel and is_unsplit else verdict.novel,
            None if verdict.unjudged else verdict.good,
            verdict.probability,
            explanation,
            rounds[number - 1].passages,
            answered if verdict.answered is None else verdict.answered,
            needed if verdict.needed is None else verdict.needed,
            verdict.ambiguous,
            verdict.namesakes,
            repeats=None if verdict.novel else repeated_round(rounds[:number]),
            answer=trajectory.answer,
            correct=correct,
        )

    return await asyncio.gather(*map(examine, range(1, len(rounds) + 1)))


async def _is_correct(grader: Grader, question: Question, trajectory: Trajectory) -> bool | None:
    try:
        return await grader.is_correct(question, trajectory) if question.answers else None
    except OutageError as error:
        grader.outages.failed(error)
        return None


def is_beyond_f1(question: Question, answer: str | None) -> bool:
    """Other agents answer in sentences, which F1 would call wrong however right they are."""
    text = answer or ""
    overlaps = (mentions(text, gold) or mentions(gold, text) for gold in question.answers)
    return len(list(written_words(text))) > _SHORT_ANSWER or any(overlaps)


def repeated_round(rounds: Sequence[Round]) -> int:
    """The earliest of those that share most with the last, counted from 1."""
    *earlier, last = (
        {normalize_words(text) for text in [p.contents for p in search.passages] or [search.query]}
        for search in rounds
    )
    return 1 + max(range(len(earlier)), key=lambda number: len(earlier[number] & last), default=0)


def failures(trajectory: Trajectory) -> list[Finding]:
    """The searches that got an error. Each has the number of the next round that was graded."""
    found, number = [], 1
    for turn in trajectory.turns:
        for call, reply in zip(turn.calls, turn.observations, strict=False):
            if call.name == SEARCH and reply.refused:
                query = call.arguments.get("query", "")
                about = (trajectory.id, number, trajectory.question, query)
                found.append(
                    Finding(
                        *about,
                        "failed",
                        False,
                        None,
                        None,
                        reply.message,
                        (),
                        answer=trajectory.answer,
                    )
                )
            elif call.name == SEARCH:
                number += 1
    return found


def is_complete(findings: Sequence[Finding]) -> bool:
    """Whether the judge gave every verdict, and every reason that it was asked for."""
    return all(finding.status == "good" or finding.explanation for finding in findings)


def status_of(verdict: Verdict, explanation: str) -> Status:
    if not verdict.novel:
        return "repeated"
    if verdict.useful is None:
        return "unjudged"
    if verdict.useful:
        return "good"
    if verdict.needed is not None:
        return "unanswered" if verdict.needed else "needless"
    needless = explanation.lstrip("*\"' ").lower().startswith(NEEDLESS.lower().rstrip(":"))
    return "needless" if needless else "unanswered"
