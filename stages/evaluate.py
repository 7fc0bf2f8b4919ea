"""Scores a run's models, `model.path=`, an endpoint, a file of `predictions=`, or the retriever."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from smartsearch._console import say, show_table
from smartsearch._data.files import locate
from smartsearch._data.predictions import PREDICTION_COLUMNS, read_predictions
from smartsearch._errors import SmartSearchError
from smartsearch._evaluation.answers import RULE_VERSION
from smartsearch._evaluation.gold import gold_passages
from smartsearch._evaluation.outcomes import Outcome, answer_outcome
from smartsearch._evaluation.protocol_fit import doubt_protocol
from smartsearch._evaluation.retrieval import score_retrieval
from smartsearch._evaluation.summary import Conditions
from smartsearch._hashing import digest
from smartsearch._records.question import Question
from smartsearch._records.trajectory import ToolCall
from smartsearch._runs.stored import set_entry
from stages._scoring import Exam
from stages._wiring.command import run_command
from stages._wiring.examinees import Examinee
from stages._wiring.models import Model
from stages._wiring.workspace import Workspace


class _Search(NamedTuple):
    gold_ids: tuple[str, ...]
    found_ids: tuple[str, ...]


def main(workspace: Workspace) -> None:
    config, parts = workspace.config, workspace.parts
    if config.retriever_only:
        _score_retriever(workspace, parts.data.splits.require(config.eval.split))
        return
    exams = _exams(workspace)
    if config.predictions:
        _score_predictions(workspace, exams, config.predictions)
    else:
        _score_models(workspace, exams)
    for exam in exams:
        exam.show()


def _exams(workspace: Workspace) -> list[Exam]:
    config, data = workspace.config, workspace.parts.data
    exams = [Exam(workspace, questions, name) for name, questions in data.sets.items()]
    exams = exams or [Exam(workspace, data.splits.require(config.eval.split))]
    questions = (question for exam in exams for question in exam.questions)
    fields = {"type", *(name for question in questions for name, _ in question.fields)}
    if unknown := [field for field in config.eval.slice_by if field.lower() not in fields]:
        raise SmartSearchError(
            f"No question has the field {unknown[0]!r} of eval.slice_by. "
            f"They have {sorted(fields)}."
        )
    return exams


def _score_models(workspace: Workspace, exams: Sequence[Exam]) -> None:
    config, parts = workspace.config, workspace.parts
    _ = parts.grader  # A fault in its settings shows before a model loads.
    models: Mapping[str, Model | None] = (
        {"endpoint": None} if config.policy.kind == "endpoint" else workspace.models_to_examine()
    )
    examinees = {name: Examinee.of(parts, model) for name, model in models.items()}
    workspace.run.wait(parts.askers.greet_endpoints())
    for name, model in models.items():
        beside: dict[str, Examinee]
        beside = {b: examinees[name].as_baseline(parts, b) for b in config.eval.baselines}
        if config.harness.manages_context:  # It can add so much that both scores must be known.
            without = replace(config.harness, discard_all=False, retries=0)
            beside["no_context_management"] = Examinee.of(parts, model, without)
        for exam in exams:
            trajectories = (result.trajectory for result in exam.sit(name, examinees[name]))
            if doubt := doubt_protocol(trajectories, model.spec.name if model else None):
                say(doubt, "yellow")
            for baseline, examinee in beside.items():
                exam.sit(f"{name}+{baseline}", examinee)
        if model:
            model.unload()


def _score_predictions(workspace: Workspace, exams: Sequence[Exam], source: str) -> None:
    if len(exams) > 1:
        raise SmartSearchError("predictions= is for one set of questions. Name it in data.eval.")
    (exam,), parts = exams, workspace.parts
    # The file may answer questions that data.limit leaves out.
    whole = parts.data.read(f"sets.{exam.name}" if exam.name else workspace.config.eval.split)
    columns = PREDICTION_COLUMNS.called(workspace.config.data.columns)
    answers = read_predictions(locate(source), {q.id for q in (*whole, *exam.questions)}, columns)
    if missing := sum(question.id not in answers for question in exam.questions):
        say(f"{missing} questions have no prediction, and count as wrong.")

    async def score(item: tuple[Question, str | None]) -> Outcome:
        question, answer = item
        correct = bool(answer) and await parts.judging.answers.is_correct(question, str(answer))
        return answer_outcome(question, answer, correct)

    items = {question.id: (question, answers.get(question.id)) for question in exam.questions}
    judge = (parts.judging.answers_identity, RULE_VERSION)
    outcomes = list(workspace.run.records("predictions", judge, Outcome, items, score))
    exam.save("predictions", outcomes, Conditions(Path(source).name, digest(answers)))


def _score_retriever(workspace: Workspace, questions: Sequence[Question]) -> None:
    """Each question is its own query."""
    search, settings = workspace.parts.search, workspace.config.retriever
    if not (known := {q.id: q for q in questions if gold_passages(q)}):
        raise SmartSearchError("No question has gold passages. Give them `gold_passage_ids`.")
    if len(known) < len(questions):
        say(f"{len(questions) - len(known)} questions have no gold passages, and are left out.")
    search.prepare()

    async def ask(question: Question) -> _Search:
        found = await search.tool(ToolCall.search(question.text))
        gold = gold_passages(question)
        assert gold is not None
        return _Search(gold.names, tuple(map(gold.name_of, found.passages)))

    name = settings.kind + "+reranker" * bool(settings.reranker)
    inputs = (search.results_identity, "by title or id")
    searches = workspace.run.records(f"retrieval/{name}", inputs, _Search, known, ask)
    scores = score_retrieval(list(searches), settings.top_k)
    set_entry(workspace.run.folder / "retrieval.json", name, scores)
    show_table(
        ["", "n", f"recall@{scores.k}", "all found", f"nDCG@{scores.k}"],
        [(name, scores.n, scores.recall, scores.all_found, scores.ndcg)],
    )
    if not scores.recall:
        say("No gold passage was found. Are their ids those of this corpus?")


if __name__ == "__main__":
    run_command("evaluate", main, "writes")
