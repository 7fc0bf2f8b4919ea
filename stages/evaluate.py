"""Scores a run's models, `model.path=`, an endpoint, a file of `predictions=`, or the retriever."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from smartsearch.agent import Model
from smartsearch.base import SmartSearchError, digest, say, show_table
from smartsearch.base._answers import RULE_VERSION
from smartsearch.base._files import locate
from smartsearch.data._predictions import (
    PREDICTION_COLUMNS,
    read_predictions,
    require_separate_gold,
)
from smartsearch.data._questions import QUESTION_COLUMNS
from smartsearch.evaluation._answer_judge import set_f1
from smartsearch.evaluation._gold import gold_passages, score_retrieval
from smartsearch.evaluation._outcomes import AgentUnderTest, Outcome, answer_outcome, doubt_protocol
from smartsearch.evaluation._summary import Conditions
from smartsearch.records import Question, ToolCall
from smartsearch.runs._stored import set_entry
from stages import _build as build
from stages._cli.command import run_command
from stages._experiment import Experiment
from stages._scoring import Benchmark


class _Search(NamedTuple):
    gold_ids: tuple[str, ...]
    found_ids: tuple[str, ...]


def main(experiment: Experiment) -> None:
    config = experiment.config
    if config.retriever_only:
        _score_retriever(experiment, experiment.data.splits.require(config.eval.split))
        return
    benchmarks = _benchmarks(experiment)
    if config.predictions:
        _score_predictions(experiment, benchmarks, config.predictions)
    else:
        _score_models(experiment, benchmarks)
    for benchmark in benchmarks:
        benchmark.show()


def _benchmarks(experiment: Experiment) -> list[Benchmark]:
    config, data = experiment.config, experiment.data
    benchmarks = [Benchmark(experiment, questions, name) for name, questions in data.sets.items()]
    benchmarks = benchmarks or [Benchmark(experiment, data.splits.require(config.eval.split))]
    questions = (question for benchmark in benchmarks for question in benchmark.questions)
    fields = {"type", *(name for question in questions for name, _ in question.fields)}
    if unknown := [field for field in config.eval.slice_by if field.lower() not in fields]:
        raise SmartSearchError(
            f"No question has the field {unknown[0]!r} of eval.slice_by. "
            f"They have {sorted(fields)}."
        )
    return benchmarks


def _score_models(experiment: Experiment, benchmarks: Sequence[Benchmark]) -> None:
    config, loaded = experiment.config, experiment.loaded
    build.grader(config, loaded)  # A fault in its settings shows before a model loads.
    models: Mapping[str, Model | None] = (
        {"endpoint": None} if config.policy.kind == "endpoint" else experiment.models_to_examine()
    )
    agents = {name: build.agent_under_test(config, loaded, model) for name, model in models.items()}
    experiment.run.wait(build.greet_endpoints(loaded))
    for name, model in models.items():
        beside: dict[str, AgentUnderTest]
        beside = {b: build.baseline(config, loaded, agents[name], b) for b in config.eval.baselines}
        if config.harness.manages_context:  # It can add so much that both scores must be known.
            without = replace(config.harness, discard_all=False, notes=False, retries=0)
            beside["no_context_management"] = build.agent_under_test(config, loaded, model, without)
        for benchmark in benchmarks:
            trajectories = (result.trajectory for result in benchmark.evaluate(name, agents[name]))
            if doubt := doubt_protocol(trajectories, model.spec.name if model else None):
                say(doubt, "yellow")
            for baseline, tested in beside.items():
                benchmark.evaluate(f"{name}+{baseline}", tested)
        if model:
            model.unload()


def _score_predictions(
    experiment: Experiment, benchmarks: Sequence[Benchmark], source: str
) -> None:
    if len(benchmarks) > 1:
        raise SmartSearchError("predictions= is for one set of questions. Name it in data.eval.")
    (benchmark,), judge = benchmarks, build.answer_judge(experiment.config, experiment.loaded)
    # The file may answer questions that data.limit leaves out.
    whole = experiment.data.read(
        f"sets.{benchmark.name}" if benchmark.name else experiment.config.eval.split
    )
    data = experiment.config.data
    gold: str | None
    columns = PREDICTION_COLUMNS.called(data.columns)
    if benchmark.name:
        gold = data.sets[benchmark.name]
    else:
        gold = getattr(data, experiment.config.eval.split) or data.train
    if gold:
        gold_columns = QUESTION_COLUMNS.called(data.columns)
        require_separate_gold(locate(source), columns, locate(gold), gold_columns)
    answers = read_predictions(
        locate(source), {q.id: q.text for q in (*whole, *benchmark.questions)}, columns
    )
    if missing := sum(question.id not in answers for question in benchmark.questions):
        say(f"{missing} questions have no prediction, and count as wrong.")

    async def score(item: tuple[Question, str | None]) -> Outcome:
        question, answer = item
        correct = bool(answer) and await judge.is_correct(question, str(answer))
        outcome = answer_outcome(question, answer, correct)
        return replace(outcome, set_f1=await set_f1(judge, question, answer))

    items = {question.id: (question, answers.get(question.id)) for question in benchmark.questions}
    inputs = (judge.cache_key, RULE_VERSION)
    outcomes = list(experiment.run.records("predictions", inputs, Outcome, items, score))
    benchmark.save("predictions", outcomes, Conditions(Path(source).name, digest(answers)))


def _score_retriever(experiment: Experiment, questions: Sequence[Question]) -> None:
    """Each question is its own query."""
    config, loaded, settings = experiment.config, experiment.loaded, experiment.config.retriever
    if not (known := {q.id: q for q in questions if gold_passages(q)}):
        raise SmartSearchError(
            "No question has gold passages. Give them `gold_passage_ids` or `source_document`."
        )
    if len(known) < len(questions):
        say(f"{len(questions) - len(known)} questions have no gold passages, and are left out.")
    build.prepare_search(config, loaded)

    async def ask(question: Question) -> _Search:
        found = await build.search_tool(config, loaded)(ToolCall.search(question.text))
        gold = gold_passages(question)
        assert gold is not None
        return _Search(gold.names, tuple(map(gold.name_of, found.passages)))

    name = settings.kind + "+reranker" * bool(settings.reranker)
    inputs = build.search_tool(config, loaded)
    searches = experiment.run.records(f"retrieval/{name}", inputs, _Search, known, ask)
    scores = score_retrieval(list(searches), settings.top_k)
    set_entry(experiment.run.folder / "retrieval.json", name, scores)
    show_table(
        ["", "n", f"recall@{scores.k}", "all found", f"nDCG@{scores.k}"],
        [(name, scores.n, scores.recall, scores.all_found, scores.ndcg)],
    )
    if not scores.recall:
        say("No gold passage was found. Are their ids those of this corpus?")


if __name__ == "__main__":
    run_command("evaluate", main, "writes")
