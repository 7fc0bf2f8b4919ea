"""The settings of a distillation, and the parts that all of its steps share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

from judge._grader import Grader
from smartsearch.agent import SearchTool
from smartsearch.base import digest
from smartsearch.base._parts import key_of
from smartsearch.base._settings import Count, Natural, Settings, Share
from smartsearch.records import Discard, Question, Round, Trajectory, Verdict
from smartsearch.runs._run import Run
from smartsearch.train import TrainSettings


class DistillSettings(Settings, frozen=True):
    """How a student is taught. `conf/common.yaml` explains each key, under `distill`."""

    model: str
    instructions: str | None
    questions: Count | None
    samples: Count
    test_samples: Count
    test_questions: Count | None
    train_on: Literal["teacher", "policy"]
    test_on: Literal["teacher", "policy"]
    fault_rate: Share
    held_out_share: Annotated[float, Meta(gt=0, lt=0.5)]
    rounds: Annotated[int, Meta(ge=2)] | None
    advised_rounds: Count | None
    test_rounds: Annotated[int, Meta(ge=2)]
    withhold_answer: Share
    class_weights: bool
    spoiled_rounds: Natural | None
    encoder: str | None
    encoder_train: TrainSettings
    train: TrainSettings


@dataclass(frozen=True)
class Case:
    """The round at `position` in a trajectory, and the teacher's verdict on it."""

    question: Question
    trajectory: Trajectory
    position: int
    verdict: Verdict

    @property
    def rounds(self) -> list[Round]:
        """The earlier rounds, and last of all the one that was judged."""
        return self.trajectory.rounds[: self.position + 1]

    @cached_property
    def id(self) -> str:
        return digest(self.question.prompt, self.rounds)


class Advice(Struct, frozen=True):
    """An explanation of a bad round, and a better query for it. `case` is the `Case`'s id."""

    case: str
    explanation: str
    query: str


class _Rewriter(Protocol):
    """The interface of `rewriter.Rewriter`, which imports `judge` and so cannot be imported."""

    async def rewrite(self, trajectory: Trajectory, bad_round: int, explanation: str) -> str: ...


@dataclass(frozen=True)
class Adviser:
    """A judge and its rewriter: the teacher's, or the student's."""

    grader: Grader
    rewriter: _Rewriter

    @property
    def cache_key(self) -> object:
        return self.grader.cache_key, key_of(self.rewriter)

    async def advise(self, case: Case) -> Advice:
        """Explain and rewrite a bad round, as a training stage would."""
        explanation = await self.grader.explain(case.question, case.rounds, case.verdict)
        query = await self.rewriter.rewrite(case.trajectory, case.position, explanation)
        return Advice(case.id, explanation, query.strip())


@dataclass(frozen=True)
class Distillation:
    """What every step of a distillation works with. Its results go into the run's `judge/`.

    `reason_to_discard` checks a query that would replace the last round's.
    Without `search`, rewrites are not scored.
    `unload` frees the loaded models, so that a large teacher has room.
    """

    run: Run
    settings: DistillSettings
    teacher: Adviser
    reason_to_discard: Callable[[str, Question, Sequence[Round]], Discard | None]
    search: SearchTool | None = None
    seed: int = 0
    unload: Callable[[], None] = lambda: None
