"""Rewritten queries, and the training examples that are made from them."""

from enum import StrEnum

from msgspec import Struct

from smartsearch.records._verdict import Graded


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
