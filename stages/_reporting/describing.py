"""Describes one trajectory for the report. It asks no model, and does without missing files."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from judge import EvidenceJudge
from judge._audit import status_of
from judge._grader import novelty_feedback
from smartsearch._base import SmartSearchError
from smartsearch.agent import Model
from smartsearch.records import Graded, Question, Repair, Round, Stop, Trajectory, Verdict
from stages._config import STAGES
from stages._experiment import Experiment
from stages._reporting.views import SearchView, Shelf, TrajectoryView, stretches

_UNEXPLAINED = (
    "The judge found it needless, or its results short of its aim. A model writes out its reason "
    "only for a query that is rewritten, and in judge.grade."
)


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
        trajectory, rounds = graded.trajectory, graded.trajectory.rounds
        written = {r.round: r.explanation for r in repairs if r.parent_id == trajectory.id}
        searches = []
        for n, (search, verdict) in enumerate(zip(rounds, graded.verdicts, strict=True)):
            reason = written.get(n) or self._reason(trajectory, rounds[: n + 1], verdict)
            status = "bad" if reason == _UNEXPLAINED else status_of(verdict, reason)
            places = [self.shelf.place(passage) for passage in search.passages]
            probability = None if verdict.probability in (0, 1) else verdict.probability
            rewritten = search.step == trajectory.fork
            searches.append(
                SearchView(
                    search.query, status, reason, places, search.thought, probability, rewritten
                )
            )
        return TrajectoryView(
            label, searches, trajectory.answer, graded.correct, _ending(trajectory)
        )

    def _reason(self, trajectory: Trajectory, rounds: Sequence[Round], verdict: Verdict) -> str:
        if verdict.useful is not False:
            return novelty_feedback(verdict)
        question = self.question(trajectory)
        if self._experiment.config.judge.kind == "evidence" and question.hops:
            return self._experiment.run.wait(EvidenceJudge().explain(question, rounds))
        return _UNEXPLAINED


def _ending(trajectory: Trajectory) -> str:
    if trajectory.stop is Stop.ANSWERED:
        return "" if trajectory.valid_format else "Its format is not valid."
    last = trajectory.turns[-1] if trajectory.turns else None
    wrote = f" It wrote: {last.thought:.300}" if last and not (last.calls or last.answer) else ""
    return f"It stopped: {str(trajectory.stop).replace('_', ' ')}.{wrote}"
