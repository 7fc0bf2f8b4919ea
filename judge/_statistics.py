"""How far two raters agree. Intervals resample questions, since a question's rounds go together.

scikit-learn and SciPy take seconds to load, so each function imports what it needs.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from smartsearch.evaluation._intervals import Floats, Interval, bootstrap_figures

_FOLDS = 5
# The figures that have an interval, in the order of `_metrics`, each with its least value.
_LEAST = {"agreement": 0, "balanced_accuracy": 0, "kappa": -1}


class Agreement(Struct, frozen=True):
    """How far two raters agree on `n` rounds.

    The first rater is the reference: the rows of `confusion` (no, yes) are its labels.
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
    intervals: dict[str, Interval]


def measure(first: Sequence[bool], second: Sequence[bool], questions: Sequence[str]) -> Agreement:
    """Measure the agreement of two raters' labels. `questions` names each round's question."""
    from sklearn import metrics

    confusion = metrics.confusion_matrix(first, second, labels=[False, True])
    balanced_accuracy = None
    if len(set(first)) > 1:
        balanced_accuracy = float(metrics.balanced_accuracy_score(first, second))
    kappa = None
    if len({*first, *second}) > 1:
        kappa = float(metrics.cohen_kappa_score(first, second))
    intervals = {}
    if len(set(questions)) > 1:
        intervals = bootstrap_figures(_cells(first, second, questions), _metrics, _LEAST)
    return Agreement(
        n=len(first),
        questions=len(set(questions)),
        agreement=float(metrics.accuracy_score(first, second)),
        balanced_accuracy=balanced_accuracy,
        kappa=kappa,
        majority=float(confusion.sum(axis=1).max() / len(first)),
        confusion=confusion.tolist(),
        intervals=intervals,
    )


def kappa_gain(
    labels: Sequence[bool], before: Sequence[bool], after: Sequence[bool], questions: Sequence[str]
) -> Interval:
    """Return the paired interval of the gain in kappa with the labels, from before to after."""

    # A difference of two kappas is from -2 to 2, and an interval's figure may be at most 1.
    def half_gain(*cells: Floats, axis: int) -> Floats:
        _, _, kappa_before = _metrics(*cells[:4], axis=axis)
        _, _, kappa_after = _metrics(*cells[4:], axis=axis)
        return np.stack([(kappa_after - kappa_before) / 2])

    cells = np.vstack([_cells(labels, before, questions), _cells(labels, after, questions)])
    intervals = bootstrap_figures(cells, half_gain, least={"half_gain": -1})
    low, high = intervals.get("half_gain", (np.nan, np.nan))
    return 2 * low, 2 * high


def _cells(first: Sequence[bool], second: Sequence[bool], questions: Sequence[str]) -> Floats:
    """Return the four counts of the confusion matrix, with a column for each question."""
    names, columns = np.unique(questions, return_inverse=True)
    cells = np.zeros((4, len(names)))
    rows = 2 * np.asarray(first) + np.asarray(second)
    np.add.at(cells, (rows, columns), 1)
    return cells


def _metrics(*cells: Floats, axis: int) -> Floats:
    """Compute agreement, balanced accuracy and kappa, for all resamples at once."""
    counts = np.stack([cell.sum(axis) for cell in cells])
    no_no, no_yes, yes_no, yes_yes = counts / counts.sum(0)
    agreement = no_no + yes_yes
    first_yes = yes_no + yes_yes
    second_yes = no_yes + yes_yes
    chance = first_yes * second_yes + (no_no + no_yes) * (no_no + yes_no)
    balanced = (yes_yes / first_yes + no_no / (no_no + no_yes)) / 2
    return np.stack([agreement, balanced, (agreement - chance) / (1 - chance)])


def best_threshold(labels: Sequence[bool], scores: Sequence[float]) -> float:
    """Return the threshold with the best balanced accuracy, midway between two of the scores."""
    from sklearn import metrics

    if len(set(labels)) < 2:
        return 0.5
    false_rates, true_rates, cuts = metrics.roc_curve(labels, scores, drop_intermediate=False)
    best = int(np.argmax(true_rates - false_rates))
    return 0.5 if best == 0 else float(cuts[best : best + 2].mean())


def folds(questions: Sequence[str]) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
    """Yield the indices to fit on and those to hold out, so that no question is among both."""
    from sklearn.model_selection import GroupKFold

    yield from GroupKFold(min(_FOLDS, len(set(questions)))).split(questions, groups=questions)


def cross_validated(
    labels: Sequence[bool], scores: Sequence[float], questions: Sequence[str]
) -> list[bool]:
    """Return each score's verdict, under a threshold that was fitted on other questions' labels."""
    verdicts = [False] * len(scores)
    for training, held_out in folds(questions):
        training_labels = [labels[n] for n in training]
        threshold = best_threshold(training_labels, [scores[n] for n in training])
        has_both_labels = len(set(training_labels)) > 1
        for n in held_out:
            verdicts[n] = scores[n] > threshold if has_both_labels else training_labels[0]
    return verdicts
