"""The metrics of an RL step and of a validation, and the test of whether RL has collapsed."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from smartsearch.data._marking import em_and_f1
from smartsearch.records import Graded, Group, Question
from smartsearch.records._verdict import all_judged

LOGPROB_GAP = "rollouts/logprob_gap"
_VITAL = {"rollouts/valid_format": "valid format", "rollouts/searching": "searching"}
_LEAST_TO_FALL_FROM = 0.1  # Below this share, a few steps with no such rollout come by chance.


def describe_groups(groups: Sequence[Group]) -> dict[str, float]:
    """Return a step's metrics. `rollouts/` leaves out branches, whose queries are a rewriter's."""
    rewards = [reward for group in groups for reward in group.rewards]
    fresh = [m for group in groups for m in group.members if not m.trajectory.parent_id]
    finished = [
        m for g in groups if g.has_outcomes for m in g.members if not m.trajectory.parent_id
    ]
    wrong = [member for member in finished if not member.correct]
    values: dict[str, Iterable[float]] = {
        "reward/total": (reward.total for reward in rewards),
        "reward/outcome": (reward.outcome for reward in rewards),
        "reward/process": (reward.process for reward in rewards),
        "reward/format": (reward.format for reward in rewards),
        "reward/aims": (reward.aims for reward in rewards),
        "rollouts/correct": (member.correct for member in finished),
        "rollouts/valid_format": (member.trajectory.valid_format for member in fresh),
        "rollouts/searching": (bool(member.verdicts) for member in fresh),
        "rollouts/searches": (len(member.verdicts) for member in fresh),
        "rollouts/good_query_rate": _good_queries(fresh),
        "rollouts/good_query_rate_when_wrong": _good_queries(wrong),
        "rollouts/unjudged_rate": (v.unjudged for member in fresh for v in member.verdicts),
        "groups/refills": (len(group.passed_over) for group in groups),
        "groups/no_signal": (not group.has_signal for group in groups),
        "groups/branch_win_rate": (won for group in groups for won in _branch_wins(group)),
    }
    return _means(values)


def describe_validation(
    questions: Sequence[Question], results: Sequence[Graded]
) -> dict[str, float]:
    """Return the metrics of the policy's answers to the validation questions."""
    pairs = zip(questions, results, strict=True)
    marks = [em_and_f1(question, result.trajectory.answer) for question, result in pairs]
    values: dict[str, Iterable[float]] = {
        "valid/em": (em for em, _ in marks),
        "valid/f1": (f1 for _, f1 in marks),
        "valid/accuracy": (result.correct for result in results),
        "valid/searches": (len(result.verdicts) for result in results),
        "valid/good_query_rate": _good_queries(results),
        "valid/valid_format": (result.trajectory.valid_format for result in results),
    }
    return _means(values)


def _means(values: Mapping[str, Iterable[float]]) -> dict[str, float]:
    """Return the mean of each metric that has any values."""
    lists = {name: list(numbers) for name, numbers in values.items()}
    return {name: fmean(numbers) for name, numbers in lists.items() if numbers}


def _good_queries(members: Iterable[Graded]) -> list[bool]:
    """Return whether each judged search was good."""
    verdicts = [verdict for member in members for verdict in member.verdicts]
    if not all_judged(verdicts) and all(verdict.useful is None for verdict in verdicts):
        return []  # Only the repeats have a verdict, and they are no fair sample.
    return [verdict.good for verdict in verdicts if not verdict.unjudged]


def _branch_wins(group: Group) -> Iterable[bool]:
    """Return whether each branch earned more than its parent."""
    totals = {m.trajectory.id: r.total for m, r in zip(group.members, group.rewards, strict=True)}
    branches = (member.trajectory for member in group.members)
    return (totals[b.id] > totals[b.parent_id] for b in branches if b.parent_id)


def find_collapse(history: Sequence[Mapping[str, float]], steps: int, ratio: float) -> str | None:
    """Describe a vital metric that was below `ratio` of its earlier mean in the last `steps`."""
    earlier, recent = history[:-steps], history[-steps:]
    if not earlier:
        return None
    for metric, name in _VITAL.items():
        usual = fmean(row[metric] for row in earlier)
        if usual >= _LEAST_TO_FALL_FROM and all(row[metric] < ratio * usual for row in recent):
            now = recent[-1][metric]
            return f"The share of rollouts with {name} fell from {usual:.2f} to {now:.2f}"
    return None
