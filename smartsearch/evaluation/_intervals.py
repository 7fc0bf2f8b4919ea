"""95% intervals over questions, for one model's figures and for the difference of two."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Interval = tuple[float, float]
_RESAMPLES = 2000
_VALUES_AT_ONCE = 2**18


class Difference(Struct, frozen=True):
    n: int
    mean: float
    interval: Interval | None

    @property
    def is_clear(self) -> bool:
        """Whether chance alone is an unlikely cause."""
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]


def mean_interval(values: Sequence[float], is_share: bool = True) -> Interval | None:
    """Wilson's for a share, where a bootstrap would be sure of 0 out of 10."""
    from scipy import stats

    if is_share and values and set(values) <= {0, 1}:
        low, high = stats.binomtest(int(sum(values)), len(values)).proportion_ci(method="wilson")
        return float(low), float(high)
    return _bootstrap([values], np.mean, least=0 if is_share else None)


def ratio_interval(parts: Sequence[float], wholes: Sequence[float]) -> Interval | None:
    """For a rate over searches. A question's searches are drawn together."""

    def ratio(part: NDArray[np.float64], whole: NDArray[np.float64], axis: int) -> object:
        return part.sum(axis) / whole.sum(axis)

    counted = [pair for pair in zip(parts, wholes, strict=True) if pair[1]]
    return _bootstrap(list(zip(*counted, strict=True)), ratio, least=0) if counted else None


def paired_difference(first: Sequence[float], second: Sequence[float]) -> Difference:
    """How far `second` is above `first`. Both are scores from 0 to 1, of the same questions."""
    gaps = [after - before for before, after in zip(first, second, strict=True)]
    return Difference(len(gaps), float(np.mean(gaps)), _bootstrap([gaps], np.mean, least=-1))


def mean_over_seeds(runs: Sequence[Sequence[float]], same_questions: bool) -> Difference:
    """Each run has a value for each of its questions. `n` counts the runs.

    Student's interval of the runs' means, since a bootstrap of five would be too sure. Where each
    run has questions of its own, their luck is already in that spread, and is its floor, since a
    few runs may agree by chance. Otherwise it is added.
    """
    from scipy import stats

    means = [float(np.mean(values)) for values in runs]
    if len(runs) == 1:
        return Difference(1, means[0], _bootstrap(runs, np.mean, least=-1))
    margin = stats.t.ppf(0.975, len(runs) - 1) * stats.sem(means)
    if same_questions and len(runs[0]) > 1:
        margin = np.hypot(margin, stats.norm.ppf(0.975) * stats.sem(np.mean(runs, axis=0)))
    elif not same_questions:
        margin = max(margin, stats.norm.ppf(0.975) * stats.sem(np.concatenate(runs)))
    mean, questions = float(np.mean(means)), len(runs[0]) if same_questions else sum(map(len, runs))
    interval = (mean - float(margin), mean + float(margin))
    return Difference(len(runs), mean, never_certain(interval, questions, least=-1))


def never_certain(interval: Interval, questions: int, least: float) -> Interval:
    """Where all questions are alike, so is every resample. The figure is from `least` to 1."""
    low, high = interval
    if high - low > 1e-9:
        return interval
    unseen = 1 - 0.05 ** (1 / questions)  # The largest share of unlike ones that chance hides.
    return low - unseen * (low - least), high + unseen * (1 - high)


def _bootstrap(
    columns: Sequence[Sequence[float]], statistic: Callable[..., object], least: float | None
) -> Interval | None:
    """The figure is from `least` to 1. An amount has no bounds, and so None."""
    from scipy import stats

    if (size := len(columns[0])) < 2:
        return None
    low, high = stats.bootstrap(
        [np.asarray(column, dtype=float) for column in columns],
        statistic,
        n_resamples=_RESAMPLES,
        batch=max(1, _VALUES_AT_ONCE // size),
        paired=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    interval = (float(low), float(high))
    return interval if least is None else never_certain(interval, size, least)
