"""What the report shows of a trajectory. Describing one asks no model."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec import Struct

from judge._audit import repeated_round, status_of
from judge._audit.trajectories import last_thought
from judge._grader import each_in_context, with_feedback
from judge._usefulness import EvidenceJudge
from smartsearch.base import SmartSearchError
from smartsearch.base._batching import in_background
from smartsearch.evaluation._finding import handed_recall
from smartsearch.records import (
    Graded,
    Passage,
    Question,
    Repair,
    Reward,
    Round,
    Stop,
    Trajectory,
    Turn,
    Verdict,
)

Stretch = tuple[str, bool]  # A piece of a training sequence's text, and whether it was trained.
_UNEXPLAINED = (
    "The judge found it needless, or its results short of its aim. A model writes out its reason "
    "only for a query that is rewritten, and in an audit."
)


class SearchView(Struct, omit_defaults=True):
    """One search with its verdict, as the page reads it.

    `passages` are places in the `PassageTable`. `repeats` is the earlier round that this one
    repeats, counted from 1, and `better` is a query that an audit found to do better.
    An `unsure` status is the judge's best guess, which training took.
    """

    query: str
    status: str
    explanation: str
    passages: list[int]
    thought: str = ""
    probability: float | None = None
    rewritten: bool = False
    repeats: int | None = None
    causes: tuple[str, ...] = ()
    better: str = ""
    unsure: bool = False


class TurnView(Struct, omit_defaults=True):
    """One turn of a rollout in RL, with the advantage that the trainer gave it, and the reason.

    `searches` are places among its trajectory's. A turn with none says in `action` what it did.
    """

    searches: list[int]
    action: str
    advantage: float | None  # None if the turn was not trained.
    reason: str


class TrajectoryView(Struct, omit_defaults=True):
    """One trajectory, as the page reads it.

    `correct` is None if nothing was checked. For a searcher with no reader, it says whether the
    `handed` passages hold all the evidence. `tokens` is the text that the trainer saw.
    """

    label: str
    searches: list[SearchView]
    answer: str | None = None
    correct: bool | None = None
    ending: str = ""
    last_thought: str = ""
    handed: list[int] | None = None
    note: str = ""
    reward: Reward | None = None
    turns: list[TurnView] = []
    tokens: list[Stretch] = []
    id: str = ""


class Case(Struct, omit_defaults=True):
    """One entry of the browser: a trajectory, two sides of a pair, or a group.

    A pair's sides share their first `fork` searches, and a query group's members their first
    `shared`. `reward_parts` gives a heading to each part of a group's rewards. A case is `mended`
    if a branch is correct where its parent is not.
    """

    stage: str
    question: str
    members: list[TrajectoryView]
    gold: tuple[str, ...] = ()
    notes: list[str] = []
    model: str = ""
    log: str = ""
    fork: int | None = None
    shared: int | None = None
    reward_parts: dict[str, str] = {}
    mended: bool = False
    id: str = ""
    history: tuple[str, ...] = ()


class PassageTable:
    """Holds each passage's title and text once, however many searches show it."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], int] = {}

    def add(self, passages: Iterable[Passage]) -> list[int]:
        """Add those of the passages that are new, and return the place of each."""
        return [self._places.setdefault((p.title, p.text), len(self._places)) for p in passages]

    @property
    def rows(self) -> list[tuple[str, str]]:
        return list(self._places)


