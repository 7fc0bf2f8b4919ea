"""What the judges made of a trajectory."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from smartsearch.records._trajectory import Trajectory


class Verdict(Struct, frozen=True):
    """The credit for one search.

    `useful` is None where no judge said: the round was not novel, or the judge failed.
    `repeated` counts the passages that earlier rounds had returned.
    """

    novel: bool
    repeated: int
    useful: bool | None = None
    probability: float | None = None

    @property
    def good(self) -> bool:
        return self.novel and self.useful is True

    @property
    def unjudged(self) -> bool:
        return self.novel and self.useful is None


def all_judged(verdicts: Iterable[Verdict]) -> bool:
    return not any(verdict.unjudged for verdict in verdicts)


class Graded(Struct, frozen=True):
    """A trajectory with its outcome, and one verdict for each of its rounds."""

    trajectory: Trajectory
    correct: bool
    verdicts: tuple[Verdict, ...]

    @property
    def good_rounds(self) -> int:
        return sum(verdict.good for verdict in self.verdicts)

    @property
    def bad_rounds(self) -> int:
        """Unjudged rounds count here, so that a failed judge never helps a trajectory."""
        return len(self.verdicts) - self.good_rounds

    @property
    def fully_judged(self) -> bool:
        return all_judged(self.verdicts)


class Blame(StrEnum):
    """Why an answer was wrong."""

    NO_SEARCH = "no_search"  # It made no search.
    QUERY = "query"  # Evidence was missing, and a better query finds it.
    RETRIEVER = "retriever"  # Evidence was missing, and its best query does not show it either.
    READING = "reading"  # All the evidence was shown.


class Answered(Struct, frozen=True):
    """A trajectory on a held-out question, with what it took, before any judge has seen it."""

    trajectory: Trajectory
    tokens: int
    seconds: float
    cost: float


class Examined(Graded, frozen=True):
    """On a held-out question. The policy wrote `tokens`, and `cost` leaves out judging.

    Where several trajectories were run, `any_correct` says whether a right answer was among them.
    """

    tokens: int = 0
    seconds: float = 0.0
    cost: float = 0.0
    blame: Blame | None = None
    any_correct: bool | None = None
