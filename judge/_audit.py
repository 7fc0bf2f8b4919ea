"""The verdict on each query of a log, in the terms that a search team reads."""

import asyncio
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from judge._grader import AMBIGUOUS, Grader, each_in_context, with_feedback
from judge._usefulness import NEEDLESS
from smartsearch.base import OutageError
from smartsearch.base._text import mentions, normalize_words, written_words
from smartsearch.evaluation._answer_judge import F1Threshold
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
    """Grade a trajectory as training does, and explain each verdict."""
    if not question.answers:  # No model is paid to compare an answer with nothing.
        grader = dataclasses.replace(grader, answers=F1Threshold())
    graded = await grader.grade(question, trajectory)
    histories = each_in_context(trajectory)

    async def describe(number: int, verdict: Verdict) -> Finding:
        rounds = histories[number - 1]
        search = rounds[-1]
        explanation = await _explanation(grader, question, rounds, verdict)
        status = status_of(verdict, explanation)
        # A judge that says only whether a search is useful tells the rest by its reason.
        answered, needed = _IMPLIED.get(status if explanation or verdict.good else "", (None, None))
        is_unsplit = any(p.id.startswith(UNSPLIT) for p in search.passages)
        return Finding(
            trajectory.id,
            number,
            trajectory.question,
            search.query,
            status,
            None if verdict.novel and is_unsplit else verdict.novel,
            None if verdict.unjudged else verdict.good,
            verdict.probability,
            explanation,
            search.passages,
            answered if verdict.answered is None else verdict.answered,
            needed if verdict.needed is None else verdict.needed,
            verdict.ambiguous,
            verdict.namesakes,
            repeats=None if verdict.novel else repeated_round(rounds, number),
            answer=trajectory.answer,
            correct=graded.correct if question.answers else None,
        )

    numbered = enumerate(graded.verdicts, start=1)
    return await asyncio.gather(*(describe(number, verdict) for number, verdict in numbered))


async def _explanation(
    grader: Grader, question: Question, rounds: Sequence[Round], verdict: Verdict
) -> str:
    """Return the reason for a verdict, or "" if the judge failed to give one."""
    if verdict.useful is not False:
        return "" if verdict.unjudged else with_feedback(verdict)
    try:  # The reason tells a needless query from an unanswered one.
        return await grader.explain(question, rounds, verdict)
    except OutageError as error:
        grader.outages.failed(error)
        return ""


def verdicts_key(grader: Grader, trajectories: Iterable[Trajectory]) -> object:
    """The cache key of a log's verdicts. Those stored without regard to its resets are not used."""
    has_resets = any(each.forgotten(len(each.steps)) for each in trajectories)
    return (grader.cache_key, "resets") if has_resets else grader.cache_key


def is_beyond_f1(question: Question, answer: str | None) -> bool:
    """Other agents answer in sentences, which F1 would call wrong however right they are."""
    text = answer or ""
    overlaps = (mentions(text, gold) or mentions(gold, text) for gold in question.answers)
    return len(list(written_words(text))) > _SHORT_ANSWER or any(overlaps)


def repeated_round(rounds: Sequence[Round], number: int) -> int:
    """The number of the earliest round that shares most with the last, which is round `number`."""
    *earlier, last = (
        {normalize_words(text) for text in [p.contents for p in search.passages] or [search.query]}
        for search in rounds
    )
    closest = max(range(len(earlier)), key=lambda place: len(earlier[place] & last), default=0)
    return number - len(earlier) + closest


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
    reasons = (finding.explanation for finding in findings if finding.status != "good")
    return all(reason and not reason.startswith(AMBIGUOUS) for reason in reasons)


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
