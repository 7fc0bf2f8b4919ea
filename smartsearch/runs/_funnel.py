"""How many items went into a filter, and why each of the others did not come out."""

from collections import Counter
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from smartsearch.base import say
from smartsearch.base._errors import NothingToTrainOnError
from smartsearch.runs._run import Run
from smartsearch.runs._stored import our_json_path, read_json, set_entry

_FILE = "funnels.json"


class Counts(Struct):
    total: int = field(name="in")
    kept: int
    dropped: dict[str, int]


def read_funnels(stage: Path) -> dict[str, Any]:
    return dict(read_json(our_json_path(stage / _FILE, dict[str, Counts])))


class Funnel:
    """Counts the items that one filter of a stage keeps, and those it drops for each reason."""

    def __init__(self, stage: str, name: str) -> None:
        self._stage = stage
        self._name = name
        self.kept = 0
        self.dropped: Counter[str] = Counter()

    def keep(self) -> None:
        self.kept += 1

    def drop(self, reason: str) -> None:
        self.dropped[reason] += 1

    def passes(self, reason_to_drop: str | None) -> bool:
        """Count one item as dropped for that reason, or else as kept. Return whether it is kept."""
        if reason_to_drop is None:
            self.keep()
        else:
            self.drop(reason_to_drop)
        return reason_to_drop is None

    def report(self, run: Run) -> None:
        """Print the funnel, and store it in the stage's `funnels.json`."""
        total = self.kept + self.dropped.total()
        if total:
            say(f"{self._name}: {total} in, {self.kept} kept")
        for reason, count in self.dropped.most_common():
            say(f"  - {count} {reason}")
        counts = Counts(total, self.kept, dict(self.dropped))
        set_entry(run.folder / self._stage / _FILE, self._name, counts)

    def require_any(self, advice: str) -> None:
        """Fail with this advice if no item was kept."""
        if not self.kept:
            causes = ", ".join(f"{count} {reason}" for reason, count in self.dropped.most_common())
            raise NothingToTrainOnError(
                f"{self._stage} has nothing to train on: no {self._name} remain "
                f"({causes or 'none were made'}). {advice}"
            )
