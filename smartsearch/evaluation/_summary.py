"""A model's scores on a set of questions. A question with no answer counts as wrong."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from statistics import fmean, median
from typing import Any

import numpy as np
from msgspec import Struct

from smartsearch.base._columns import column_name
from smartsearch.base._text import normalize_answer
from smartsearch.evaluation._intervals import (
    Difference,
    Interval,
    mean_interval,
    paired_difference,
    ratio_interval,
)
from smartsearch.evaluation._outcomes import Outcome
from smartsearch.records import Question

_SHARES = (
    *("em", "f1", "accuracy", "efficiency", "perfect_rate", "partial_rate", "valid_format"),
    *("retrieved", "coverage", "opened", "ndcg", "pass_at_k", "picker", "set_f1"),
)
_AMOUNTS = ("searches", "calls", "tokens", "cost", "first_gold")
_RATES = {"good_query_rate": ("good", "judged"), "repeat_rate": ("repeated", "searches")}
_PERCENTILES = (50, 95, 99)


class Conditions(Struct, frozen=True, omit_defaults=True):
    """What was scored, by a readable `name` and by its hash. The other two are hashes too.

    `setting` is the retriever, the limits and the harness. Predictions have none, and no corpus.
    """

    name: str = ""
    tested: str | None = None
    corpus: str | None = None
    setting: str | None = None


class Scores(Struct, frozen=True, omit_defaults=True):
    """Means over the questions that have the figure. The two query rates are over searches.

    `questions` is a hash of the questions, which tells whether two entries can be compared.
    `laps` are the median seconds of the first round, the second, and so on.
    """

    n: int
    em: float
    f1: float
    accuracy: float | None = None
    efficiency: float | None = None
    perfect_rate: float | None = None
    partial_rate: float | None = None
    valid_format: float | None = None
    searches: float | None = None
    tokens: float | None = None
    good_query_rate: float | None = None
    repeat_rate: float | None = None
    coverage: float | None = None
    ndcg: float | None = None
    cost: float | None = None
    calls: float | None = None
    retrieved: float | None = None
    opened: float | None = None
    pass_at_k: float | None = None
    picker: float | None = None
    first_gold: float | None = None
    set_f1: float | None = None
    laps: tuple[float, ...] = ()
    latency: dict[str, float] = {}
    stops: dict[str, int] = {}
    blame: dict[str, int] = {}
    intervals: dict[str, Interval] = {}
    slices: dict[str, dict[str, "Scores"]] = {}
    answer: str | None = None
    questions: str | None = None
    conditions: Conditions = Conditions()
    unjudged: int = 0


def summarise(outcomes: Sequence[Outcome], slice_by: Sequence[str] = ()) -> Scores:
    def known(name: str) -> list[Any]:
        return [value for outcome in outcomes if (value := getattr(outcome, name)) is not None]

    metrics: dict[str, Any] = {}
    intervals: dict[str, Interval | None] = {}
    for name in (*_SHARES, *_AMOUNTS):
        if values := known(name):
            metrics[name], intervals[name] = fmean(values), mean_interval(values, name in _SHARES)
    for name, (part, whole) in _RATES.items():
        if sum(wholes := known(whole)):
            metrics[name] = sum(known(part)) / sum(wholes)
            intervals[name] = ratio_interval(known(part), wholes)
    unjudged = sum(known("searches")) - sum(known("judged"))
    if unjudged and known("judged") == known("repeated"):  # The novelty rule alone has spoken.
        for name in ("good_query_rate", "perfect_rate", "partial_rate"):
            metrics[name] = intervals[name] = None
    seconds = known("seconds")
    return Scores(
        len(outcomes),
        **metrics,
        unjudged=unjudged,
        latency={f"p{p}": float(np.percentile(seconds, p)) for p in _PERCENTILES if seconds},
        laps=tuple(median(filter(None, lap)) for lap in zip_longest(*known("laps"))),
        stops=dict(Counter(known("stop"))),
        blame=dict(Counter(map(str, known("blame")))),
        intervals={name: interval for name, interval in intervals.items() if interval},
        slices={field: parts for field in slice_by if (parts := _slice(outcomes, field))},
    )


def _slice(outcomes: Sequence[Outcome], field: str) -> dict[str, Scores]:
    by_value = defaultdict(list)
    for outcome in outcomes:
        by_value[outcome.fields.get(column_name(field), "")].append(outcome)
    if set(by_value) == {""}:
        return {}
    return {value or "(none)": summarise(by_value[value]) for value in sorted(by_value)}


def compare(first: Sequence[Outcome], second: Sequence[Outcome]) -> dict[str, Difference]:
    """How far `second` is above `first` in EM and F1. Both are of the same questions."""
    before, after = (sorted(side, key=lambda outcome: outcome.id) for side in (first, second))
    return {
        name: paired_difference(*([getattr(o, name) for o in side] for side in (before, after)))
        for name in ("em", "f1")
    }


def best_constant(questions: Sequence[Question]) -> str:
    """The one answer that is right most often, chosen with hindsight."""
    accepted = Counter(a for q in questions for a in sorted(set(map(normalize_answer, q.answers))))
    return accepted.most_common(1)[0][0]
