"""Rewrites a bad query, really searches it, and lets the policy go on: for a pair, or a group."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from judge import Grader, RewardRule
from rewriter._rewriters import Rewriter, reason_to_discard
from smartsearch._runs.outages import OutageMeter
from smartsearch.agent import Agent
from smartsearch.agent._policy import TokenPolicy
from smartsearch.records import (
    Graded,
    Group,
    Pair,
    Question,
    Repair,
    Repaired,
    Reward,
    Trajectory,
    Turn,
)


@dataclass(frozen=True)
class Replayer:
    """Rolls out, grades, and repairs the bad rounds. With no `rewriter` it repairs none."""

    agent: Agent
    grader: Grader
    rewriter: Rewriter | None

    async def roll_out(
        self, question: Question, start: Trajectory, branches: int | None = None
    ) -> Repaired:
        """A fresh rollout, with a branch at each bad round or at the earliest `branches`."""
        original = await self.grader.grade(question, await self.agent.run(start))
        bad = [n for n, v in enumerate(original.verdicts) if not v.good and not v.unjudged]
        wanted = len(bad) if branches is None else branches
        repairs: list[Repair] = []
        # A discarded rewrite passes its place on to the next bad round.
        while self.rewriter and (
            due := bad[len(repairs) :][: wanted - sum(r.branch is not None for r in repairs)]
        ):
            repairs += await asyncio.gather(*(self.repair(question, original, n) for n in due))
        return Repaired(original, tuple(repairs))

    async def repair(self, question: Question, parent: Graded, bad_round: int) -> Repair:
        assert self.rewriter is not None
        trajectory = parent.trajectory
        rounds = trajectory.rounds[: bad_round + 1]
        explanation = await self.grader.explain(question, rounds, parent.verdicts[bad_round])
        query = (await self.rewriter.rewrite(trajectory, bad_round, explanation)).strip()
        repair = Repair(trajectory.id, bad_round, explanation, query)
        if reason := reason_to_discard(query, question, rounds):
            return replace(repair, discarded=reason)
        branch = await self.agent.run(self._fork(trajectory, rounds[-1].step, query))
        graded = await self.grader.grade(question, branch, parent.verdicts[:bad_round])
        return replace(repair, branch=graded)

    def _fork(self, parent: Trajectory, step: int, query: str) -> Trajectory:
        turn = parent.steps[step]
        assert isinstance(turn, Turn)
        before, policy = replace(parent, steps=parent.steps[:step]), self.agent.policy
        if isinstance(policy, TokenPolicy):
            rewritten = policy.renderer.with_query(before, turn, query)
        else:
            rewritten = turn.with_query(query)
        return replace(
            parent,
            id=f"{parent.id}/fork{step}",
            steps=(*before.steps, rewritten),
            stop=None,
            parent_id=parent.id,
            fork=step,
        )


@dataclass(frozen=True)
class GroupBuilder:
    """Builds GRPO's groups: fresh rollouts, each followed by the replays of its rewrites.

    A group depends on its question and step alone, never on its place in the batch.
    """

    replayer: Replayer
    reward: Callable[[Graded], Reward] = field(default_factory=RewardRule)
    size: int = 8
    branches: int = 1
    outages: OutageMeter = field(default_factory=lambda: OutageMeter("RL's rollouts"))

    async def build(self, question: Question, step: int, repeat: int = 0) -> Group:
        """`repeat` counts the groups that this step has already started for the question."""
        purpose = f"rl{step}.{repeat}" if repeat else f"rl{step}"
        families: list[Repaired] = []
        while places := self.size - sum(len(family.members) for family in families):
            fresh = math.ceil(places / (1 + self.branches))
            spare = places - fresh
            families += await asyncio.gather(
                *(
                    self._roll_out(
                        question,
                        Trajectory.start(question, purpose, len(families) + n),
                        branches=min(self.branches, max(0, spare - n * self.branches)),
                    )
                    for n in range(fresh)
                )
            )
        members = tuple(member for family in families for member in family.members)
        repairs = tuple(replace(r, branch=None) for family in families for r in family.repairs)
        return Group(step, members, tuple(map(self.reward, members)), repairs)

    async def _roll_out(self, question: Question, start: Trajectory, branches: int) -> Repaired:
        return await self.outages.retry(lambda: self.replayer.roll_out(question, start, branches))


def rank(first: Graded, second: Graded, by_queries: bool = True) -> Pair | None:
    """The answer decides. Between like answers the queries do, if all of them were judged."""
    if first.correct != second.correct:
        rule, lead = "correct beats wrong", first.correct - second.correct
    elif not (by_queries and first.fully_judged and second.fully_judged):
        return None
    elif first.correct:
        rule, lead = "fewer bad rounds", second.bad_rounds - first.bad_rounds
    else:
        rule, lead = "more good rounds", first.good_rounds - second.good_rounds
    if not lead:
        return None
    return Pair(first, second, rule) if lead > 0 else Pair(second, first, rule)
