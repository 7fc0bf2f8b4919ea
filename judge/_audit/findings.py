"""The verdict on each query of a log, in the terms that a search team reads."""

import asyncio
import copyreg
import dataclasses
from collections.abc import Sequence

from msgspec import UNSET, Struct, UnsetType

from judge._faults import UNSURE, Fault, Status, audit_status_of
from judge._grader import AMBIGUOUS, Grader, each_in_context, with_feedback
from smartsearch.base import OutageError
from smartsearch.base._text import normalize_words
from smartsearch.evaluation._answer_judge import F1Threshold
from smartsearch.logs._passages import UNSPLIT
from smartsearch.records import Aspect, Passage, Question, Round, Trajectory, Verdict
from smartsearch.records._trajectory import SEARCH

FORMAT = 1
# Findings are pickled, and pickle would search every loaded module for the name UNSET.
copyreg.pickle(UnsetType, lambda _: (UnsetType, ()))


class Finding(Struct, frozen=True):
    """What an audit found about one query. It is a row of `verdicts.jsonl`."""

    trajectory: str
    round: int  # Counts from 1.
    question: str
    query: str
    status: Status
    novel: bool | None  # None where the log's results could not be split into passages.
    useful: bool | None  # None if it is unjudged or unsure. A repeat is never useful.
    probability: float | None
    explanation: str
    passages: tuple[Passage, ...]
    answered: Aspect | None = None
    needed: Aspect | None = None
    ambiguous: Aspect | None = None
    namesakes: tuple[str, ...] = ()
    format: int = FORMAT
    repeats: int | None = None  # The earlier round that this one repeats.
    answer: str | None = None  # The trajectory's final answer.
    correct: bool | None = None
    fault: Fault | None = None
    better_query: str = ""
    causes: tuple[str, ...] = ()
    history: tuple[str, ...] | UnsetType = UNSET  # A row has it only after earlier turns.


async def examine(grader: Grader, question: Question, trajectory: Trajectory) -> list[Finding]:
    """Grade a trajectory as training does, and explain each verdict."""
    if not question.answers:  # No model should be paid to compare an answer with nothing.
        grader = dataclasses.replace(grader, answers=F1Threshold())
    graded = await grader.grade(question, trajectory)
    histories = each_in_context(trajectory)

    async def describe(number: int, verdict: Verdict) -> Finding:
        rounds = histories[number - 1]
        search = rounds[-1]
        explanation = await _explanation(grader, question, rounds, verdict)
        answered, needed = _implied_aspects(verdict, explanation)
        is_unsplit = any(passage.id.startswith(UNSPLIT) for passage in search.passages)
        return Finding(
            trajectory=trajectory.id,
            round=number,
            question=trajectory.question,
            history=trajectory.history or UNSET,
            query=search.query,
            status=audit_status_of(verdict, explanation),
            novel=None if verdict.novel and is_unsplit else verdict.novel,
            useful=None if verdict.unjudged or verdict.unsure else verdict.good,
            probability=verdict.probability,
            explanation=explanation,
            passages=search.passages,
            answered=answered if verdict.answered is None else verdict.answered,
            needed=needed if verdict.needed is None else verdict.needed,
            ambiguous=verdict.ambiguous,
            namesakes=verdict.namesakes,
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
    if verdict.unjudged:
        return ""
    if verdict.unsure:
        return with_feedback(verdict, UNSURE)
    if verdict.useful is not False:
        return with_feedback(verdict)
    try:
        return await grader.explain(question, rounds, verdict)
    except OutageError as error:
        grader.outages.failed(error)
        return ""


def _implied_aspects(verdict: Verdict, explanation: str) -> tuple[Aspect | None, Aspect | None]:
    """Infer `answered` and `needed`, for a judge that says only whether a search was useful."""
    status = audit_status_of(verdict, explanation)
    if status == "good":
        return Aspect(True), Aspect(True)
    if explanation and status == "needless":
        return None, Aspect(False)
    if explanation and status == "unanswered":
        return Aspect(False), None
    return None, None


def repeated_round(rounds: Sequence[Round], number: int) -> int:
    """Return the number of the earliest round that shares most with the last, round `number`."""

    def contents(search: Round) -> set[str]:
        texts = [passage.contents for passage in search.passages] or [search.query]
        return {normalize_words(text) for text in texts}

    *earlier, last = map(contents, rounds)
    closest = max(range(len(earlier)), key=lambda place: len(earlier[place] & last), default=0)
    return number - len(earlier) + closest


def failures(trajectory: Trajectory) -> list[Finding]:
    """Return the searches that got an error. Each has the number of the next graded round."""
    failed = []
    number = 1
    for turn in trajectory.turns:
        for call, reply in zip(turn.calls, turn.observations, strict=False):
            if call.name != SEARCH:
                continue
            if not reply.refused:
                number += 1
                continue
            finding = Finding(
                trajectory=trajectory.id,
                round=number,
                question=trajectory.question,
                history=trajectory.history or UNSET,
                query=call.arguments.get("query", ""),
                status="failed",
                novel=False,
                useful=None,
                probability=None,
                explanation=reply.message,
                passages=(),
                answer=trajectory.answer,
            )
            failed.append(finding)
    return failed


def is_fully_explained(findings: Sequence[Finding]) -> bool:
    """Return whether the judge gave every verdict, and every reason that it was asked for."""
    reasons = (finding.explanation for finding in findings if finding.status != "good")
    # The note on namesakes comes last, so it is first only where the judge's reason is missing.
    return all(reason and not reason.startswith(AMBIGUOUS) for reason in reasons)
