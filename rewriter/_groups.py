"""Builds the groups of rollouts that GRPO trains on."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from judge import Advantage, GroupAdvantage, RewardRule
from rewriter._query_groups import QueryGroups, query_advantages
from rewriter._replay import Replayer
from smartsearch.base import derive_seed
from smartsearch.records import Graded, Group, Question, Repair, Repaired, Reward, Trajectory, Turn
from smartsearch.records._verdict import Advantages
from smartsearch.runs._outages import OutageMeter


@dataclass(frozen=True)
class GroupBuilder:
    """Builds groups of `size` rollouts: fresh ones, each followed by up to `branches` repairs.

    A group depends on its question and its training step alone, never on its place in the batch.
    """

    replayer: Replayer
    reward: Callable[[Graded], Reward] = field(default_factory=RewardRule)
    size: int = 8
    branches: int = 1
    outages: OutageMeter = field(default_factory=lambda: OutageMeter("RL's rollouts"))

    async def build(self, question: Question, step: int, repeat: int = 0) -> Group:
        """Return a group for this question, with its rewards.

        `repeat` counts the groups that this training step has already started for the question.
        """
        # The purpose goes into each rollout's id, which seeds its sampling.
        purpose = f"rl{step}.{repeat}" if repeat else f"rl{step}"
        members: list[Graded] = []
        repairs: list[Repair] = []
        started = 0
        # A rollout may give fewer branches than it was allowed, so more rollouts fill the gaps.
        while len(members) < self.size:
            rollouts = []
            for branches in self._allot_branches(places=self.size - len(members)):
                start = Trajectory.start(question, purpose, started)
                rollouts.append(self._roll_out(question, start, branches))
                started += 1
            for rollout in await asyncio.gather(*rollouts):
                members += rollout.members
                # A branch is stored once, among the members.
                repairs += [replace(repair, branch=None) for repair in rollout.repairs]
        rewards = tuple(self.reward(member) for member in members)
        return Group(step, tuple(members), rewards, tuple(repairs))

    def _allot_branches(self, places: int) -> list[int]:
        """Plan the fewest fresh rollouts that can fill the places, and return each one's branches.

        With 5 places and `branches=1`, that is [1, 1, 0].
        """
        fresh = math.ceil(places / (1 + self.branches))
        spare = places - fresh
        allotted = []
        for _ in range(fresh):
            allotted.append(min(self.branches, spare))
            spare -= allotted[-1]
        return allotted

    async def _roll_out(self, question: Question, start: Trajectory, branches: int) -> Repaired:
        return await self.outages.retry(lambda: self.replayer.roll_out(question, start, branches))


@dataclass(frozen=True)
class MixedGroups:
    """Builds query groups for a `share` of the questions drawn, and whole rollouts for the rest.

    Whole rollouts get the `usual_advantage`, and query groups the `query_advantage`.
    """

    rollouts: GroupBuilder
    queries: QueryGroups
    share: float
    usual_advantage: Advantage | None = None
    query_advantage: Advantage | None = None

    async def build(self, question: Question, step: int, repeat: int = 0) -> Group:
        chance = random.Random(derive_seed(question.id, step, repeat)).random()
        builder = self.queries if chance < self.share else self.rollouts
        return await builder.build(question, step, repeat)

    def advantages(self, group: Group) -> Advantages | Awaitable[Advantages]:
        if group.shared_steps is None:
            return (self.usual_advantage or GroupAdvantage())(group)
        if self.query_advantage is None:
            return query_advantages(group)
        return _without_shared_turns(group, self.query_advantage)


async def _without_shared_turns(group: Group, advantage: Advantage) -> Advantages:
    """Return a query group's advantages, with the turns that all its members share masked."""
    result = advantage(group)
    rows = await result if isinstance(result, Awaitable) else result
    shared_steps = group.members[0].trajectory.steps[: group.shared_steps]
    shared = sum(isinstance(step, Turn) for step in shared_steps)
    return [[None if turn < shared else value for turn, value in enumerate(row)] for row in rows]
