"""Turns a group's rewards and verdicts into an advantage for each turn."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from statistics import fmean, pstdev, stdev
from typing import Protocol

from msgspec.structs import replace

from smartsearch.agent._policy import TokenPolicy
from smartsearch.records import Graded, Group, Question, Trajectory, Turn, Verdict
from smartsearch.records._verdict import Advantages

_Credits = Mapping[str, Mapping[int, float]]  # By member, and then by a search's step.


class Advantage(Protocol):
    def __call__(self, group: Group) -> Advantages | Awaitable[Advantages]:
        """For each of the group's members, a number for each turn, or None not to train it."""


class GroupAdvantage:
    """GRPO's: every turn gets its member's reward, in standard deviations from the group's mean."""

    def __call__(self, group: Group) -> list[list[float]]:
        totals = [reward.total for reward in group.rewards]
        mean, spread = fmean(totals), stdev(totals) + 1e-6
        members = zip(totals, group.members, strict=True)
        return [[(total - mean) / spread] * len(m.trajectory.turns) for total, m in members]


@dataclass(frozen=True)
class VerdictAdvantage:
    """Each search also gets `weight` times its verdict. No bad one gains, and no good one loses.

    `likelihood` is added to a rewrite that was good. On its own it is the gradient of SFT.
    A malformed turn gets neither help, or the format's reward could never push it down.
    """

    weight: float = 0.5
    likelihood: float = 0.0
    credit: Callable[[Verdict], float] = lambda verdict: float(verdict.good)

    def __call__(self, group: Group) -> list[list[float | None]]:
        credits = {
            m.trajectory.id: {s: fmean(map(self.credit, v)) for s, v in m.verdicts_by_step.items()}
            for m in group.members
        }

        def signed(member: Graded, step: int, advantage: float) -> float:
            is_good, turn = member.is_good_at(step), member.trajectory.steps[step]
            if is_good and isinstance(turn, Turn) and not turn.well_formed:
                return advantage
            if is_good and step == member.trajectory.fork:
                return max(advantage, 0) + self.likelihood
            if step not in member.verdicts_by_step:
                return advantage
            return max(advantage, 0) if is_good else min(advantage, 0)

        return _by_turn(group, credits, self.weight, signed)


@dataclass(frozen=True)
class InformationGain:
    """Each search also gets `weight` times how much likelier it made the gold answer.

    That is the rise in the answer's mean log-prob under the `policy`, in the group's deviations.
    """

    policy: TokenPolicy
    questions: Mapping[str, Question]
    weight: float = 0.25

    async def __call__(self, group: Group) -> list[list[float | None]]:
        trajectories = [member.trajectory for member in group.members]
        first = trajectories[0]
        answer = self.questions[first.question_id].answers[0]
        prefixes = {t.id: t for t in trajectories}

        @cache
        def likelihood(name: str, steps: int) -> Awaitable[float]:
            before = replace(prefixes[name], steps=prefixes[name].steps[:steps])
            return asyncio.ensure_future(self.policy.answer_logprob(before, answer))

        async def gains(trajectory: Trajectory) -> dict[int, float]:
            steps = sorted({search.step for search in trajectory.rounds})
            owners = (trajectory.parent_id if s < (trajectory.fork or 0) else None for s in steps)
            after = (
                likelihood(o or trajectory.id, s + 1) for o, s in zip(owners, steps, strict=True)
            )
            levels = await asyncio.gather(likelihood(first.id, 0), *after)
            return {s: new - old for s, (old, new) in zip(steps, pairwise(levels), strict=True)}

        found = dict(zip(prefixes, await asyncio.gather(*map(gains, trajectories)), strict=True))
        every = [gain for by_step in found.values() for gain in by_step.values()]
        # Gains of less than a nat are left small, or noise would pass for information.
        return _by_turn(group, found, self.weight / max(1, pstdev(every or [0])))


def _by_turn(
    group: Group,
    credits: _Credits,
    weight: float,
    adjust: Callable[[Graded, int, float], float] = lambda _, __, advantage: advantage,
) -> list[list[float | None]]:
    """Rewards are centred and never divided by their spread, so their bounds survive.

    The policy's own rollouts set the baselines. At a fork the two sides are measured against each
    other, and what comes before it is trained in the parent alone.
    """
    members = {member.trajectory.id: member for member in group.members}
    totals = {name: reward.total for name, reward in zip(members, group.rewards, strict=True)}
    fresh = [name for name, member in members.items() if member.trajectory.parent_id is None]
    usual_total = fmean(totals[name] for name in fresh)
    usual_credit = fmean([credit for name in fresh for credit in credits[name].values()] or [0])
    rivals: dict[tuple[str, int | None], str] = {}
    for name, member in members.items():
        if parent := member.trajectory.parent_id:
            fork = member.trajectory.fork
            rivals[name, fork], rivals[parent, fork] = parent, name

    def value(name: str, step: int) -> float:
        credit = credits[name].get(step, usual_credit)
        return totals[name] - usual_total + weight * (credit - usual_credit)

    def advantage(name: str, step: int) -> float | None:
        if step < (members[name].trajectory.fork or 0):
            return None
        rival = rivals.get((name, step))
        own = (value(name, step) - value(rival, step)) / 2 if rival else value(name, step)
        return adjust(members[name], step, own)

    return [
        [advantage(name, n) for n, step in enumerate(m.trajectory.steps) if isinstance(step, Turn)]
        for name, m in members.items()
    ]
