"""Which questions RL draws next."""

import heapq
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import fsum
from statistics import fmean
from typing import Protocol

from smartsearch.records import Group, Question


class Curriculum(Protocol):
    def add(self, group: Group) -> None:
        """It is shown every group, in no certain order."""

    def weights(self, questions: Sequence[Question], step: int) -> Sequence[float]:
        """How likely each is to be drawn for that step. All are above 0."""


@dataclass
class PassRateCurriculum:
    """Prefers questions that pass half of the time, since only those give a group a signal.

    A group is worth 4p(1 - p) at a pass rate of p, and counts `memory` times as much with each
    step. Until its own groups say otherwise, a question is worth what those of its `type` are.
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
        by_question, by_type = defaultdict(list), defaultdict(list)
        for name, when, worth in self._seen:
            by_question[name].append(seen := (self.memory ** (step - when), worth))
            by_type[types[name]].append(seen)
        usual = {kind: _mean(by_type[kind], 1) for kind in set(types.values())}
        return [self.floor + _mean(by_question[q.id], usual[q.type]) for q in questions]


def _mean(seen: Sequence[tuple[float, float]], prior: float, strength: float = 0.25) -> float:
    """One fresh group outweighs the prior four to one."""
    total = fsum(weight * worth for weight, worth in seen)
    return (strength * prior + total) / (strength + fsum(weight for weight, _ in seen))


def draw(weights: Sequence[float], count: int, seed: int) -> list[int]:
    """That many different places, each in proportion to its weight."""
    chance = random.Random(seed)
    waits = [chance.expovariate(weight) for weight in weights]
    return heapq.nsmallest(count, range(len(weights)), key=waits.__getitem__)
