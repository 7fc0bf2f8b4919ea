"""Pools the scores of one experiment over its seeds, and compares two experiments."""

from collections.abc import Sequence
from statistics import fmean
from typing import Protocol

from msgspec.structs import replace

from smartsearch.evaluation._intervals import Difference, mean_over_seeds
from smartsearch.evaluation._rules import Rule


class Scored(Protocol):
    """One seed's result: a hash of its questions, and its score on each by its `rule`."""

    @property
    def questions(self) -> str | None: ...

    @property
    def rule(self) -> Rule: ...

    @property
    def marks(self) -> Sequence[float]: ...


def mean_score(trials: Sequence[Scored], metric: str) -> Difference:
    """Return the mean of "marks", "em" or "f1" over the seeds, with an interval between 0 and 1."""
    score = mean_over_seeds([getattr(trial, metric) for trial in trials], _share_questions(trials))
    if score.interval is None:
        return score
    low, high = score.interval
    return replace(score, interval=(max(low, 0.0), min(high, 1.0)))


def mean_gain(pairs: Sequence[tuple[Scored, Scored]]) -> Difference | None:
    """Return how far the first of each seed's pair is above the second.

    A pair counts only if both had the same questions and rule. Return None if no pair does.
    """
    pairs = [(a, b) for a, b in pairs if a.questions == b.questions and a.rule == b.rule]
    if not pairs:
        return None
    gaps = []
    for trial, rival in pairs:
        gaps.append([own - other for own, other in zip(trial.marks, rival.marks, strict=True)])
    return mean_over_seeds(gaps, _share_questions([trial for trial, _ in pairs]))


def mean_curve(curves: Sequence[Sequence[float | None]]) -> list[float | None]:
    """Average curves up to the end of the shortest, so that every point has the same seeds."""
    means = []
    for points in zip(*curves, strict=False):
        values = [value for value in points if value is not None]
        means.append(fmean(values) if values else None)
    return means


def _share_questions(trials: Sequence[Scored]) -> bool:
    return len({trial.questions for trial in trials}) == 1
