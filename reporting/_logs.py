"""Compares the logs of one audit, each with the first, and says in words how they differ."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from judge._audit.trajectories import AuditedTrajectory
from judge._faults import BAD_STATUSES
from smartsearch.evaluation._intervals import ClusteredRate, difference_of_rates

_MOST_LOGS = 12
_UNGRADED = "trajectories with no graded search"
_WRONG = "wrong answers"
_BAD = "bad queries"
# Each measure, with the browser's filter that lists what it counts.
_FILTERS = {
    _UNGRADED: {"verdict": "none"},
    "trajectories with no answer": {"outcome": "none"},
    _WRONG: {"outcome": "wrong"},
    _BAD: {"view": "queries", "verdict": "bad"},
    "failed searches": {"view": "queries", "verdict": "failed"},
}
# Answers go unchecked for reasons that bear on their being right, so nearly all must be checked.
_LEAST_CHECKED = 0.9
_Rates = dict[str, ClusteredRate]


@dataclass(frozen=True)
class Measure:
    """One rate in two logs. `difference` is the second's change, and then its 95% interval."""

    name: str
    filters: Mapping[str, str]
    first: ClusteredRate
    second: ClusteredRate
    difference: tuple[float, float, float] | None
    verdict: str


@dataclass(frozen=True)
class LogComparison:
    """The log `second` against the log `first`."""

    first: str
    second: str
    measures: list[Measure]

    @property
    def clear(self) -> list[Measure]:
        """The measures whose difference is more than chance, the largest first."""
        clear = [measure for measure in self.measures if measure.verdict in ("more", "fewer")]
        return sorted(clear, key=lambda each: -abs(each.second.value - each.first.value))


def compare_logs(
    trajectories: Iterable[AuditedTrajectory], log_names: Mapping[str, str]
) -> list[LogComparison]:
    """Compare each log with the first. Many logs are taken for parts of one, and not compared."""
    if not 1 < len(log_names) <= _MOST_LOGS:
        return []
    rates: dict[str, _Rates] = {name: defaultdict(ClusteredRate) for name in log_names.values()}
    for row in trajectories:
        for measure, part, whole in _counts(row):
            if whole:
                rates[log_names[row.log]][measure].add(part, whole)

    first, *others = rates
    comparisons = []
    for other in others:
        measured = [name for name in _FILTERS if name in rates[first] or name in rates[other]]
        measures = [_compare(name, rates[first], rates[other]) for name in measured]
        comparisons.append(LogComparison(first, other, measures))
    return comparisons


def _counts(row: AuditedTrajectory) -> Iterator[tuple[str, int, int]]:
    """Yield each measure, with this trajectory's part of it and its whole."""
    searches = sum(row.statuses.values())
    failed = row.statuses.get("failed", 0)
    bad = sum(row.statuses.get(status, 0) for status in BAD_STATUSES)
    yield _UNGRADED, int(not row.has_graded_search), 1
    yield "trajectories with no answer", int(not row.answer), 1
    yield _WRONG, int(row.correct is False), int(row.correct is not None)
    yield _BAD, bad, bad + row.statuses.get("good", 0)
    yield "failed searches", failed, searches


def _compare(name: str, first: _Rates, second: _Rates) -> Measure:
    before, after = first.get(name, ClusteredRate()), second.get(name, ClusteredRate())
    difference = None
    if not (before.whole and after.whole):
        verdict = "measured in only one"
    elif name == _WRONG and not (_is_mostly_checked(first) and _is_mostly_checked(second)):
        verdict = "too few were checked"
    else:
        difference = difference_of_rates(before, after)
        verdict = in_words(difference)
    return Measure(name, _FILTERS[name], before, after, difference, verdict)


def _is_mostly_checked(rates: _Rates) -> bool:
    trajectories = rates[_UNGRADED].whole
    return rates[_WRONG].whole >= _LEAST_CHECKED * trajectories


def in_words(difference: tuple[float, float, float]) -> str:
    """Say which way a rate differs, if its interval leaves out 0."""
    _, low, high = difference
    if low > 0:
        return "more"
    return "fewer" if high < 0 else "no clear difference"
