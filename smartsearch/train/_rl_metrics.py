"""What an RL step's groups say about the run, and when they say that it has collapsed."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from smartsearch.records import Graded, Group
from smartsearch.records._verdict import all_judged

_VITAL = {"rollouts/valid_format": "valid format", "rollouts/searching": "searching"}
_LEAST_TO_FALL_FROM = 0.1  # Below it, a few steps with no such rollout come by chance.
Metrics = Mapping[str, float]


def describe_groups(groups: Sequence[Group]) -> dict[str, float]:
    """`rollouts/` metrics are of fresh rollouts alone: a branch's query is not the policy's own."""
    rewards = [reward for group in groups for reward in group.rewards]
    fresh = [m for group in groups for m in group.members if not m.trajectory.parent_id]
    wrong = [member for member in fresh if not member.correct]
    values: dict[str, Iterable[float]] = {
        "reward/total": (reward.total for reward in rewards),
        "reward/outcome": (reward.outcome for reward in rewards),
        "reward/process": (reward.process for reward in rewards),
        "reward/format": (reward.format for reward in rewards),
        "reward/aims": (reward.aims for reward in rewards),
        "rollouts/correct": (member.correct for member in fresh),
        "rollouts/valid_format": (member.trajectory.valid_format for member in fresh),
        "rollouts/searching": (bool(member.verdicts) for member in fresh),
        "rollouts/searches": (len(member.verdicts) for member in fresh),
        "rollouts/good_query_rate": _goodness(fresh),
        "rollouts/good_query_rate_when_wrong": _goodness(wrong),
        "rollouts/unjudged_rate": (v.unjudged for member in fresh for v in member.verdicts),
        "groups/refills": (len(group.passed_over) for group in groups),
        "groups/no_signal": (not group.has_signal for group in groups),
        "groups/branch_win_rate": (won for group in groups for won in _branch_wins(group)),
    }
    return {name: fmean(found) for name, each in values.items() if (found := list(each))}


def _goodness(members: Iterable[Graded]) -> list[bool]:
    """Of the judged searches. Repeats alone are no sample of them, where others went unjudged."""
    verdicts = [verdict for member in members for verdict in member.verdicts]
    if not all_judged(verdicts) and all(verdict.useful is None for verdict in verdicts):
        return []
    return [verdict.good for verdict in verdicts if not verdict.unjudged]


def _branch_wins(group: Group) -> Iterable[bool]:
    totals = {m.trajectory.id: r.total for m, r in zip(group.members, group.rewards, strict=True)}
    branches = (member.trajectory for member in group.members)
    return (totals[b.id] > totals[b.parent_id] for b in branches if b.parent_id)


def find_collapse(history: Sequence[Metrics], steps: int, ratio: float) -> str | None:
    """A vital metric that, in each of the last `steps`, was below `ratio` of its earlier mean."""
    earlier, recent = history[:-steps], history[-steps:]
    for metric, name in _VITAL.items() if earlier else ():
        usual = fmean(row[metric] for row in earlier)
        if usual >= _LEAST_TO_FALL_FROM and all(row[metric] < ratio * usual for row in recent):
            now = recent[-1][metric]
            return f"The share of rollouts with {name} fell from {usual:.2f} to {now:.2f}"
    return None