class Describer:
    """Makes views and cases of graded trajectories, and collects their passages.

    `questions` give the gold answers, and are read only if they are needed. If the run was
    `judged_by_evidence`, its bad verdicts are explained afresh, which takes no model.
    """

    def __init__(self, questions: Iterable[Question], judged_by_evidence: bool) -> None:
        self.passages = PassageTable()
        self._questions = questions
        self._judged_by_evidence = judged_by_evidence

    def case(self, stage: str, model: str, graded: Graded, members: list[TrajectoryView]) -> Case:
        """Return a case of these members, under the question that `graded` answers."""
        trajectory = graded.trajectory
        question = self._question(trajectory)
        return Case(
            stage,
            question.text,
            members,
            gold=question.answers,
            model=model,
            id=trajectory.question_id,
            history=trajectory.history,
        )

    def view(self, label: str, graded: Graded, repairs: Sequence[Repair] = ()) -> TrajectoryView:
        """Return a trajectory's view. Its `repairs` hold the judge's words on its bad rounds."""
        trajectory = graded.trajectory
        explanations = {r.round: r.explanation for r in repairs if r.parent_id == trajectory.id}
        judged = zip(each_in_context(trajectory), graded.verdicts, strict=True)
        searches = []
        for number, (rounds, verdict) in enumerate(judged):
            search = rounds[-1]
            explanation = explanations.get(number) or self._explain(trajectory, rounds, verdict)
            is_cause_unknown = explanation == _UNEXPLAINED and verdict.needed is None
            searches.append(
                SearchView(
                    query=search.query,
                    status="bad" if is_cause_unknown else status_of(verdict, explanation),
                    explanation=explanation,
                    passages=self.passages.add(search.passages),
                    thought=search.thought,
                    probability=None if verdict.probability in (0, 1) else verdict.probability,
                    rewritten=search.step == trajectory.fork,
                    repeats=None if verdict.novel else repeated_round(rounds, number + 1),
                    unsure=verdict.novel and verdict.unsure,
                )
            )
        return TrajectoryView(
            label,
            searches,
            trajectory.answer,
            correct=self._correct(graded),
            ending=_ending(trajectory),
            last_thought=last_thought(trajectory),
            handed=None if trajectory.handed is None else self.passages.add(trajectory.handed),
            id=trajectory.id,
        )

    def _correct(self, graded: Graded) -> bool | None:
        """Return the outcome, or None where the stored False means only that there was none."""
        trajectory = graded.trajectory
        if graded.correct or trajectory.answer is not None:
            return graded.correct
        if trajectory.handed is None:
            return None if trajectory.stop is Stop.SEARCHED else False
        question = self._question(trajectory)
        cannot_tell = question.answers and handed_recall(question, trajectory.handed) is None
        return None if cannot_tell else False

    def _explain(self, trajectory: Trajectory, rounds: Sequence[Round], verdict: Verdict) -> str:
        """Return what can be said about the last round's verdict without asking a model."""
        if verdict.useful is not False:
            return with_feedback(verdict)
        question = self._question(trajectory)
        if self._judged_by_evidence and question.hops:
            reason = in_background(EvidenceJudge().explain(question, rounds)).result()
            return with_feedback(verdict, reason)
        return _UNEXPLAINED

    def _question(self, trajectory: Trajectory) -> Question:
        """Return the trajectory's question, with its gold data if the run's files have it."""
        # A searcher's history is cut short, so its question is known only by its id and text.
        for key in (trajectory.prompt, (trajectory.question_id, trajectory.question)):
            if key in self._known_questions:
                return self._known_questions[key]
        return Question(trajectory.question_id, trajectory.question, history=trajectory.history)

    @cached_property
    def _known_questions(self) -> dict[str | tuple[str, str], Question]:
        known: dict[str | tuple[str, str], Question] = {}
        with suppress(SmartSearchError):  # The run's data may have moved.
            for question in self._questions:
                known[question.prompt] = question
                known[question.id, question.text] = question
        return known


def searches_before(step: int, trajectory: Trajectory) -> int:
    """Return how many searches the trajectory made before this step."""
    return sum(search.step < step for search in trajectory.rounds)


def describe_fork(parent: Trajectory, branch: Trajectory) -> str:
    """Say where a branch leaves its parent, and what it does there."""
    assert branch.fork is not None
    number = searches_before(branch.fork, parent) + 1
    was_search = any(search.step == branch.fork for search in parent.rounds)
    new_turn = branch.steps[branch.fork]
    is_search = isinstance(new_turn, Turn) and bool(new_turn.calls)
    if was_search and is_search:
        return f"The branch has a rewritten query in place of search {number}, and goes on from it."
    if was_search:
        return (
            f"Search {number} was not needed, so the branch stops searching there. "
            "The model answers from what it already had."
        )
    if is_search:
        return "The answer was wrong and no query was bad, so the branch searches in its place."
    return "The answer was wrong, and no search was missing, so the branch thinks and answers anew."


def _ending(trajectory: Trajectory) -> str:
    """Say how a trajectory ended, unless it did what it was asked to, in a valid format."""
    if trajectory.stop in (Stop.ANSWERED, Stop.SEARCHED):
        return "" if trajectory.valid_format else "Its format is not valid."
    return f"It stopped: {str(trajectory.stop).replace('_', ' ')}."
