"""The rate of bad queries by any field of a log, such as the model or the day."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from smartsearch.base import SmartSearchError
from smartsearch.base._columns import column_name
from smartsearch.evaluation._intervals import ClusteredRate, Interval, difference_of_rates
from smartsearch.logs import Trace

# The most values that a field may have, if we chose the field, and if the user named it.
_MOST_VALUES = 12
_MOST_VALUES_IF_NAMED = 400


class Slice(Struct):
    """The share of `bad` queries where a field has one value.

    `difference` is the change from the field's first value, followed by that change's interval.
    """

    field: str
    value: str
    trajectories: int
    queries: int
    bad: float
    interval: Interval
    difference: tuple[float, float, float] | None = None


def require_fields(names: Sequence[str], traces: Iterable[Trace]) -> list[str]:
    """Return the fields' names as traces spell them, and refuse one that no trace has."""
    if not names:
        return []
    known = {name for trace in traces for name in trace.fields}
    for name in names:
        if column_name(name) not in known:
            raise SmartSearchError(
                f"No log has the field {name!r} of audit.slice_by. "
                f"They have {sorted(known)!s:.500}."
            )
    return [column_name(name) for name in names]


class Slices:
    """Counts bad queries by the `named` fields, or else by each with a few recurring values."""

    def __init__(self, named: Collection[str] = ()) -> None:
        self._named = named
        self._rates: dict[str, dict[str, ClusteredRate]] = defaultdict(dict)
        self._most_values = _MOST_VALUES_IF_NAMED if named else _MOST_VALUES

    def add(self, fields: Mapping[str, str], bad: int, judged: int) -> None:
        """Count one trajectory's queries."""
        if not judged:
            return
        for name, value in fields.items():
            if self._named and name not in self._named:
                continue
            rates = self._rates[name]
            is_full = len(rates) > self._most_values
            if is_full and not self._named:
                continue
            label = "(others)" if is_full and value not in rates else value
            rates.setdefault(label, ClusteredRate()).add(bad, judged)

    def rows(self) -> Iterator[Slice]:
        for name, rates in self._rates.items():
            if not (self._named or self._is_worth_showing(name)):
                continue
            values = list(rates) if name == "log" else sorted(rates)  # Logs keep the user's order.
            first = rates[values[0]]
            for value in values:
                rate = rates[value]
                change = None if rate is first else difference_of_rates(first, rate)
                yield Slice(
                    name, value, rate.clusters, rate.whole, rate.value, rate.interval(), change
                )

    def _is_worth_showing(self, name: str) -> bool:
        rates = self._rates[name]
        trajectories = sum(rate.clusters for rate in rates.values())
        values_recur = 2 * len(rates) <= trajectories
        return 1 < len(rates) <= self._most_values and (values_recur or name == "log")
