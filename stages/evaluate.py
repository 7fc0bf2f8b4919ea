"""Scores local models, an endpoint, a file of another tool's answers, or the retriever."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from smartsearch.agent import Model
from smartsearch.base import SmartSearchError, say, show_table
from smartsearch.data import Data
from smartsearch.evaluation import (
    AgentUnderTest,
    AnswerJudge,
    Benchmark,
    format_warning,
    score_retriever,
    show_benchmark,
    with_gold_passages,
)
from smartsearch.records import Question
from smartsearch.runs import Run
from stages import _build as build
from stages._cli.command import run_command
from stages._config import EvaluateCommand
from stages._experiment import Experiment
from stages._loaded import Loaded
from stages._scoring import make_benchmark, make_examiner, score_plain_search
from stages._sections import EvalConfig


def main(experiment: Experiment[EvaluateCommand]) -> None:
    config, loaded, data = experiment.config, experiment.loaded, experiment.data
    if config.retriever_only:
        evaluate_retriever(config, loaded, experiment.run, data.splits.require(config.eval.split))
        return
    benchmarks = make_benchmarks(experiment.run, config.eval, data)
    if not config.predictions:
        evaluate_models(experiment, benchmarks)
    elif len(benchmarks) == 1:
        judge = build.answer_judge(config, loaded, scoring=True)
        evaluate_predictions(benchmarks[0], data, config.predictions, judge)
    else:
        raise SmartSearchError("predictions= is for one set of questions. Name it in data.eval.")
    for benchmark in benchmarks:
        show_benchmark(benchmark)


def make_benchmarks(run: Run, settings: EvalConfig, data: Data) -> list[Benchmark]:
    """Return a benchmark for each of `data.sets`, or else an unnamed one for `eval.split`."""
    sets = data.sets or {"": data.splits.require(settings.split)}
    known_fields = {"type"}  # The default of eval.slice_by is allowed even if no question has it.
    for questions in sets.values():
        known_fields.update(name for question in questions for name, _ in question.fields)
    for field in settings.slice_by:
        if field.lower() not in known_fields:
            raise SmartSearchError(
                f"No question has the field {field!r} of eval.slice_by. "
                f"They have {sorted(known_fields)}."
            )
    return [make_benchmark(run, settings, questions, name) for name, questions in sets.items()]


def evaluate_models(
    experiment: Experiment[EvaluateCommand], benchmarks: Sequence[Benchmark]
) -> None:
    """Score the endpoint or each local model, and its baselines, on each benchmark."""
    config, loaded = experiment.config, experiment.loaded
    build.examining_grader(config, loaded)  # Bad settings must fail before a model loads.
    models: Mapping[str, Model | None] = (
        {"endpoint": None} if config.policy.kind == "endpoint" else experiment.models_to_examine()
    )
    agents = {name: build.agent_under_test(config, loaded, model) for name, model in models.items()}
    experiment.run.wait(build.greet_endpoints(loaded))
    examiner = make_examiner(config, loaded)
    for benchmark in benchmarks:
        score_plain_search(config, loaded, benchmark)
    for name, tested in agents.items():
        baselines = make_baselines(config, loaded, tested)
        protocol = tested.model.spec.name if tested.model else None
        for benchmark in benchmarks:
            results = benchmark.score_agent(name, tested, examiner)
            warning = format_warning((result.trajectory for result in results), protocol)
            if warning:
                say(warning, "yellow")
            for kind, baseline in baselines.items():
                benchmark.score_agent(f"{name}+{kind}", baseline, examiner)
        if tested.model:
            tested.model.unload()


def make_baselines(
    config: EvaluateCommand, loaded: Loaded, tested: AgentUnderTest
) -> dict[str, AgentUnderTest]:
    """Return the simpler agents on the same model that are scored beside `tested`."""
    baselines: dict[str, AgentUnderTest] = {
        kind: build.baseline(config, loaded, tested, kind) for kind in config.eval.baselines
    }
    # Context management can raise a score a lot, so the score without it is reported too.
    if config.harness.manages_context:
        harness = replace(config.harness, discard_all=False, notes=False, retries=0)
        unmanaged = build.agent_under_test(config, loaded, tested.model, harness)
        baselines["no_context_management"] = unmanaged
    return baselines


def evaluate_predictions(benchmark: Benchmark, data: Data, source: str, judge: AnswerJudge) -> None:
    data_key = f"sets.{benchmark.name}" if benchmark.name else benchmark.split
    answers = data.read_predictions(source, data_key, benchmark.questions)
    missing = sum(question.id not in answers for question in benchmark.questions)
    if missing:
        say(f"{missing} questions have no prediction, and count as wrong.")
    benchmark.score_predictions(answers, judge, Path(source).name)


def evaluate_retriever(
    config: EvaluateCommand, loaded: Loaded, run: Run, questions: Sequence[Question]
) -> None:
    settings = config.retriever
    questions = with_gold_passages(questions)
    build.prepare_search(config, loaded)
    name = f"{settings.kind}+reranker" if settings.reranker else settings.kind
    scores = score_retriever(run, name, build.search_tool(config, loaded), questions)
    show_table(
        ["", "n", f"recall@{scores.k}", "all found", f"nDCG@{scores.k}"],
        [(name, scores.n, scores.recall, scores.all_found, scores.ndcg)],
    )
    if not scores.recall:
        say("No gold passage was found. Are their ids those of this corpus?")


if __name__ == "__main__":
    run_command("evaluate", main, access="writes")
