"""Scores the stages' models on the held-out questions, as the config asks."""

from collections.abc import Sequence
from pathlib import Path

from smartsearch.agent import Model
from smartsearch.base import say
from smartsearch.evaluation import (
    AgentUnderTest,
    Benchmark,
    Examiner,
    best_plain_search,
    show_benchmark,
)
from smartsearch.llm import is_exported
from smartsearch.records import Question
from smartsearch.runs import Run
from stages import _build as build
from stages._config import AgentConfig
from stages._experiment import Training
from stages._exporting.model_card import export_model
from stages._loaded import Loaded
from stages._sections import EvalConfig


def make_examiner(config: AgentConfig, loaded: Loaded) -> Examiner:
    is_local = config.retriever.is_local
    return Examiner(
        grader=build.examining_grader(config, loaded),
        search=build.search_tool(config, loaded),
        exam=build.exam(config, loaded),
        harness=config.harness,
        seed=config.seed,
        index=build.index(config, loaded) if is_local else None,
        service=None if is_local else build.source(config, loaded),
        checks_support=config.eval.support,
    )


def make_benchmark(
    run: Run, settings: EvalConfig, questions: Sequence[Question], name: str = ""
) -> Benchmark:
    return Benchmark(run, questions, name, settings.split, settings.slice_by, settings.write_runs)


def held_out(experiment: Training) -> Benchmark:
    """Return the benchmark of the run's own held-out questions, of which there may be none."""
    settings = experiment.config.eval
    return make_benchmark(experiment.run, settings, getattr(experiment.data.splits, settings.split))


def evaluate(experiment: Training, name: str, model: Model) -> Model:
    """Score the model on the held-out questions, if there are any, and return it."""
    config, loaded = experiment.config, experiment.loaded
    benchmark = held_out(experiment)
    if benchmark.questions:
        tested = build.agent_under_test(config, loaded, model)
        benchmark.score_agent(name, tested, make_examiner(config, loaded))
        model.unload()
    return model


def score_plain_search(config: AgentConfig, loaded: Loaded, benchmark: Benchmark) -> None:
    """Score the baseline of a searcher, if the config has one, as the entry `plain`."""
    handover = build.handover(config, loaded, with_reader=True)
    if handover and benchmark.questions:
        splits = build.data(config, loaded).splits
        plain = best_plain_search(benchmark.run, handover, splits.valid or splits.train)
        tested = AgentUnderTest(plain, lambda: plain)
        benchmark.score_agent("plain", tested, make_examiner(config, loaded))


def score_and_export(experiment: Training, stage: str, model: Model) -> Model:
    """Score a stage's model, bring its exported files up to date, and return it."""
    evaluate(experiment, stage, model)
    if is_exported(Path(model.path)):  # An earlier release's model waits for `smartsearch export`.
        export_model(experiment, stage)
    return model


def show_scores(experiment: Training) -> None:
    """Print all that has been scored on the held-out questions."""
    benchmark = held_out(experiment)
    if benchmark.questions:
        show_benchmark(benchmark)
    else:
        split = benchmark.split
        say(f"No model was scored, because there are no {split} questions. Set data.{split}.")
