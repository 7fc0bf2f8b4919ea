"""What GRPO trains on: which questions are drawn, their groups' advantages, and the refills.

Nothing here knows verl. `_verl_rollouts.py` hands it the groups that are built here.
"""

import heapq
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from smartsearch.base import SmartSearchError, derive_seed
from smartsearch.records import Graded, Group, Question
from smartsearch.records._verdict import Advantages
from smartsearch.train._curriculum import Curriculum
from smartsearch.train._jobs import GrpoSettings


@dataclass(frozen=True)
class Rollouts:
    """The functions that give GRPO its groups and their advantages.

    `group` is given a question, the step, and how many groups that step has begun for it.
    With no `advantage`, verl's estimator decides.
    `validate` answers a held-out question, and the checkpoint with the best `best_by` is exported.
    `load` loads other models first, because the sampler then claims the free GPU memory.
    With no `curriculum`, each question comes once an epoch.
    """

    group: Callable[[Question, int, int], Awaitable[Group]]
    advantage: Callable[[Group], Advantages | Awaitable[Advantages]] | None = None
    validate: Callable[[Question], Awaitable[Graded]] | None = None
    best_by: Literal["f1", "accuracy"] = "f1"
    load: Callable[[], Awaitable[None]] | None = None
    curriculum: Curriculum | None = None


class GroupSource:
    """Draws each step's questions, and builds a group with its advantages for each of them."""

    def __init__(
        self, rollouts: Rollouts, questions: Sequence[Question], settings: GrpoSettings, seed: int
    ) -> None:
        self._rollouts = rollouts
        self._questions = questions
        self._settings = settings
        self._seed = seed
        self._weights: Sequence[float] | None = None  # The curriculum's, at the latest step.
        # A counter for each question id and step.
        self._repeats: dict[tuple[str, int], Iterator[int]] = defaultdict(itertools.count)

    def inform_curriculum(self, groups: Iterable[Group]) -> None:
        """Show these groups to the curriculum, if there is one."""
        if self._rollouts.curriculum:
            for group in groups:
                if group.has_outcomes:
                    self._rollouts.curriculum.add(group)

    def draw_questions(self, step: int, batch: Sequence[int]) -> list[Question]:
        """Return a step's questions. `batch` has the indexes of the next ones in the epoch.

        With a curriculum, only the size of `batch` is kept, and the questions are drawn by weight.
        """
        if self._rollouts.curriculum:
            self._weights = self._rollouts.curriculum.weights(self._questions, step)
            batch = draw(self._weights, len(batch), derive_seed(self._seed, step, batch))
        return [self._questions[index] for index in batch]

    def next_repeat(self, question: Question, step: int) -> int:
        """Number this step's groups of one question from 0, so that each gets seeds of its own."""
        return next(self._repeats[question.id, step])

    async def build(self, question: Question, step: int, repeat: int) -> Group:
        """Build a group that has a signal to learn from, such as rewards that differ.

        A group with none is replaced by one for a newly drawn question, up to `refills` times.
        """
        wasted_tokens: list[int] = []  # One count for each group that was replaced.
        while True:
            group = await self._rollouts.group(question, step, repeat)
            self._check_size(group)
            group = await self._with_advantages(group)
            self.inform_curriculum([group])
            if group.has_signal or len(wasted_tokens) == self._settings.refills:
                return replace(group, passed_over=tuple(wasted_tokens))
            wasted_tokens.append(group.sampled_tokens)
            question = self._draw_refill(derive_seed(self._seed, step, question.id, repeat))
            repeat = self.next_repeat(question, step)

    def _draw_refill(self, seed: int) -> Question:
        if self._weights is None:
            return self._questions[seed % len(self._questions)]
        (index,) = draw(self._weights, 1, seed)
        return self._questions[index]

    def _check_size(self, group: Group) -> None:
        size = self._settings.group_size
        if len(group.members) != size:
            raise SmartSearchError(
                f"A group has {len(group.members)} members, and group_size={size}. They must agree."
            )

    async def _with_advantages(self, group: Group) -> Group:
        if self._rollouts.advantage is None:
            return group
        result = self._rollouts.advantage(group)
        rows = await result if isinstance(result, Awaitable) else result
        advantages = tuple(_as_floats(row) for row in rows)
        turn_counts = [len(member.trajectory.turns) for member in group.members]
        are_finite = math.isfinite(sum(value or 0 for row in advantages for value in row))
        if [len(row) for row in advantages] != turn_counts or not are_finite:
            raise SmartSearchError(
                "An advantage must give a finite number for each turn. The members have "
                f"{turn_counts} turns, and it gave {advantages!s:.300}."
            )
        return replace(group, advantages=advantages)


def _as_floats(row: Iterable[float | None]) -> tuple[float | None, ...]:
    return tuple(None if value is None else float(value) for value in row)


def draw(weights: Sequence[float], count: int, seed: int) -> list[int]:
    """Draw `count` different indexes, each with a chance in proportion to its weight."""
    generator = random.Random(seed)
    # Each index waits for a random time, at the rate of its weight, and the earliest ones win.
    waits = [generator.expovariate(weight) for weight in weights]
    return heapq.nsmallest(count, range(len(weights)), key=waits.__getitem__)
