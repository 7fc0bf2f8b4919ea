"""What the judges made of a trajectory, its repairs, and the pairs and groups that they form."""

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


class Discard(StrEnum):
    """Why a rewrite was not replayed."""

    EMPTY = "rewrite was empty"
    UNCHANGED = "rewrite was unchanged"
    LEAKED = "rewrite leaked the answer"


class Repair(Struct, frozen=True):
    """One attempt to mend a bad round. It has a branch unless it was discarded."""

    parent_id: str
    round: int
    explanation: str
    query: str
    branch: Graded | None = None
    discarded: Discard | None = None


class Repaired(Struct, frozen=True):
    original: Graded
    repairs: tuple[Repair, ...]

    @property
    def members(self) -> list[Graded]:
        return [self.original, *(repair.branch for repair in self.repairs if repair.branch)]


class Pair(Struct, frozen=True):
    chosen: Graded
    rejected: Graded
    rule: str


class Reward(Struct, frozen=True):
    """A reward in its parts. `process` is what remains of the rounds' credit after the bounds."""

    outcome: float
    process: float
    format: float

    @property
    def total(self) -> float:
        return self.outcome + self.process + self.format


class Group(Struct, frozen=True):
    """One question's rollouts in one RL step. `repairs` leaves its branches to `members`.

    `advantages` has a number for each turn of each member, once the trainer has taken the group.
    """

    step: int
    members: tuple[Graded, ...]
    rewards: tuple[Reward, ...]
    repairs: tuple[Repair, ...]
    advantages: tuple[tuple[float, ...], ...] = ()

    @property
    def has_signal(self) -> bool:
        return len({round(reward.total, 9) for reward in self.rewards}) > 1
