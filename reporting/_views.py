"""What the report shows of a trajectory. Describing one asks no model."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from judge._audit import repeated_round, status_of
from judge._grader import each_in_context, with_feedback
from judge._usefulness import EvidenceJudge
from smartsearch.base import SmartSearchError
from smartsearch.base._batching import in_background
from smartsearch.records import (
    Graded,
    Passage,
    Question,
    Repair,
    Reward,
    Round,
    Stop,
    Trajectory,
    Verdict,
)

Stretch = tuple[str, bool]  # A piece of a training sequence's text, and whether it was trained.
_UNEXPLAINED = (
    "The judge found it needless, or its results short of its aim. A model writes out its reason "
    "only for a query that is rewritten, and in judge.grade."
)


class SearchView(Struct, omit_defaults=True):
    """One search with its verdict, as `browser.js` reads it.

    `passages` are places in the `PassageTable`. `repeats` is the earlier round that this one
    repeats, counted from 1, and `better` is a query that an audit found to do better.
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


class TrajectoryView(Struct, omit_defaults=True):
    """One trajectory, as `browser.js` reads it. `tokens` is the text that the trainer saw."""

    label: str
    searches: list[SearchView]
    answer: str | None = None
    correct: bool | None = None
    ending: str = ""
    reward: Reward | None = None
    advantages: list[float | None] = []
    tokens: list[Stretch] = []
    id: str = ""


class Case(Struct, omit_defaults=True):
    """One entry of the browser: a trajectory, an original with its branch, or an RL group.

    `fork` is the number of the first search in which a branch differs.
    """

    stage: str
    question: str
    members: list[TrajectoryView]
    gold: tuple[str, ...] = ()
    note: str = ""
    fork: int | None = None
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

    def case(
        self,
        stage: str,
        graded: Graded,
        members: list[TrajectoryView],
        note: str,
        fork: int | None = None,
    ) -> Case:
        """Return a case of these members, under the question that `graded` answers."""
        question = self._question(graded.trajectory)
        question_id, history = graded.trajectory.question_id, graded.trajectory.history
        return Case(
            stage, question.text, members, question.answers, note, fork, question_id, history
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
                )
            )
        ending = _ending(trajectory)
        return TrajectoryView(
            label, searches, trajectory.answer, graded.correct, ending, id=trajectory.id
        )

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
        without_gold = Question(
            trajectory.question_id, trajectory.question, history=trajectory.history
        )
        return self._questions_by_text.get(trajectory.prompt, without_gold)

    @cached_property
    def _questions_by_text(self) -> dict[str, Question]:
        try:
            return {question.prompt: question for question in self._questions}
        except SmartSearchError:  # The run's data may have moved.
            return {}


def _ending(trajectory: Trajectory) -> str:
    """Say how a trajectory ended, unless that was with a well-formed answer."""
    if trajectory.stop is Stop.ANSWERED:
        return "" if trajectory.valid_format else "Its format is not valid."
    reason = str(trajectory.stop).replace("_", " ")
    last = trajectory.turns[-1] if trajectory.turns else None
    if last and not (last.calls or last.answer):
        return f"It stopped: {reason}. It wrote: {last.thought:.300}"
    return f"It stopped: {reason}."
