"""What a reader makes of a log: a trajectory, with all else that its row says."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from smartsearch.base._columns import Row
from smartsearch.records import Question, Trajectory
from smartsearch.records._verdict import Dimension


@dataclass(frozen=True)
class Trace:
    """A trajectory from a log, with its question and whatever else its row says.

    `labels` say, by a step's position, whether people found it useful. Their answers to other
    questions, such as whether it was answered, are in `aspects`. `fields` are the row's other
    short values, and `seconds` is how long the trajectory took.
    """

    question: Question
    trajectory: Trajectory
    labels: dict[int, bool] = field(default_factory=dict)
    aspects: dict[Dimension, dict[int, bool]] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    seconds: float | None = None

    @property
    def labelled(self) -> dict[Dimension, dict[int, bool]]:
        """The labels of each dimension that has any."""
        every: dict[Dimension, dict[int, bool]] = {"useful": self.labels, **self.aspects}
        return {dimension: labels for dimension, labels in every.items() if labels}


# A reader may leave a trajectory's id empty. It is then named after its file and line.
LogReader = Callable[[Row], Iterable[Trace] | None]
