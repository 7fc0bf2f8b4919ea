"""Scores models on held-out questions, into the run's `metrics.json`."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from smartsearch.agent import Agent, Model
from smartsearch.base import digest, say
from smartsearch.base._answers import RULE_VERSION
from smartsearch.data._browsecomp import write_run
from smartsearch.evaluation._answer_judge import set_f1
from smartsearch.evaluation._gold import find_blame
from smartsearch.evaluation._outcomes import AgentUnderTest, Outcome, answer_outcome, search_outcome
from smartsearch.evaluation._scoreboard import Scoreboard, by_corpus
from smartsearch.evaluation._summary import Conditions, best_constant, summarise
from smartsearch.lab._scripted_teacher import ScriptedTeacher
from smartsearch.llm._checkpoints import is_exported
from smartsearch.llm._usage import counting_usage
from smartsearch.records import Question, Trajectory
from smartsearch.records._verdict import Answered, EvaluationResult
from smartsearch.runs._record_file import RecordFile
from stages import _build as build
from stages._display import show_entries
from stages._experiment import Experiment
from stages._exporting.models import export_model


@dataclass(frozen=True)
class Benchmark:
    """One set of questions. The run's own held-out split has no name."""

    experiment: Experiment
    questions: Sequence[Question]
    name: str = ""

    @classmethod
    def held_out(cls, experiment: Experiment) -> "Benchmark":
        return cls(experiment, getattr(experiment.data.splits, experiment.config.eval.split))

    def evaluate(self, name: str, tested: AgentUnderTest) -> RecordFile[EvaluationResult]:
        """Answers come first, so that a judge neither slows them nor has them made again."""
        config, loaded, run = self.experiment.config, self.experiment.loaded, self.experiment.run
        step = f"{config.eval.split}/{self._entry(name)}"
        examiner = build.grader(config, loaded, lenient=True)
        search = build.search_tool(config, loaded)
        by_id = {question.id: question for question in self.questions}
        exam = build.exam(config, loaded)
        answers = self._answer(step, tested, by_id)

        async def grade(item: tuple[Question, str]) -> EvaluationResult:
            question = item[0]
            (answered,) = answers.read([question.id])
            trajectory = answered.trajectory
            graded = await examiner.grade(question, trajectory)
            blame = None if graded.correct else await find_blame(question, trajectory, search)
            others = [await examiner.is_correct(question, t) for t in trajectory.others]
            any_correct = any([graded.correct, *others]) if tested.samples > 1 else None
            spent = (answered.tokens, answered.seconds, answered.cost)
            return EvaluationResult(
                *(trajectory, graded.correct, graded.verdicts, *spent, blame, any_correct),
                laps=answered.laps,
                set_f1=await set_f1(examiner.answers, question, trajectory.answer),
                sealed=question.sealed,
            )

        items = {k: (by_id[k], digest(a)) for k, a in zip(answers.keys(), answers, strict=True)}
        inputs = (examiner, RULE_VERSION, exam)
        is_whole = attrgetter("fully_judged") if config.judge.rounds else None
        results = run.records(step, inputs, EvaluationResult, items, grade, is_whole)
        outcomes = [
            search_outcome(by_id[r.trajectory.question_id], r, tested.can_open) for r in results
        ]
        board = Scoreboard(run.folder)
        if config.retriever.is_local:
            corpus = digest(build.index(config, loaded).corpus)
        else:
            corpus = board.hash_condition("service", build.source(config, loaded))
        conditions = Conditions(
            tested.name,
            tested=board.hash_condition("tested", tested),
            corpus=corpus,
            setting=board.hash_condition("setting", exam, config.harness),
        )
        self.save(name, outcomes, conditions)
        if config.eval.write_runs:
            folder = run.folder / "browsecomp_plus" / self._entry(name)
            write_run(folder, (result.trajectory for result in results))
        return results

    def _answer(
        self,
        step: str,
        tested: AgentUnderTest,
        by_id: Mapping[str, Question],
    ) -> RecordFile[Answered]:
        load_once = cache(lambda model: asyncio.ensure_future(model.load()))

        async def answer(question: Question) -> Answered:
            agent = tested.agent()
            # Loading is no part of the first answers' latency.
            if self.experiment.config.retriever.is_local:
                _ = build.index(self.experiment.config, self.experiment.loaded).opened
            if tested.model:
                await load_once(tested.model)
            ends = defaultdict[str, dict[int, float]](dict)  # Of each sample's turns.

            def watch(so_far: Trajectory) -> None:
                ends[so_far.id][len(so_far.turns)] = usage.seconds

            with counting_usage() as usage:
                trajectory = await agent.run(Trajectory.start(question, "eval"), watch)
            laps = tuple(end - start for start, end in pairwise([0, *ends[trajectory.id].values()]))
            return Answered(trajectory, usage.tokens, usage.seconds, usage.cost, laps)

        config = self.experiment.config
        inputs = (tested, build.exam(config, self.experiment.loaded), config.seed)
        return self.experiment.run.records(f".answers/{step}", inputs, Answered, by_id, answer)

    def save(
        self,
        name: str,
        outcomes: Sequence[Outcome],
        conditions: Conditions,
        answer: str | None = None,
    ) -> None:
        scores = summarise(outcomes, self.experiment.config.eval.slice_by)
        scores = replace(scores, answer=answer, questions=self._digest, conditions=conditions)
        Scoreboard(self.experiment.run.folder).save(self._entry(name), scores, outcomes)

    def show(self) -> None:
        """The entries that were scored on these questions, side by side for each corpus."""
        board = Scoreboard(self.experiment.run.folder)
        name = self.name or self.experiment.config.eval.split
        ours = {
            entry: scores
            for entry, scores in board.entries().items()
            if scores.questions == self._digest and entry.rpartition("/")[0] == self.name
        }
        for note, entries in by_corpus(ours).items():
            say(f"\nScores on {len(self.questions)} {name} questions{note}")
            show_entries(board, entries, self.experiment.config.correctness == "judge")
        if board.path.name != "metrics.json":
            say(f"metrics.json is not SmartSearch's, so the scores are in {board.path}")

    @property
    def _digest(self) -> str:
        return digest(
            [(question.id, question.text, question.answers) for question in self.questions]
        )

    def _entry(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


def evaluate(experiment: Experiment, name: str, model: Model) -> Model:
    """Scores the model on the held-out questions, if there are any, and gives it back."""
    if (benchmark := Benchmark.held_out(experiment)).questions:
        benchmark.evaluate(
            name, build.agent_under_test(experiment.config, experiment.loaded, model)
        )
        model.unload()
    return model


def score_and_export(experiment: Experiment, stage: str, model: Model) -> Model:
    """A model of an earlier release stays as it is until `stages.export` is asked."""
    evaluate(experiment, stage, model)
    if is_exported(Path(model.path)):
        export_model(experiment, stage)
    return model


def score_baselines(experiment: Experiment) -> None:
    """The best constant answer, and the faultless scripted teacher, whose EM is the ceiling."""
    if not (questions := (benchmark := Benchmark.held_out(experiment)).questions):
        return
    constant = best_constant(questions)
    outcomes = [answer_outcome(question, constant) for question in questions]
    if not any(question.sealed for question in questions):
        benchmark.save("constant", outcomes, Conditions(), constant)
    if all(question.hops for question in questions):
        teacher = ScriptedTeacher({question.id: question for question in questions})
        tools = build.tools(experiment.config, experiment.loaded)
        limit = experiment.config.eval.max_searches
        benchmark.evaluate(
            "teacher", AgentUnderTest(teacher, partial(Agent, teacher, tools, limit))
        )


def show_scores(experiment: Experiment) -> None:
    if (benchmark := Benchmark.held_out(experiment)).questions:
        benchmark.show()
    else:
        split = experiment.config.eval.split
        say(f"No model was scored, because there are no {split} questions. Set data.{split}.")
