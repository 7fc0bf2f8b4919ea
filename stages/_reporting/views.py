"""What the report shows of a trajectory. It asks no model, and does without missing files."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby

from msgspec import Struct

from judge import EvidenceJudge
from judge._audit import repeated_round, status_of
from judge._grader import each_in_context, with_feedback
from smartsearch.agent import Model
from smartsearch.base import SmartSearchError
from smartsearch.llm import Tokenizer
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
from stages._config import STAGES
from stages._experiment import Experiment

_MASKED_CHARACTERS = 160
_UNEXPLAINED = (
    "The judge found it needless, or its results short of its aim. A model writes out its reason "
    "only for a query that is rewritten, and in judge.grade."
)


class SearchView(Struct, omit_defaults=True):
    """`passages` are places in `Shelf.passages`. A repeat `repeats` a round, counted from 1."""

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
    """`tokens` is the trainer's sequence, in stretches of text that were trained or were not."""

    label: str
    searches: list[SearchView]
    answer: str | None = None
    correct: bool | None = None
    ending: str = ""
    reward: Reward | None = None
    advantages: list[float | None] = []
    tokens: list[tuple[str, bool]] = []
    id: str = ""


class Case(Struct, omit_defaults=True):
    """One trajectory, an original and its branch from the search `fork` on, or an RL group."""

    stage: str
    question: str
    members: list[TrajectoryView]
    gold: tuple[str, ...] = ()
    note: str = ""
    fork: int | None = None
    id: str = ""


class Shelf:
    """Holds each passage once, however many searches show it."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], int] = {}

    def place(self, passage: Passage) -> int:
        return self._places.setdefault((passage.title, passage.text), len(self._places))

    @property
    def passages(self) -> list[tuple[str, str]]:
        return list(self._places)


def stretches(tokenizer: Tokenizer, ids: list[int], mask: list[int]) -> list[tuple[str, bool]]:
    """Masked text is shortened, because the passages are shown elsewhere."""
    runs = groupby(zip(ids, mask, strict=True), key=lambda pair: bool(pair[1]))
    texts = ((tokenizer.decode([token for token, _ in run]), trained) for trained, run in runs)
    return [(text if trained else _abridge(text), trained) for text, trained in texts]


def _abridge(text: str) -> str:
    half = _MASKED_CHARACTERS // 2
    return text if len(text) <= _MASKED_CHARACTERS else f"{text[:half]} … {text[-half:]}"


class Describer:
    def __init__(self, experiment: Experiment) -> None:
        self.shelf = Shelf()
        self._experiment = experiment
        self._models: dict[str, Model | None] = {}

    @cached_property
    def _questions(self) -> dict[str, Question]:
        with suppress(SmartSearchError):  # The run's data may have moved.
            data = self._experiment.data
            named = {q.text: q for questions in data.sets.values() for q in questions}
            return {**data.splits.by_text, **named}
        return {}

    def question(self, trajectory: Trajectory) -> Question:
        unknown = Question(trajectory.question_id, trajectory.question)
        return self._questions.get(trajectory.question, unknown)

    def model(self, stage: str) -> Model | None:
        """The stage's model, or an earlier stage's while it is still training."""
        if stage not in self._models:
            earlier = reversed(STAGES[: STAGES.index(stage) + 1])
            folders = (self._experiment.run.folder / name / "model" for name in earlier)
            folder = next((folder for folder in folders if folder.is_dir()), None)
            self._models[stage] = self._experiment.model(str(folder)) if folder else None
        return self._models[stage]

    def tokens(self, stage: str, ids: list[int], mask: list[int]) -> list[tuple[str, bool]]:
        return stretches(model.tokenizer, ids, mask) if (model := self.model(stage)) else []

    def view(self, label: str, graded: Graded, repairs: Sequence[Repair] = ()) -> TrajectoryView:
        trajectory, histories = graded.trajectory, each_in_context(graded.trajectory)
        written = {r.round: r.explanation for r in repairs if r.parent_id == trajectory.id}
        searches = []
        for n, (rounds, verdict) in enumerate(zip(histories, graded.verdicts, strict=True)):
            search = rounds[-1]
            reason = written.get(n) or self._reason(trajectory, rounds, verdict)
            is_untold = reason == _UNEXPLAINED and verdict.needed is None
            status = "bad" if is_untold else status_of(verdict, reason)
            places = [self.shelf.place(passage) for passage in search.passages]
            probability = None if verdict.probability in (0, 1) else verdict.probability
            rewritten = search.step == trajectory.fork
            searches.append(
                SearchView(
                    search.query,
                    status,
                    reason,
                    places,
                    search.thought,
                    probability,
                    rewritten,
                    None if verdict.novel else repeated_round(rounds, n + 1),
                )
            )
        return TrajectoryView(
            label,
            searches,
            trajectory.answer,
            graded.correct,
            _ending(trajectory),
            id=trajectory.id,
        )

    def _reason(self, trajectory: Trajectory, rounds: Sequence[Round], verdict: Verdict) -> str:
        if verdict.useful is not False:
            return with_feedback(verdict)
        question = self.question(trajectory)
        if self._experiment.config.judge.kind == "evidence" and question.hops:
            reason = self._experiment.run.wait(EvidenceJudge().explain(question, rounds))
            return with_feedback(verdict, reason)
        return _UNEXPLAINED


def _ending(trajectory: Trajectory) -> str:
    if trajectory.stop is Stop.ANSWERED:
        return "" if trajectory.valid_format else "Its format is not valid."
    last = trajectory.turns[-1] if trajectory.turns else None
    wrote = f" It wrote: {last.thought:.300}" if last and not (last.calls or last.answer) else ""
    return f"It stopped: {str(trajectory.stop).replace('_', ' ')}.{wrote}"
