"""What the judges made of a trajectory, its repairs, and the pairs and groups that they form."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

from smartsearch.records._trajectory import Trajectory, Turn

Dimension = Literal["useful", "answered", "needed", "ambiguous"]


class Aspect(Struct, frozen=True):
    """One thing that is said of a search. It has a `probability` where a model gave one."""

    holds: bool
    probability: float | None = None

    def __bool__(self) -> bool:
        return self.holds


class Verdict(Struct, frozen=True, omit_defaults=True):
    """The credit for one search. It is `useful` when it was `needed` and is `answered`.

    Each is None where no judge said: the round was not novel, the judge failed, or it says only
    whether a search is useful. `repeated` counts the passages that earlier rounds had returned.
    An `ambiguous` query mixed up the `namesakes`, and `quote` is the sentence that answered.
    """

    novel: bool
    repeated: int
    # With a factory they are written even as None, as they stand in the keys of stored steps.
    useful: bool | None = field(default_factory=lambda: None)
    probability: float | None = field(default_factory=lambda: None)
    answered: Aspect | None = None
    needed: Aspect | None = None
    ambiguous: Aspect | None = None
    namesakes: tuple[str, ...] = ()
    quote: str = ""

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

    @property
    def verdicts_by_step(self) -> dict[int, list[Verdict]]:
        found: dict[int, list[Verdict]] = {}
        for search, verdict in zip(self.trajectory.rounds, self.verdicts, strict=True):
            found.setdefault(search.step, []).append(verdict)
        return found

    def is_good_at(self, step: int) -> bool:
        """Whether that turn made only good searches, or did its part for a right answer."""
        if verdicts := self.verdicts_by_step.get(step):
            return all(verdict.good for verdict in verdicts)
        turn = self.trajectory.steps[step]
        is_sound = isinstance(turn, Turn) and not any(o.refused for o in turn.observations)
        return self.correct and is_sound


class Blame(StrEnum):
    """Why an answer was wrong."""

    NO_SEARCH = "no_search"  # It made no search.
    QUERY = "query"  # Evidence was missing, and a better query finds it.
    RETRIEVER = "retriever"  # Evidence was missing, and its best query does not show it either.
    READING = "reading"  # All the evidence was shown.


class Answered(Struct, frozen=True, omit_defaults=True):
    """A trajectory on a held-out question, with what it took, before any judge has seen it.

    `laps` are the seconds of each turn, with its calls.
    """

    trajectory: Trajectory
    tokens: int
    seconds: float
    cost: float
    laps: tuple[float, ...] = ()


class EvaluationResult(Graded, frozen=True):
    """On a held-out question. The policy wrote `tokens`, and `cost` leaves out judging.

    Where several trajectories were run, `any_correct` says whether a right answer was among them.
    """

    tokens: int = 0
    seconds: float = 0.0
    cost: float = 0.0
    blame: Blame | None = None
    any_correct: bool | None = None
    laps: tuple[float, ...] = ()
    set_f1: float | None = None
    sealed: bool = False


class Discard(StrEnum):
    """Why a rewrite was not replayed."""

    EMPTY = "rewrite was empty"
    UNCHANGED = "rewrite was unchanged"
    LEAKED = "rewrite leaked the answer"
    UNSEEN = "rewrite held a name not yet seen"


class Repair(Struct, frozen=True):
    """One attempt to mend a bad round. It has a branch unless it was discarded.

    A `round` past the last stands for a wrong answer. A branch with no `query` answers at once.
    """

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
    """With a `fork`, it is that step which makes one side the better."""

    chosen: Graded
    rejected: Graded
    rule: str
    fork: int | None = None


Advantages = Sequence[Sequence[float | None]]


class Reward(Struct, frozen=True):
    """A reward in its parts. `process` and `aims` are what remains of each after the bounds."""

    outcome: float
    process: float
    format: float
    aims: float = 0.0

    @property
    def total(self) -> float:
        return self.outcome + self.process + self.format + self.aims


class Group(Struct, frozen=True):
    """One question's rollouts in one RL step. `repairs` leaves its branches to `members`.

    `advantages` has a number for each trained turn of each member, once the trainer has taken the
    group. `passed_over` counts the tokens of each group with no signal whose place this one took.
    """

    step: int
    members: tuple[Graded, ...]
    rewards: tuple[Reward, ...]
    repairs: tuple[Repair, ...]
    advantages: tuple[tuple[float | None, ...], ...] = ()
    passed_over: tuple[int, ...] = ()

    def advantages_by_step(self, member: int) -> dict[int, float | None]:
        steps = self.members[member].trajectory.steps
        turns = (position for position, step in enumerate(steps) if isinstance(step, Turn))
        return dict(zip(turns, self.advantages[member], strict=True)) if self.advantages else {}

    @property
    def sampled_tokens(self) -> int:
        return sum(self.passed_over) + sum(m.trajectory.sampled_tokens for m in self.members)

    @property
    def has_signal(self) -> bool:
        """Whether its rewards differ, or some turn has an advantage all the same."""
        is_credited = any(abs(a or 0) > 1e-6 for turns in self.advantages for a in turns)
        return is_credited or len({round(reward.total, 9) for reward in self.rewards}) > 1
