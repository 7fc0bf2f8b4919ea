"""Puts questions to an agent, and grades its answers."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from operator import attrgetter
from typing import Protocol

from smartsearch.agent import Tool
from smartsearch.agent._loop import Solver
from smartsearch.agent.harness._settings import HarnessSettings
from smartsearch.base import digest
from smartsearch.base._answers import RULE_VERSION
from smartsearch.evaluation._answer_judge import AnswerJudge, set_f1, support_of
from smartsearch.evaluation._gold import find_blame
from smartsearch.evaluation._outcomes import AgentUnderTest, Exam
from smartsearch.llm._usage import counting_usage
from smartsearch.records import Graded, Question, Trajectory
from smartsearch.records._verdict import Answered, EvaluationResult
from smartsearch.retrieval import Retriever
from smartsearch.retrieval._index import Index
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._run import Run


class Grader(Protocol):
    """What an evaluation needs of a `judge.Grader`."""

    @property
    def answers(self) -> AnswerJudge: ...

    @property
    def judges_rounds(self) -> bool: ...

    async def grade(self, question: Question, trajectory: Trajectory) -> Graded: ...

    async def is_correct(self, question: Question, trajectory: Trajectory) -> bool: ...


async def answer_question(agent: Solver, question: Question) -> Answered:
    """Run the agent on one question, and measure its tokens, time and cost."""
    # An agent may sample several trajectories, so the turns of each are timed under its id.
    turn_ends: dict[str, dict[int, float]] = defaultdict(dict)

    def watch(so_far: Trajectory) -> None:
        turn_ends[so_far.id][len(so_far.turns)] = usage.seconds

    with counting_usage() as usage:
        trajectory = await agent.run(Trajectory.start(question, "eval"), watch)
    times = [0, *turn_ends[trajectory.id].values()]
    laps = tuple(end - start for start, end in pairwise(times))
    return Answered(trajectory, usage.tokens, usage.seconds, usage.cost, laps)


@dataclass(frozen=True)
class Examiner:
    """A grader, and the conditions under which agents are put to the test.

    `search` tells whose fault a wrong answer was. Behind it is a local `index` or a `service`.
    With `checks_support`, each answer is also compared with the passages that the agent read.
    """

    grader: Grader
    search: Tool | None = None
    exam: Exam | None = None
    harness: HarnessSettings | None = None
    seed: int = 0
    index: Index | None = None
    service: Retriever | None = None
    checks_support: bool = True

    def examine(
        self, run: Run, step: str, tested: AgentUnderTest, questions: Mapping[str, Question]
    ) -> RecordFile[EvaluationResult]:
        """Return a graded answer for each question, from the run's folder where it has one.

        Answering is a step of its own, so a judge neither slows the answers nor has them redone.
        """
        answers = self._answer_all(run, f".answers/{step}", tested, questions)

        async def grade(item: tuple[Question, str]) -> EvaluationResult:
            question, _ = item
            (answered,) = answers.read([question.id])
            return await self.grade(question, answered, tested.samples)

        # An item holds its answer's hash, so that a new answer is graded again.
        items = {
            question_id: (questions[question_id], digest(answered))
            for question_id, answered in zip(answers.keys(), answers, strict=True)
        }
        inputs = (self.grader, RULE_VERSION, self.exam, self.checks_support)
        is_whole = attrgetter("fully_judged") if self.grader.judges_rounds else None
        return run.records(step, inputs, EvaluationResult, items, grade, is_whole)

    async def grade(
        self, question: Question, answered: Answered, samples: int = 1
    ) -> EvaluationResult:
        """Grade an answer that the agent picked from this many sampled trajectories."""
        trajectory = answered.trajectory
        graded = await self.grader.grade(question, trajectory)
        blame = None
        if self.search and not graded.correct:
            blame = await find_blame(question, trajectory, self.search)
        others = [await self.grader.is_correct(question, other) for other in trajectory.others]
        supported = None
        if self.checks_support:
            supported = await support_of(self.grader.answers, trajectory)
        return EvaluationResult(
            trajectory,
            graded.correct,
            graded.verdicts,
            tokens=answered.tokens,
            seconds=answered.seconds,
            cost=answered.cost,
            blame=blame,
            any_correct=any([graded.correct, *others]) if samples > 1 else None,
            laps=answered.laps,
            set_f1=await set_f1(self.grader.answers, question, trajectory.answer),
            sealed=question.sealed,
            supported=supported,
        )

    def _answer_all(
        self, run: Run, step: str, tested: AgentUnderTest, questions: Mapping[str, Question]
    ) -> RecordFile[Answered]:
        load_once = cache(lambda model: asyncio.ensure_future(model.load()))

        async def answer(question: Question) -> Answered:
            # Nothing loads until an answer is missing, and then before that answer's clock starts.
            agent = tested.agent()
            if self.index is not None:
                _ = self.index.opened
            if tested.model:
                await load_once(tested.model)
            return await answer_question(agent, question)

        return run.records(step, (tested, self.exam, self.seed), Answered, questions, answer)
