"""Hands the rounds on which a small judge is unsure to another judge."""

from collections.abc import Sequence
from dataclasses import dataclass

from judge._usefulness import Assessment, UsefulnessJudge
from smartsearch.base._parts import Part
from smartsearch.records import Question, Round


@dataclass(frozen=True)
class SecondOpinion(Part):
    """A judge that takes the verdict of `first` where that is sure, and otherwise asks `second`."""

    first: UsefulnessJudge
    second: UsefulnessJudge

    async def assess(self, question: Question, rounds: Sequence[Round]) -> Assessment | None:
        assessment = await self.first.assess(question, rounds)
        if _is_sure(assessment):
            return assessment
        return await self.second.assess(question, rounds) or assessment

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        assessment = await self.first.assess(question, rounds)
        decider = self.first if _is_sure(assessment) else self.second
        return await decider.explain(question, rounds)


def _is_sure(assessment: Assessment | None) -> bool:
    return assessment is not None and not assessment.unsure
