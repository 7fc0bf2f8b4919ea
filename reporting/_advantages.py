"""Explains the advantages that the trainer stored with a group.

The page shows only the stored numbers. A rule explains them only if, run again on the group, it
gives those very numbers, so no change of the settings can make an explanation false.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean, stdev

from judge import GroupAdvantage, RewardRule, VerdictAdvantage
from judge._advantages import fresh_baseline, from_rewards_alone
from rewriter._query_groups import query_advantages
from smartsearch.records import Group
from smartsearch.records._verdict import Advantages

_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Explanation:
    """A group's rule in words. `reason` is given a member's place and that of one of its turns."""

    rule: str
    reason: Callable[[int, int], str] = lambda member, turn: ""


def explain_advantages(group: Group, by_information_gain: bool) -> Explanation:
    """Find the rule that gave the group's advantages. Gains in information were not stored."""
    if not group.advantages:
        return Explanation("Its advantages were not stored: verl computed them from these rewards.")
    if not group.has_signal:
        return Explanation("Its rewards are equal and its advantages 0, so it teaches nothing.")
    if group.shared_steps is not None and _are_equal(group.advantages, query_advantages(group)):
        return _by_query(group)
    if _are_equal(group.advantages, GroupAdvantage()(group)):
        return _by_trajectory(group)
    for rule in _verdict_rules(group):
        if _are_equal(group.advantages, rule(group)):
            return _by_verdict(group, rule)
    if by_information_gain and _credits_only_searches(group):
        return _by_information_gain(group)
    return Explanation("Its advantages come from a rule of the run's own.")


def _by_query(group: Group) -> Explanation:
    mean = fmean(reward.total for reward in group.rewards)

    def reason(member: int, turn: int) -> str:
        if group.advantages[member][turn] is None:
            return "All the queries share this turn."
        return f"Its reward, {group.rewards[member].total:.2f}, less the baseline, {mean:.2f}."

    return Explanation(f"The baseline is {mean:.2f}, the mean reward of all its queries.", reason)


def _by_trajectory(group: Group) -> Explanation:
    totals = [reward.total for reward in group.rewards]
    mean, deviation = fmean(totals), stdev(totals)

    def reason(member: int, turn: int) -> str:
        gap = totals[member] - mean
        return f"{gap:+z.2f} for its reward against the baseline, divided by {deviation:.2f}."

    rule = (
        f"The baseline is {mean:.2f}, the mean reward of all its rollouts, and their standard "
        f"deviation is {deviation:.2f}. All turns of a rollout get the same advantage."
    )
    return Explanation(rule, reason)


def _by_verdict(group: Group, rule: VerdictAdvantage) -> Explanation:
    unclipped = rule.unclipped(group)
    terms = _terms(group, unclipped, "verdict")

    def reason(member: int, turn: int) -> str:
        total, stored = unclipped[member][turn], group.advantages[member][turn]
        text = terms(member, turn)
        if total is None or stored is None:
            return text
        if stored < total - _TOLERANCE:
            return f"{text} A bad search never gains, so that is held at 0."
        if total < -_TOLERANCE and stored > total + _TOLERANCE:
            text += " A good turn never loses, so that is raised to 0."
        bonus = stored - max(total, 0)
        if bonus > _TOLERANCE:
            text += f" As a good repair, it gets {bonus:+z.2f} more."
        return text

    searches = "A search also gains or loses by how its verdict compares with theirs."
    return Explanation(f"{_describe_baseline(group)} {searches}", reason)


def _by_information_gain(group: Group) -> Explanation:
    searches = "A search also gains or loses by how much likelier than theirs it made the answer."
    reason = _terms(group, group.advantages, "information gain")
    return Explanation(f"{_describe_baseline(group)} {searches}", reason)


def _describe_baseline(group: Group) -> str:
    has_branches = any(member.trajectory.parent_id for member in group.members)
    rollouts = "the rollouts that are not branches" if has_branches else "its rollouts"
    return f"The baseline is {fresh_baseline(group):.2f}, the mean reward of {rollouts}."


def _terms(group: Group, totals: Advantages, credit_name: str) -> Callable[[int, int], str]:
    """Return a function that splits a turn's total into its reward's term and its credit's."""
    from_rewards = from_rewards_alone(group)
    numbers = member_numbers(group)

    def terms(member: int, turn: int) -> str:
        total, from_reward = totals[member][turn], from_rewards[member][turn]
        if total is None or from_reward is None:
            parent = group.members[member].trajectory.parent_id
            return f"It is a turn of rollout {numbers[parent]}, and is trained there."
        credit = total - from_reward
        has_credit = abs(credit) > _TOLERANCE
        rival = _rival(group, member, _step_of(group, member, turn))
        if rival is None:
            text = f"{from_reward:+z.2f} for its reward against the baseline"
            return (
                f"{text}, and {credit:+z.2f} for its {credit_name}." if has_credit else f"{text}."
            )
        text = (
            f"At the fork, it gets half its difference from rollout {numbers[rival]}: "
            f"{from_reward:+z.2f} for the reward"
        )
        return f"{text}, and {credit:+z.2f} for the {credit_name}." if has_credit else f"{text}."

    return terms


def member_numbers(group: Group) -> dict[str | None, int]:
    """Return the number that the page gives each member, by its trajectory's id."""
    return {member.trajectory.id: n for n, member in enumerate(group.members, start=1)}


def _step_of(group: Group, member: int, turn: int) -> int:
    return list(group.advantages_by_step(member))[turn]


def _rival(group: Group, member: int, step: int) -> str | None:
    """Return the id of the fork's other side, if the member forks at this step."""
    own = group.members[member].trajectory
    for other in reversed(group.members):  # The trainer, too, takes the last of several.
        if other.trajectory.parent_id == own.id and other.trajectory.fork == step:
            return other.trajectory.id
    return own.parent_id if own.fork == step else None


def _verdict_rules(group: Group) -> Iterator[VerdictAdvantage]:
    """Yield each rule by verdicts that the group may have had, with the `likelihood` that fits."""
    for continuous in (False, True):
        credit = RewardRule(continuous=continuous).credit
        turns = _zip(group.advantages, VerdictAdvantage(credit=credit)(group))
        bonuses = [(stored or 0) - (own or 0) for stored, own in turns]
        yield VerdictAdvantage(likelihood=max([0.0, *bonuses]), credit=credit)


def _credits_only_searches(group: Group) -> bool:
    """Return whether every turn that is no search and no fork has its reward's term alone."""
    from_rewards = from_rewards_alone(group)
    for place, member in enumerate(group.members):
        stored = group.advantages_by_step(place)
        for step, from_reward in zip(stored, from_rewards[place], strict=True):
            may_differ = step in member.verdicts_by_step or _rival(group, place, step)
            if not may_differ and not _is_equal(stored[step], from_reward):
                return False
    return True


def _zip(first: Advantages, second: Advantages) -> Iterator[tuple[float | None, float | None]]:
    for first_turns, second_turns in zip(first, second, strict=True):
        yield from zip(first_turns, second_turns, strict=True)


def _are_equal(first: Advantages, second: Advantages) -> bool:
    return all(_is_equal(one, other) for one, other in _zip(first, second))


def _is_equal(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, abs_tol=_TOLERANCE)
