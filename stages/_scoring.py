"""Scores models on held-out questions, into the run's `metrics.json`."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter

from msgspec.structs import replace

from smartsearch._agent.loop import Agent
from smartsearch._agent.scripted_teacher import ScriptedTeacher
from smartsearch._console import say
from smartsearch._data.browsecomp import write_run
from smartsearch._evaluation.answers import RULE_VERSION
from smartsearch._evaluation.gold import find_blame
from smartsearch._evaluation.outcomes import Outcome, answer_outcome, search_outcome
from smartsearch._evaluation.scoreboard import Scoreboard, by_corpus
from smartsearch._evaluation.summary import Conditions, best_constant, summarise
from smartsearch._hashing import digest
from smartsearch._llm.usage import counting_usage
from smartsearch._records.question import Question
from smartsearch._records.trajectory import SEARCH, Trajectory
from smartsearch._records.verdict import Answered, Examined
from smartsearch._runs.record_file import RecordFile
from stages._score_tables import show_entries
from stages._wiring.examinees import Examinee
from stages._wiring.models import Model
from stages._wiring.workspace import Workspace

_Earlier = Callable[[Question], Examined | None]


@dataclass(frozen=True)
class Exam:
    """One set of questions. The run's own held-out split has no name."""

    workspace: Workspace
    questions: Sequence[Question]
    name: str = ""

    @classmethod
    def held_out(cls, workspace: Workspace) -> "Exam":
        return cls(workspace, getattr(workspace.parts.data.splits, workspace.config.eval.split))

    def sit(self, name: str, examinee: Examinee) -> RecordFile[Examined]:
        """Answers come first, so that a judge neither slows them nor has them made again."""
        parts, config, run = self.workspace.parts, self.workspace.config, self.workspace.run
        step, examiner = f"{config.eval.split}/{self._entry(name)}", parts.judging.examiner
        by_id = {question.id: question for question in self.questions}
        earlier = self._graded_in_one_pass(step, examinee, by_id)
        answers = self._answer(step, examinee, by_id, earlier)

        async def grade(item: tuple[Question, str]) -> Examined:
            question = item[0]
            (answered,) = answers.read([question.id])
            trajectory, before = answered.trajectory, earlier(question)
            is_known = before and before.trajectory == trajectory and before.fully_judged
            graded = await examiner.grade(
                question, trajectory, before.verdicts if before and is_known else ()
            )
            search = parts.search.tool
            blame = None if graded.correct else await find_blame(question, trajectory, search)
            others = [await examiner.is_correct(question, t) for t in trajectory.others]
            any_correct = any([graded.correct, *others]) if examinee.samples > 1 else None
            spent = (answered.tokens, answered.seconds, answered.cost)
            return Examined(trajectory, graded.correct, graded.verdicts, *spent, blame, any_correct)

        items = {k: (by_id[k], digest(a)) for k, a in zip(answers.keys(), answers, strict=True)}
        inputs = (parts.judging.identity, RULE_VERSION, self._limits)
        is_whole = attrgetter("fully_judged") if config.judge.rounds else None
        results = run.records(step, inputs, Examined, items, grade, is_whole)
        outcomes = [
            search_outcome(by_id[r.trajectory.question_id], r, examinee.can_open) for r in results
        ]
        setting = digest(self._limits, config.harness)
        conditions = Conditions(
            examinee.name, digest(examinee.identity), parts.search.corpus, setting
        )
        self.save(name, outcomes, conditions)
        if config.eval.write_runs:
            folder = run.folder / "browsecomp_plus" / self._entry(name)
            write_run(folder, (result.trajectory for result in results))
        return results

    def _answer(
        self, step: str, examinee: Examinee, by_id: Mapping[str, Question], earlier: _Earlier
    ) -> RecordFile[Answered]:
        loaded = cache(lambda: asyncio.ensure_future(examinee.load()))

        async def answer(question: Question) -> Answered:
            if (old := earlier(question)) and await self._still_holds(old.trajectory, examinee):
                return Answered(old.trajectory, old.tokens, old.seconds, old.cost)
            agent = examinee.agent()
            await loaded()
            with counting_usage() as usage:
                trajectory = await agent.run(Trajectory.start(question, "eval"))
            return Answered(trajectory, usage.tokens, usage.seconds, usage.cost)

        inputs = (examinee.identity, self._limits, self.workspace.config.seed)
        return self.workspace.run.records(f".answers/{step}", inputs, Answered, by_id, answer)

    def _graded_in_one_pass(
        self, step: str, examinee: Examinee, by_id: Mapping[str, Question]
    ) -> _Earlier:
        """The records of a run folder that stored no answers apart from their grades."""
        parts, settings = self.workspace.parts, self.workspace.config.eval
        key = (examinee.identity, parts.identity, settings.max_searches, settings.response_tokens)
        found = self.workspace.run.find(step, (key, by_id), Examined)
        return lambda q: next(found.read([q.id])) if found and q.id in found else None

    async def _still_holds(self, trajectory: Trajectory, examinee: Examinee) -> bool:
        """There, a failure or markup could pass for an answer, and BM25 found other words."""
        search, answer = self.workspace.parts.search, trajectory.answer or ""
        if "\\" in answer or (
            examinee.is_remote and ("<" in answer or not trajectory.valid_format)
        ):
            return False
        for call, shown in trajectory.exchanges if search.matches_words else ():
            if call.name == SEARCH and (await search.tool(call)).passages != shown.passages:
                return False
        return True

    def save(
        self,
        name: str,
        outcomes: Sequence[Outcome],
        conditions: Conditions,
        answer: str | None = None,
    ) -> None:
        scores = summarise(outcomes, self.workspace.config.eval.slice_by)
        scores = replace(scores, answer=answer, questions=self._digest, conditions=conditions)
        Scoreboard(self.workspace.run.folder).save(self._entry(name), scores, outcomes)

    def show(self) -> None:
        """The entries that were scored on these questions, side by side for each corpus."""
        board = Scoreboard(self.workspace.run.folder)
        name = self.name or self.workspace.config.eval.split
        ours = {
            entry: scores
            for entry, scores in board.entries().items()
            if scores.questions == self._digest and entry.rpartition("/")[0] == self.name
        }
        for note, entries in by_corpus(ours).items():
            say(f"\nScores on {len(self.questions)} {name} questions{note}")
            show_entries(board, entries)
        if board.path.name != "metrics.json":
            say(f"metrics.json is not SmartSearch's, so the scores are in {board.path}")

    @property
    def _limits(self) -> object:
        config = self.workspace.config
        limits = (config.eval.max_searches, config.eval.response_tokens, config.agent.turn_tokens)
        return self.workspace.parts.search.results_identity, limits

    @property
    def _digest(self) -> str:
        return digest(
            [(question.id, question.text, question.answers) for question in self.questions]
        )

    def _entry(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


def score_model(workspace: Workspace, name: str, model: Model) -> None:
    """Does nothing in a run that has no questions to score on."""
    if (exam := Exam.held_out(workspace)).questions:
        exam.sit(name, Examinee.of(workspace.parts, model))
        model.unload()


def score_baselines(workspace: Workspace) -> None:
    """The best constant answer, and the faultless scripted teacher, whose EM is the ceiling."""
    if not (questions := (exam := Exam.held_out(workspace)).questions):
        return
    constant = best_constant(questions)
    outcomes = [answer_outcome(question, constant) for question in questions]
    exam.save("constant", outcomes, Conditions(), constant)
    if all(question.hops for question in questions):
        teacher = ScriptedTeacher({question.id: question for question in questions})
        parts, searches = workspace.parts, workspace.config.eval.max_searches
        exam.sit("teacher", Examinee(None, lambda: Agent(teacher, parts.search.tool, searches)))


def show_scores(workspace: Workspace) -> None:
    if (exam := Exam.held_out(workspace)).questions:
        exam.show()
    else:
        split = workspace.config.eval.split
        say(f"No model was scored, because there are no {split} questions. Set data.{split}.")
