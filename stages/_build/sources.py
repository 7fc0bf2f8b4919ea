"""Builds a run's questions and corpus, and reads its logs."""

import dataclasses
from functools import partial
from pathlib import Path

from msgspec.structs import asdict

from smartsearch.base import SmartSearchError, Spool, seeded_sample
from smartsearch.data import Data
from smartsearch.lab import World, generate_world
from smartsearch.logs import Logs, Trace, require_searches, say_what_was_read, spool_logs
from smartsearch.synthesis import synthesized_file
from stages._config import (
    AskCommand,
    EvaluateCommand,
    GradeCommand,
    JudgingConfig,
    SearchConfig,
    ServeAgentCommand,
)
from stages._loaded import Loaded, shared
from stages._sections import WorldConfig


@shared
def data(config: SearchConfig, loaded: Loaded) -> Data:
    world = config.data.world
    runs = [Path(run) for run in (config.run_dir, config.from_run) if run]
    return Data(
        config.data,
        config.seed,
        Path(config.cache_dir),
        predictions=config.predictions if isinstance(config, EvaluateCommand) else None,
        generate=partial(_generate, world) if world else None,
        needs_answers=not (isinstance(config, EvaluateCommand) and config.retriever_only),
        synthesized=partial(synthesized_file, runs) if config.data.synthesizes else None,
    )


def meets_unanswerable(config: SearchConfig, loaded: Loaded) -> bool:
    """Return whether the agent may be asked what the documents lack, as by people it always may."""
    if isinstance(config, AskCommand | ServeAgentCommand):
        return True
    files = ["train", "valid", "eval", *(f"sets.{name}" for name in config.data.sets)]
    return any(q.is_unanswerable for file in files for q in data(config, loaded).read(file))


def _generate(config: WorldConfig) -> World:
    settings = asdict(config)
    return generate_world(held_out=settings.pop("eval"), **settings)


@shared
def logs(config: JudgingConfig, loaded: Loaded) -> Logs:
    """Read the logs in `traces`. A trace gets the gold data of the run's question with its text."""
    if not config.traces:
        raise SmartSearchError("Name a log, a folder of logs or a run folder in traces=.")
    sources = [config.traces] if isinstance(config.traces, str) else config.traces
    found = spool_logs(sources, (), config.tool_names, config.query_arguments, config.log_fields)
    splits = data(config, loaded).splits
    traces = Spool[Trace]()
    for trace in found.traces:
        question = splits.with_gold(trace.question)
        traces.append(dataclasses.replace(trace, question=question))
    say_what_was_read(found)
    # An audit also counts the searches that failed, or whose results the log lacks.
    require_searches(found, with_results=not isinstance(config, GradeCommand))
    if config.data.limit is None:
        return dataclasses.replace(found, traces=traces)
    questions = {trace.question.id: trace.question for trace in traces}.values()
    kept = {question.id for question in seeded_sample(questions, config.data.limit, "eval")}
    return dataclasses.replace(found, traces=[t for t in traces if t.question.id in kept])
