"""Grades a trajectory: its answer, and each of its searches, once."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from judge._novelty import NoveltyRule, novelty_feedback
from judge._usefulness import UsefulnessJudge
from smartsearch._errors import OutageError, UnreadableError
from smartsearch._evaluation.answers import AnswerJudge
from smartsearch._records.question import Question
from smartsearch._records.trajectory import Round, Trajectory
from smartsearch._records.verdict import Graded, Verdict
from smartsearch._runs.outages import OutageMeter


@dataclass(frozen=True)
class Grader:
    """No reward may rest on an outage, so it is raised. If `lenient`, the round stays unjudged."""

    novelty: NoveltyRule
    usefulness: UsefulnessJudge
    answers: AnswerJudge
    outages: OutageMeter
    lenient: bool = False

    async def grade(
        self, question: Question, trajectory: Trajectory, known: Sequence[Verdict] = ()
    ) -> Graded:
        """`known` holds the verdicts of the first rounds, which a branch has from its parent."""
        rounds = trajectory.rounds
        fresh = await asyncio.gather(
            *(self.verdict(question, rounds[: n + 1]) for n in range(len(known), len(rounds)))
        )
        return Graded(trajectory, await self.is_correct(question, trajectory), (*known, *fresh))

    async def is_correct(self, question: Question, trajectory: Trajectory) -> bool:
        answer = trajectory.answer
        return await self.answers.is_correct(question, answer) if answer else False

    async def verdict(self, question: Question, rounds: Sequence[Round]) -> Verdict:
        """The last round's verdict. If the judge's reply is of no use, the round stays unjudged."""
        verdict = self.novelty.check(rounds)
        if not verdict.novel:
            return verdict
        try:
            assessment = await self.usefulness.assess(question, rounds)
        except OutageError as error:
            if not (self.lenient or isinstance(error, UnreadableError)):
                raise
            self.outages.failed(error)
            return verdict
        self.outages.succeeded()
        if assessment is None:
            return verdict
        return replace(verdict, useful=assessment.useful, probability=assessment.probability)

    async def explain(self, question: Question, rounds: Sequence[Round], verdict: Verdict) -> str:
        """Why the last round is bad: the rule's feedback, then the judge's."""
        try:
            reason = await self.usefulness.explain(question, rounds)
        except UnreadableError as error:
            self.outages.failed(error)
            reason = ""
        return f"{novelty_feedback(verdict)} {reason}".strip()
