"""Hands the rounds on which a small judge is unsure to another judge."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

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
        second = await self.second.assess(question, rounds)
        if assessment and second and second.answered is not None and second.needed is None:
            # The second says only whether the round is answered, so `needed` stays the first's.
            is_needless = assessment.needed is not None and not assessment.needed
            return assessment if is_needless else replace(second, needed=assessment.needed)
        return second or assessment

    async def explain(self, question: Question, rounds: Sequence[Round]) -> str:
        assessment = await self.first.assess(question, rounds)
        decider = self.first if _is_sure(assessment) else self.second
        return await decider.explain(question, rounds)


def _is_sure(assessment: Assessment | None) -> bool:
    return assessment is not None and not assessment.unsure
