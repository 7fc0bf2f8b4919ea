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

_Credits = Mapping[str, Mapping[int, float]]  # By trajectory id, and then by a search's step.


class Advantage(Protocol):
    """A rule that turns a group's rewards into advantages."""

    def __call__(self, group: Group) -> Advantages | Awaitable[Advantages]:
        """Return, for each member, a number for each turn, or None not to train that turn."""


class GroupAdvantage:
    """GRPO's advantage: every turn gets its trajectory's reward, standardised within the group."""

    def __call__(self, group: Group) -> list[list[float]]:
        totals = [reward.total for reward in group.rewards]
        mean = fmean(totals)
        spread = stdev(totals) + 1e-6
        return [
            [(total - mean) / spread] * len(member.trajectory.turns)
            for total, member in zip(totals, group.members, strict=True)
        ]


@dataclass(frozen=True)
class VerdictAdvantage:
    """An advantage that adds `weight` times its verdict to each search.

    No bad search gains, and no good one loses. `likelihood` is added to a rewrite that was good,
    and on its own it is the gradient of SFT. A malformed turn gets neither help, or the format's
    reward could never push it down.
    """

    weight: float = 0.5
    likelihood: float = 0.0
    credit: Callable[[Verdict], float] = lambda verdict: float(verdict.good)

    def __call__(self, group: Group) -> list[list[float | None]]:
        return _by_turn(group, self._all_credits(group), self.weight, self._clip)

    def unclipped(self, group: Group) -> list[list[float | None]]:
        """Return the advantages as they are before any is held at 0, or gains `likelihood`."""
        return _by_turn(group, self._all_credits(group), self.weight)

    def _all_credits(self, group: Group) -> _Credits:
        return {member.trajectory.id: self._credits(member) for member in group.members}

    def _credits(self, member: Graded) -> dict[int, float]:
        by_step = member.verdicts_by_step
        return {step: fmean(map(self.credit, verdicts)) for step, verdicts in by_step.items()}

    def _clip(self, member: Graded, step: int, advantage: float) -> float:
        """Keep the sign of a search's advantage from contradicting its verdict."""
        is_good = member.is_good_at(step)
        turn = member.trajectory.steps[step]
        if is_good and isinstance(turn, Turn) and not turn.well_formed:
            return advantage
        if is_good and step == member.trajectory.fork:
            return max(advantage, 0) + self.likelihood
        if step not in member.verdicts_by_step:
            return advantage
        return max(advantage, 0) if is_good else min(advantage, 0)


@dataclass(frozen=True)
class InformationGain:
    """An advantage that adds to each search `weight` times how much likelier it made the answer.

    The gain is the rise in the gold answer's mean log-prob under the `policy`, divided by the
    standard deviation of the group's gains.
    """

    policy: TokenPolicy
    questions: Mapping[str, Question]
    weight: float = 0.25

    async def __call__(self, group: Group) -> list[list[float | None]]:
        trajectories = {member.trajectory.id: member.trajectory for member in group.members}
        first = group.members[0].trajectory
        answer = self.questions[first.question_id].answers[0]

        @cache
        def logprob_after(name: str, steps: int) -> Awaitable[float]:
            prefix = replace(trajectories[name], steps=trajectories[name].steps[:steps])
            return asyncio.ensure_future(self.policy.answer_logprob(prefix, answer))

        async def gains_of(trajectory: Trajectory) -> dict[int, float]:
            steps = sorted({search.step for search in trajectory.rounds})
            pending = [logprob_after(first.id, 0)]
            for step in steps:
                # A branch shares its first steps with its parent, so they are scored only once.
                parent = trajectory.parent_id if step < (trajectory.fork or 0) else None
                pending.append(logprob_after(parent or trajectory.id, step + 1))
            logprobs = await asyncio.gather(*pending)
            rises = [after - before for before, after in pairwise(logprobs)]
            return dict(zip(steps, rises, strict=True))

        gains = await asyncio.gather(*map(gains_of, trajectories.values()))
        all_gains = [gain for by_step in gains for gain in by_step.values()]
        # Gains of less than a nat are left small, or noise would pass for information.
        spread = max(1, pstdev(all_gains or [0]))
        return _by_turn(group, dict(zip(trajectories, gains, strict=True)), self.weight / spread)


def fresh_baseline(group: Group) -> float:
    """Return the mean reward of the policy's own rollouts, which leaves out the branches."""
    rewarded = zip(group.members, group.rewards, strict=True)
    return fmean(reward.total for member, reward in rewarded if member.trajectory.parent_id is None)


def from_rewards_alone(group: Group) -> list[list[float | None]]:
    """Return the part of each turn's advantage that its reward gives, before a search's credit."""
    return _by_turn(group, {member.trajectory.id: {} for member in group.members}, weight=0)


def _by_turn(
    group: Group,
    credits: _Credits,
    weight: float,
    adjust: Callable[[Graded, int, float], float] | None = None,
) -> list[list[float | None]]:
    """Return each turn's centred reward, plus `weight` times its centred credit.

    Rewards are never divided by their spread, so their bounds survive. The policy's own rollouts
    set the baselines. At a fork the two sides are measured against each other, and what comes
    before it is trained in the parent alone. `adjust` has the last word on each advantage.
    """
    members = {member.trajectory.id: member for member in group.members}
    totals = {name: reward.total for name, reward in zip(members, group.rewards, strict=True)}
    fresh = [name for name, member in members.items() if member.trajectory.parent_id is None]
    mean_total = fresh_baseline(group)
    mean_credit = fmean([credit for name in fresh for credit in credits[name].values()] or [0])
    other_side: dict[tuple[str, int | None], str] = {}
    for name, member in members.items():
        parent, fork = member.trajectory.parent_id, member.trajectory.fork
        if parent:
            other_side[name, fork] = parent
            other_side[parent, fork] = name

    def centred(name: str, step: int) -> float:
        credit = credits[name].get(step, mean_credit)
        return totals[name] - mean_total + weight * (credit - mean_credit)

    def advantage(name: str, step: int) -> float | None:
        if step < (members[name].trajectory.fork or 0):
            return None
        value = centred(name, step)
        if (name, step) in other_side:
            value = (value - centred(other_side[name, step], step)) / 2
        return adjust(members[name], step, value) if adjust else value

    advantages = []
    for name, member in members.items():
        turns = [n for n, step in enumerate(member.trajectory.steps) if isinstance(step, Turn)]
        advantages.append([advantage(name, step) for step in turns])
    return advantages
