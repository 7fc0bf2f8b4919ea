"""The rate of bad queries by any field of a log, with intervals that count trajectories."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from msgspec import Struct

from smartsearch.evaluation._intervals import Interval

_Z = 1.96
_MOST_FOUND, _MOST_NAMED = 12, 400  # Values of a field that is found, and of one that is named.


@dataclass
class _Sums:
    """A trajectory's queries go together, which makes a rate less sure than their number says."""

    n: int = 0
    bad: int = 0
    judged: int = 0
    bad_bad: int = 0
    bad_judged: int = 0
    judged_judged: int = 0

    def add(self, bad: int, judged: int) -> None:
        self.n, self.bad, self.judged = self.n + 1, self.bad + bad, self.judged + judged
        self.bad_bad += bad * bad
        self.bad_judged += bad * judged
        self.judged_judged += judged * judged

    def interval(self) -> Interval:
        """Wilson's, at the number of independent queries that would vary as much."""
        rate = self.bad / self.judged
        scatter = self.bad_bad - 2 * rate * self.bad_judged + rate**2 * self.judged_judged
        variance = scatter / self.judged**2 * self.n / max(1, self.n - 1)
        n = min(self.judged, rate * (1 - rate) / variance) if variance > 1e-12 else self.n
        middle = (rate + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
        half = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
        return max(0.0, middle - half), min(1.0, middle + half)


class Slice(Struct):
    """`difference` is from the field's first value, with its interval."""

    field: str
    value: str
    trajectories: int
    queries: int
    bad: float
    interval: Interval
    difference: tuple[float, float, float] | None = None


class Slices:
    """With no `named` fields it takes each that has a few values, most of which recur."""

    def __init__(self, named: Collection[str] = ()) -> None:
        self._named = named
        self._sums: dict[str, dict[str, _Sums]] = defaultdict(dict)
        self._most = _MOST_NAMED if named else _MOST_FOUND

    def add(self, fields: Mapping[str, str], bad: int, judged: int) -> None:
        for name, value in fields.items():
            if judged and (name in self._named or not self._named):
                sums = self._sums[name]
                if name not in self._named and len(sums) > self._most:
                    continue
                value = value if value in sums or len(sums) <= self._most else "(others)"
                sums.setdefault(value, _Sums()).add(bad, judged)

    def rows(self) -> Iterator[Slice]:
        for name, values in self._sums.items():
            recurs = 2 * len(values) <= sum(sums.n for sums in values.values()) or name == "log"
            if self._named or (1 < len(values) <= self._most and recurs):
                first, *others = (
                    Slice(name, value, s.n, s.judged, s.bad / s.judged, s.interval())
                    for value, s in (values.items() if name == "log" else sorted(values.items()))
                )
                for other in others:
                    other.difference = _difference(first, other)
                yield from (first, *others)


def _difference(first: Slice, second: Slice) -> tuple[float, float, float]:
    """Newcombe's interval, for two independent samples."""
    change = second.bad - first.bad
    down = math.hypot(second.bad - second.interval[0], first.interval[1] - first.bad)
    up = math.hypot(second.interval[1] - second.bad, first.bad - first.interval[0])
    return change, change - down, change + up
