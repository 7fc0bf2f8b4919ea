"""What the judges made of a trajectory, its repairs, and the pairs and groups that they form."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from smartsearch.records._trajectory import Trajectory, Turn

Dimension = Literal["useful", "answered", "needed", "ambiguous"]


class Aspect(Struct, frozen=True):
    """A judge's yes or no on one aspect of a search, with a `probability` if a model gave one."""

    holds: bool
    probability: float | None = None

    def __bool__(self) -> bool:
        return self.holds


class Verdict(Struct, frozen=True, omit_defaults=True):
    """The judgement of one search. It is `useful` when it was `needed` and is `answered`.

    Each of those is None if the round was not novel, or the judge failed or does not assess it.
    `repeated` counts the passages that earlier rounds had returned. An `ambiguous` query mixed up
    the `namesakes`, and `quote` is the sentence that answered the query.

    An `unsure` verdict is the judge's best guess. Training takes it, and an audit does not.
    """

    novel: bool
    repeated: int
    # A factory makes msgspec write these two even when they are None. Stored keys depend on that.
    useful: bool | None = field(default_factory=lambda: None)
    probability: float | None = field(default_factory=lambda: None)
    answered: Aspect | None = None
    needed: Aspect | None = None
    ambiguous: Aspect | None = None
    namesakes: tuple[str, ...] = ()
    quote: str = ""
    unsure: bool = False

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
        """How many rounds are not good. Unjudged ones count, so that a failed judge never helps."""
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
        """Return whether that turn made only good searches.

        A turn with no search is good if the answer was right, and none of its calls was refused.
        """
        verdicts = self.verdicts_by_step.get(step)
        if verdicts:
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
    """A graded trajectory on a held-out question, with what it took.

    `tokens` are those that the policy wrote, and `cost` leaves out judging. Where several
    trajectories were run, `any_correct` says whether a right answer was among them. `supported`
    says whether the passages that were shown bear the answer out, where that can be told.
    """

    tokens: int = 0
    seconds: float = 0.0
    cost: float = 0.0
    blame: Blame | None = None
    any_correct: bool | None = None
    laps: tuple[float, ...] = ()
    set_f1: float | None = None
    sealed: bool = False
    supported: bool | None = None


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
    """A sampled trajectory, and the attempts to mend its bad rounds."""

    original: Graded
    repairs: tuple[Repair, ...]

    @property
    def members(self) -> list[Graded]:
        return [self.original, *(repair.branch for repair in self.repairs if repair.branch)]


class Pair(Struct, frozen=True):
    """A better and a worse trajectory, and the `rule` that ranked them.

    With a `fork`, the step at that position is what makes one side the better.
    """

    chosen: Graded
    rejected: Graded
    rule: str
    fork: int | None = None


# A number for each turn of each member of a group, or None for a turn that is not trained.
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
    """One question's rollouts in one RL step. Branches are in `members`, and not in `repairs`.

    The trainer fills in `advantages`, and `passed_over`: the sampled tokens of each group with no
    signal that this one replaced. In a query group, all members begin with the same
    `shared_steps` steps, and then each has one turn of its own.
    """

    step: int
    members: tuple[Graded, ...]
    rewards: tuple[Reward, ...]
    repairs: tuple[Repair, ...]
    advantages: tuple[tuple[float | None, ...], ...] = ()
    passed_over: tuple[int, ...] = ()
    shared_steps: int | None = None

    @property
    def has_outcomes(self) -> bool:
        """Whether a member could be correct. In a query group, only a searcher's can."""
        return self.shared_steps is None or self.members[0].trajectory.handed is not None

    def advantages_by_step(self, member: int) -> dict[int, float | None]:
        """Return a member's advantages, each by the position of its turn in the trajectory."""
        steps = self.members[member].trajectory.steps
        turns = (position for position, step in enumerate(steps) if isinstance(step, Turn))
        return dict(zip(turns, self.advantages[member], strict=True)) if self.advantages else {}

    @property
    def sampled_tokens(self) -> int:
        first = self.members[0].trajectory
        prefix = replace(first, steps=first.steps[: self.shared_steps or 0])
        copies = (len(self.members) - 1) * prefix.sampled_tokens  # A prefix is sampled once.
        sampled = sum(member.trajectory.sampled_tokens for member in self.members) - copies
        return sum(self.passed_over) + sampled

    @property
    def has_signal(self) -> bool:
        """Whether its rewards differ, or some turn has an advantage all the same."""
        is_credited = any(abs(a or 0) > 1e-6 for turns in self.advantages for a in turns)
        return is_credited or len({round(reward.total, 9) for reward in self.rewards}) > 1
