"""Scores agents and predictions on one set of questions, into a run's `metrics.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.base import digest
from smartsearch.base._answers import RULE_VERSION
from smartsearch.data._browsecomp import write_run
from smartsearch.evaluation._answer_judge import AnswerJudge, rule_of, set_f1
from smartsearch.evaluation._examiner import Examiner
from smartsearch.evaluation._outcomes import AgentUnderTest, Outcome, answer_outcome, search_outcome
from smartsearch.evaluation._scoreboard import Scoreboard
from smartsearch.evaluation._summary import Conditions, Scores, best_constant, summarise
from smartsearch.records import Question
from smartsearch.records._verdict import EvaluationResult
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._run import Run


@dataclass(frozen=True)
class Benchmark:
    """A set of questions, and its entries on a run's scoreboard.

    The run's own held-out questions have no `name`. `write_runs` adds BrowseComp-Plus's run files.
    """

    run: Run
    questions: Sequence[Question]
    name: str = ""
    split: str = "eval"
    slice_by: Sequence[str] = ()
    write_runs: bool = False

    @property
    def board(self) -> Scoreboard:
        return Scoreboard(self.run.folder)

    def entries(self) -> dict[str, Scores]:
        """Return the scoreboard's entries that were scored on these very questions."""
        questions = self._hash_questions()
        return {
            entry: scores
            for entry, scores in self.board.entries().items()
            if scores.questions == questions and entry.rpartition("/")[0] == self.name
        }

    def score_agent(
        self, name: str, tested: AgentUnderTest, examiner: Examiner
    ) -> RecordFile[EvaluationResult]:
        """Save the agent's scores under `name`, and return its graded answers."""
        entry = self._entry(name)
        by_id = {question.id: question for question in self.questions}
        results = examiner.examine(self.run, f"{self.split}/{entry}", tested, by_id)
        outcomes = [
            search_outcome(by_id[result.trajectory.question_id], result, tested.can_open)
            for result in results
        ]
        self._save(name, outcomes, self._conditions(tested, examiner))
        if self.write_runs:
            folder = self.run.folder / "browsecomp_plus" / entry
            write_run(folder, (result.trajectory for result in results))
        return results

    def score_predictions(
        self, answers: Mapping[str, str | None], judge: AnswerJudge, file_name: str
    ) -> None:
        """Save the scores of another tool's answers, by question id. A missing one is wrong."""

        async def score(item: tuple[Question, str | None]) -> Outcome:
            question, answer = item
            correct = await judge.is_correct(question, answer) if answer else False
            outcome = answer_outcome(question, answer, correct)
            return replace(outcome, set_f1=await set_f1(judge, question, answer))

        items = {question.id: (question, answers.get(question.id)) for question in self.questions}
        inputs = (judge.cache_key, RULE_VERSION)
        outcomes = list(self.run.records("predictions", inputs, Outcome, items, score))
        conditions = Conditions(file_name, tested=digest(answers), rule=rule_of(judge))
        self._save("predictions", outcomes, conditions)

    def score_constant(self) -> None:
        """Save the scores of the best constant answer, unless that would publish a sealed one."""
        if any(question.sealed for question in self.questions):
            return
        constant = best_constant(self.questions)
        outcomes = [answer_outcome(question, constant) for question in self.questions]
        self._save("constant", outcomes, Conditions(), constant)

    def _conditions(self, tested: AgentUnderTest, examiner: Examiner) -> Conditions:
        if examiner.index is not None:
            corpus = digest(examiner.index.corpus)
        else:
            corpus = self.board.hash_condition("service", examiner.service)
        return Conditions(
            tested.name,
            tested=self.board.hash_condition("tested", tested),
            corpus=corpus,
            setting=self.board.hash_condition("setting", examiner.exam, examiner.harness),
            rule=rule_of(examiner.grader.answers),
        )

    def _save(
        self,
        name: str,
        outcomes: Sequence[Outcome],
        conditions: Conditions,
        answer: str | None = None,
    ) -> None:
        scores = summarise(outcomes, self.slice_by)
        questions = self._hash_questions()
        scores = replace(scores, answer=answer, questions=questions, conditions=conditions)
        self.board.save(self._entry(name), scores, outcomes)

    def _hash_questions(self) -> str:
        return digest([(q.id, q.prompt, q.answers) for q in self.questions])

    def _entry(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name
