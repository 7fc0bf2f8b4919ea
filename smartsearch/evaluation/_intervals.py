"""95% intervals, for one figure and for the difference of two. SciPy is imported only when used."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Interval = tuple[float, float]
Floats = NDArray[np.float64]
_Z = 1.96
_RESAMPLES = 2000
_VALUES_AT_ONCE = 2**18


class Difference(Struct, frozen=True):
    """The mean of `n` differences, with its interval."""

    n: int
    mean: float
    interval: Interval | None

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out 0, so that chance alone is an unlikely cause."""
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]


def mean_interval(values: Sequence[float], is_share: bool = True) -> Interval | None:
    """Return the interval of a mean over questions.

    Values of 0 and 1 get Wilson's interval, since a bootstrap would be certain of 0 out of 10.
    """
    from scipy import stats

    if is_share and values and set(values) <= {0, 1}:
        low, high = stats.binomtest(int(sum(values)), len(values)).proportion_ci(method="wilson")
        return float(low), float(high)
    return _bootstrap([values], np.mean, least=0 if is_share else None)


def ratio_interval(parts: Sequence[float], wholes: Sequence[float]) -> Interval | None:
    """Return the interval of a rate over searches. A question's searches are resampled together."""

    def ratio(part: Floats, whole: Floats, axis: int) -> object:
        return part.sum(axis) / whole.sum(axis)

    counted = [n for n, whole in enumerate(wholes) if whole]
    return _bootstrap([[parts[n] for n in counted], [wholes[n] for n in counted]], ratio, least=0)


def paired_difference(first: Sequence[float], second: Sequence[float]) -> Difference:
    """Return how far `second` is above `first`. Both score the same questions from 0 to 1."""
    gaps = [after - before for before, after in zip(first, second, strict=True)]
    return Difference(len(gaps), float(np.mean(gaps)), _bootstrap([gaps], np.mean, least=-1))


def mean_over_seeds(runs: Sequence[Sequence[float]], same_questions: bool) -> Difference:
    """Return the mean of several runs' differences. Each run has one for each of its questions.

    The interval is Student's, of the runs' means, since a bootstrap of five would be too narrow.
    """
    from scipy import stats

    means = [float(np.mean(values)) for values in runs]
    if len(runs) == 1:
        return Difference(1, means[0], _bootstrap(runs, np.mean, least=-1))
    margin = stats.t.ppf(0.975, len(runs) - 1) * stats.sem(means)
    if same_questions:
        questions = len(runs[0])
        if questions > 1:  # The runs share the luck of their questions, so their spread hides it.
            margin = np.hypot(margin, stats.norm.ppf(0.975) * stats.sem(np.mean(runs, axis=0)))
    else:
        questions = sum(map(len, runs))
        # A few runs may agree by chance, so the spread over all their questions is a floor.
        margin = max(margin, stats.norm.ppf(0.975) * stats.sem(np.concatenate(runs)))
    mean = float(np.mean(means))
    interval = (mean - float(margin), mean + float(margin))
    return Difference(len(runs), mean, _never_certain(interval, questions, least=-1))


@dataclass
class ClusteredRate:
    """A running rate over clusters, such as bad queries over trajectories, in constant memory.

    A cluster's members tend to be alike, so the rate is less certain than their number suggests.
    """

    clusters: int = 0
    part: int = 0
    whole: int = 0
    part_squares: int = 0
    products: int = 0
    whole_squares: int = 0

    def add(self, part: int, whole: int) -> None:
        self.clusters += 1
        self.part += part
        self.whole += whole
        self.part_squares += part * part
        self.products += part * whole
        self.whole_squares += whole * whole

    @property
    def value(self) -> float:
        return self.part / self.whole

    def interval(self) -> Interval:
        """Return Wilson's interval, for the number of independent draws that would vary as much."""
        rate = self.value
        scatter = self.part_squares - 2 * rate * self.products + rate**2 * self.whole_squares
        variance = scatter / self.whole**2 * self.clusters / max(1, self.clusters - 1)
        n = min(self.whole, rate * (1 - rate) / variance) if variance > 1e-12 else self.clusters
        middle = (rate + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
        half = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
        return max(0.0, middle - half), min(1.0, middle + half)


def difference_of_rates(first: ClusteredRate, second: ClusteredRate) -> tuple[float, float, float]:
    """Return how far `second` is above an independent `first`, and Newcombe's bounds on that."""
    first_low, first_high = first.interval()
    second_low, second_high = second.interval()
    change = second.value - first.value
    down = math.hypot(second.value - second_low, first_high - first.value)
    up = math.hypot(second_high - second.value, first.value - first_low)
    return change, change - down, change + up


def bootstrap_figures(
    columns: Floats, figures: Callable[..., Floats], least: Mapping[str, float]
) -> dict[str, Interval]:
    """Return the intervals of several figures. Each column has a value for each question.

    `least` names the figures in order, each with its least value. None is above 1. A resample in
    which a figure is undefined is passed over, and a figure that is never defined is left out.
    """
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of each undefined figure.
        draws = _resample(columns, figures).bootstrap_distribution
        bounds = np.nanpercentile(draws, [2.5, 97.5], axis=-1).T.tolist()
    return {
        name: _never_certain((low, high), len(columns[0]), least[name])
        for name, (low, high) in zip(least, bounds, strict=True)
        if not math.isnan(low)
    }


def _bootstrap(
    columns: Sequence[Sequence[float]], statistic: Callable[..., object], least: float | None
) -> Interval | None:
    """Return the interval of a figure from `least` to 1, or of an unbounded one if that is None."""
    questions = len(columns[0])
    if questions < 2:
        return None
    low, high = _resample(np.asarray(columns, dtype=float), statistic).confidence_interval
    interval = (float(low), float(high))
    return interval if least is None else _never_certain(interval, questions, least)


def _resample(columns: Floats, statistic: Callable[..., object]) -> Any:
    from scipy import stats

    return stats.bootstrap(
        tuple(columns),
        statistic,
        n_resamples=_RESAMPLES,
        batch=max(1, _VALUES_AT_ONCE // len(columns[0])),
        paired=True,
        method="percentile",
        rng=0,
    )


def _never_certain(interval: Interval, questions: int, least: float) -> Interval:
    """Widen an interval of no width, which a bootstrap gives when all questions are alike."""
    low, high = interval
    if high - low > 1e-9:
        return interval
    unseen = 1 - 0.05 ** (1 / questions)  # The largest share of unlike questions that chance hides.
    return low - unseen * (low - least), high + unseen * (1 - high)
