"""How far two raters agree. Intervals resample questions, since a question's rounds go together.

scikit-learn and SciPy take seconds to load, so each function imports what it needs.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from smartsearch.evaluation._intervals import never_certain

Floats = NDArray[np.float64]
_FIGURES = ("agreement", "balanced_accuracy", "kappa")
_RESAMPLES = 2000
_FOLDS = 5


class Agreement(Struct, frozen=True):
    """The first rater is the reference: the rows of `confusion` (no, yes) are its labels.

    `majority` is the agreement of a rater who always gives the reference's commoner label.
    A figure is None where it is undefined, as kappa is when both raters only ever say yes.
    """

    n: int
    questions: int
    agreement: float
    balanced_accuracy: float | None
    kappa: float | None
    majority: float
    confusion: list[list[int]]
    intervals: dict[str, tuple[float, float]]


def measure(first: Sequence[bool], second: Sequence[bool], questions: Sequence[str]) -> Agreement:
    from sklearn import metrics

    confusion = metrics.confusion_matrix(first, second, labels=[False, True])
    both_labels, any_variety = len(set(first)) > 1, len({*first, *second}) > 1
    return Agreement(
        n=len(first),
        questions=len(set(questions)),
        agreement=float(metrics.accuracy_score(first, second)),
        balanced_accuracy=float(metrics.balanced_accuracy_score(first, second))
        if both_labels
        else None,
        kappa=float(metrics.cohen_kappa_score(first, second)) if any_variety else None,
        majority=float(confusion.sum(axis=1).max() / len(first)),
        confusion=confusion.tolist(),
        intervals=_intervals(first, second, questions),
    )


def _intervals(
    first: Sequence[bool], second: Sequence[bool], questions: Sequence[str]
) -> dict[str, tuple[float, float]]:
    if len(set(questions)) < 2:
        return {}
    bounds = _resample(_cells(first, second, questions), _metrics).T.tolist()
    return {
        name: never_certain((low, high), len(set(questions)), least=-(name == "kappa"))
        for name, (low, high) in zip(_FIGURES, bounds, strict=True)
        if low <= high
    }


def kappa_gain(
    labels: Sequence[bool], before: Sequence[bool], after: Sequence[bool], questions: Sequence[str]
) -> tuple[float, float]:
    """The paired interval of how much better `after` agrees with the labels than `before`."""

    def gain(*cells: Floats, axis: int) -> Floats:
        return np.asarray(_metrics(*cells[4:], axis=axis)[-1] - _metrics(*cells[:4], axis=axis)[-1])

    tables = np.vstack([_cells(labels, said, questions) for said in (before, after)])
    # A difference of two kappas is from -2 to 2, so half of it has the range that is asked for.
    low, high = (_resample(tables, gain) / 2).tolist()
    low, high = never_certain((low, high), len(set(questions)), least=-1)
    return 2 * low, 2 * high


def _cells(first: Sequence[bool], second: Sequence[bool], questions: Sequence[str]) -> Floats:
    """The four counts of the confusion matrix, for each question."""
    names, owners = np.unique(questions, return_inverse=True)
    cells = np.zeros((4, len(names)))
    np.add.at(cells, (2 * np.asarray(first) + np.asarray(second), owners), 1)
    return cells


def _resample(cells: Floats, figures: Callable[..., Floats]) -> Floats:
    from scipy.stats import bootstrap

    with warnings.catch_warnings(action="ignore"):  # A resample may hold one label alone.
        draws = bootstrap(
            tuple(cells),
            figures,
            n_resamples=_RESAMPLES,
            batch=100,
            paired=True,
            method="percentile",
            rng=0,
        ).bootstrap_distribution
        return np.asarray(np.nanpercentile(draws, [2.5, 97.5], axis=-1))


def _metrics(*cells: Floats, axis: int) -> Floats:
    """scikit-learn's three figures, for all resamples at once."""
    counts = np.stack([cell.sum(axis) for cell in cells])
    no_no, no_yes, yes_no, yes_yes = counts / counts.sum(0)
    first_yes, second_yes = yes_no + yes_yes, no_yes + yes_yes
    chance = first_yes * second_yes + (no_no + no_yes) * (no_no + yes_no)
    balanced = (yes_yes / first_yes + no_no / (no_no + no_yes)) / 2
    return np.stack([no_no + yes_yes, balanced, (no_no + yes_yes - chance) / (1 - chance)])


def best_threshold(labels: Sequence[bool], scores: Sequence[float]) -> float:
    """The cut with the best balanced accuracy. It lies midway between two of the scores."""
    from sklearn import metrics

    if len(set(labels)) < 2:
        return 0.5
    false_rates, true_rates, cuts = metrics.roc_curve(labels, scores, drop_intermediate=False)
    best = int(np.argmax(true_rates - false_rates))
    return 0.5 if best == 0 else float(cuts[best : best + 2].mean())


def folds(questions: Sequence[str]) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
    """The places to fit on and those to rate, so that no question is among both."""
    from sklearn.model_selection import GroupKFold

    yield from GroupKFold(min(_FOLDS, len(set(questions)))).split(questions, groups=questions)


def cross_validated(
    labels: Sequence[bool], scores: Sequence[float], questions: Sequence[str]
) -> list[bool]:
    """Each score's verdict, under a threshold that was fitted on other questions' labels."""
    verdicts = [False] * len(scores)
    for fitted, held_out in folds(questions):
        seen = [labels[n] for n in fitted]
        cut = best_threshold(seen, [scores[n] for n in fitted])
        for n in held_out:  # Labels of one kind teach no cut, but they do teach the verdict.
            verdicts[n] = scores[n] > cut if len(set(seen)) > 1 else seen[0]
    return verdicts
