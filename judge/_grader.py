"""Grades a trajectory: its answer, and each search by the novelty rule and then by a judge."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from judge._usefulness import UsefulnessJudge
from smartsearch._base import OutageError, UnreadableError
from smartsearch._base.hashing import key_of
from smartsearch._base.text import normalize_words
from smartsearch._evaluation.answer_judge import AnswerJudge, F1Threshold
from smartsearch._runs.outages import OutageMeter
from smartsearch.records import Graded, Question, Round, Trajectory, Verdict


@dataclass(frozen=True)
class NoveltyRule:
    """Passages are the same when their normalised text is, whatever their ids or pages."""

    max_repeated: int = 1

    def check(self, rounds: Sequence[Round]) -> Verdict:
        """The last round's verdict, with its usefulness still open."""
        *earlier, current = rounds
        seen = {normalize_words(p.contents) for past in earlier for p in past.passages}
        repeated = sum(normalize_words(p.contents) in seen for p in current.passages)
        if current.passages:  # However few they are, one of them must be new.
            return Verdict(repeated <= min(self.max_repeated, len(current.passages) - 1), repeated)
        asked = {normalize_words(past.query) for past in earlier}
        return Verdict(normalize_words(current.query) not in asked, repeated)


def novelty_feedback(verdict: Verdict) -> str:
    if verdict.novel:
        return ""
    if verdict.repeated:
        return f"Earlier searches had already returned {verdict.repeated} of these passages."
    return "This query was tried before, and it finds nothing."


@dataclass(frozen=True)
class Grader:
    """Gives each search a verdict, and says whether the answer is correct.

    No reward may rest on an outage, so it is raised. If `lenient`, the round stays unjudged.
    """

    usefulness: UsefulnessJudge
    novelty: NoveltyRule = NoveltyRule()
    answers: AnswerJudge = field(default_factory=F1Threshold)
    outages: OutageMeter = field(default_factory=lambda: OutageMeter("the judge"))
    lenient: bool = False

    @property
    def cache_key(self) -> object:
        """All that shapes a verdict. Limits, prices and keys do not."""
        return key_of(self.usefulness), self.novelty.max_repeated, self.answers.cache_key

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
