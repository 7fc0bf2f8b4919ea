"""Which questions RL draws next."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import fsum
from statistics import fmean
from typing import Protocol

from smartsearch.records import Group, Question

_PRIOR_WEIGHT = 0.25  # One fresh group outweighs the prior four to one.


class Curriculum(Protocol):
    """Decides how likely each question is to be drawn, from the groups that it has seen."""

    def add(self, group: Group) -> None:
        """Take note of a group. Every group is added, in no certain order."""

    def weights(self, questions: Sequence[Question], step: int) -> Sequence[float]:
        """Return each question's weight in the draw for this step. All are above 0."""


@dataclass
class PassRateCurriculum:
    """Prefers questions that pass half of the time, since only those give a group a signal.

    A group is worth 4p(1 - p) at a pass rate of p. With each step, its weight is multiplied by
    `memory`. A question with no groups yet is worth as much as the others of its `type`.
    """

    memory: float = 0.9
    floor: float = 0.05
    _seen: list[tuple[str, int, float]] = field(default_factory=list)

    def add(self, group: Group) -> None:
        rate = fmean(member.correct for member in group.members)
        question = group.members[0].trajectory.question_id
        self._seen.append((question, group.step, 4 * rate * (1 - rate)))

    def weights(self, questions: Sequence[Question], step: int) -> list[float]:
        types = {question.id: question.type for question in questions}
        by_question = defaultdict(list)
        by_type = defaultdict(list)
        for question_id, seen_at, worth in self._seen:
            weight = self.memory ** (step - seen_at)
            by_question[question_id].append((weight, worth))
            by_type[types[question_id]].append((weight, worth))
        priors = {kind: _mean(by_type[kind], prior=1) for kind in set(types.values())}
        return [self.floor + _mean(by_question[q.id], priors[q.type]) for q in questions]


def _mean(seen: Sequence[tuple[float, float]], prior: float) -> float:
    """Return the weighted mean of the prior and of these pairs of a weight and a worth."""
    total = fsum(weight * worth for weight, worth in seen)
    return (_PRIOR_WEIGHT * prior + total) / (_PRIOR_WEIGHT + fsum(weight for weight, _ in seen))
