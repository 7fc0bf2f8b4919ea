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
from smartsearch.evaluation._rules import EXACT_MATCH, Rule
from smartsearch.records import Question

_SHARES = (
    "em", "f1", "accuracy", "efficiency", "perfect_rate", "partial_rate", "valid_format",
    "retrieved", "coverage", "opened", "ndcg", "pass_at_k", "picker", "set_f1", "handed_recall",
    "supported", "right_refusals", "wrong_refusals",
)  # fmt: skip
_AMOUNTS = ("searches", "calls", "tokens", "cost", "first_gold")
_RATES = {"good_query_rate": ("good", "judged"), "repeat_rate": ("repeated", "searches")}
_PERCENTILES = (50, 95, 99)


class Conditions(Struct, frozen=True, omit_defaults=True):
    """What was scored and how: a readable `name`, and hashes of the agent, corpus and setting.

    The setting is the retriever, the limits and the harness. Predictions have no corpus or setting.
    The `rule` for answers is None in scores from before it was recorded.
    """

    name: str = ""
    tested: str | None = None
    corpus: str | None = None
    setting: str | None = None
    rule: Rule | None = None


class Scores(Struct, frozen=True, omit_defaults=True):
    """An agent's scores on `n` questions. `docs/evaluation.md` explains each figure.

    A figure is a mean over the questions that have it, and the two query rates are over searches.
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
    handed_recall: float | None = None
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
    supported: float | None = None
    right_refusals: float | None = None
    wrong_refusals: float | None = None

    @property
    def rule(self) -> Rule:
        """The rule that it was scored by. Where none was recorded, only its EM can be relied on."""
        return self.conditions.rule or EXACT_MATCH


def summarise(outcomes: Sequence[Outcome], slice_by: Sequence[str] = ()) -> Scores:
    """Return the outcomes' scores, also for each value of the fields in `slice_by`."""

    def known(name: str) -> list[Any]:
        return [value for outcome in outcomes if (value := getattr(outcome, name)) is not None]

    metrics: dict[str, Any] = {}
    intervals: dict[str, Interval | None] = {}
    for name in (*_SHARES, *_AMOUNTS):
        values = known(name)
        if values:
            metrics[name] = fmean(values)
            intervals[name] = mean_interval(values, name in _SHARES)
    for name, (part, whole) in _RATES.items():
        if sum(known(whole)):
            metrics[name] = sum(known(part)) / sum(known(whole))
            intervals[name] = ratio_interval(known(part), known(whole))
    unjudged = sum(known("searches")) - sum(known("judged"))
    if unjudged and known("judged") == known("repeated"):
        # Only repeats have a verdict, so these rates would take every query for a bad one.
        for name in ("good_query_rate", "perfect_rate", "partial_rate"):
            metrics[name] = intervals[name] = None
    slices = {field: _slice(outcomes, field) for field in slice_by}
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
        slices={field: by_value for field, by_value in slices.items() if by_value},
    )


def _slice(outcomes: Sequence[Outcome], field: str) -> dict[str, Scores]:
    by_value = defaultdict(list)
    for outcome in outcomes:
        by_value[outcome.fields.get(column_name(field), "")].append(outcome)
    if set(by_value) == {""}:
        return {}
    return {value or "(none)": summarise(by_value[value]) for value in sorted(by_value)}


def compare(first: Sequence[Outcome], second: Sequence[Outcome]) -> dict[str, Difference]:
    """Return how far `second` is above `first` in each figure that a rule may lead with, and F1.

    Both are of the same questions, and were scored by the same rule.
    """
    before = sorted(first, key=lambda outcome: outcome.id)
    after = sorted(second, key=lambda outcome: outcome.id)
    differences = {}
    for name in ("em", "f1", "accuracy", "handed_recall"):
        pairs = [(getattr(b, name), getattr(a, name)) for b, a in zip(before, after, strict=True)]
        known = [pair for pair in pairs if None not in pair]
        if known:
            differences[name] = paired_difference([b for b, _ in known], [a for _, a in known])
    return differences


def verdict_on(gain: Difference, published: float | None = None) -> str:
    """Say in words whether a gain is real, or whether it has the sign of a `published` one."""
    if not gain.is_clear:
        return "no clear difference"
    if published is None:
        return "better" if gain.mean > 0 else "worse"
    return "as in the paper" if (gain.mean > 0) == (published > 0) else "reversed"


def best_constant(questions: Sequence[Question]) -> str:
    """Return the one answer that is right most often, chosen with hindsight."""
    accepted = Counter[str]()
    for question in questions:
        accepted.update(sorted(set(map(normalize_answer, question.answers))))
    return accepted.most_common(1)[0][0]
