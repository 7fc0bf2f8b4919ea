"""Builds a run's questions and corpus, and reads its logs."""

import dataclasses
from functools import partial
from pathlib import Path

from msgspec.structs import asdict

from smartsearch.base import SmartSearchError, Spool, say, seeded_sample
from smartsearch.data import Data
from smartsearch.lab import World, generate_world
from smartsearch.logs import Logs, Trace, spool_logs
from stages._config import EvaluateCommand, JudgingConfig, SearchConfig
from stages._loaded import Loaded, shared
from stages._sections import WorldConfig

_FAULTS_SHOWN, _FILES_SHOWN = 10, 20


@shared
def data(config: SearchConfig, loaded: Loaded) -> Data:
    world = config.data.world
    return Data(
        config.data,
        config.seed,
        Path(config.cache_dir),
        predictions=config.predictions if isinstance(config, EvaluateCommand) else None,
        generate=partial(_generate, world) if world else None,
        needs_answers=not (isinstance(config, EvaluateCommand) and config.retriever_only),
    )


def _generate(config: WorldConfig) -> World:
    settings = asdict(config)
    return generate_world(held_out=settings.pop("eval"), **settings)


@shared
def logs(config: JudgingConfig, loaded: Loaded) -> Logs:
    """Read the logs in `traces`. A trace gets the gold data of the run's question with its text."""
    if not config.traces:
        raise SmartSearchError("Name a log, a folder of logs or a run folder in traces=.")
    sources = [config.traces] if isinstance(config.traces, str) else config.traces
    found = spool_logs(sources, (), config.tool_names, config.query_arguments)
    splits = data(config, loaded).splits
    traces = Spool[Trace]()
    for trace in found.traces:
        question = splits.with_gold(trace.question)
        traces.append(dataclasses.replace(trace, question=question))
    _name_what_was_left_out(found)
    if not any(trace.trajectory.rounds for trace in traces):
        raise SmartSearchError(
            f"No search with results was found in {', '.join(sources)} ({len(traces)} readable "
            f"trajectories, {len(found.malformed)} malformed). A search tool is known by "
            f"tool_names=[{','.join(config.tool_names)}]."
        )
    if config.data.limit is None:
        return dataclasses.replace(found, traces=traces)
    questions = {trace.question.id: trace.question for trace in traces}.values()
    kept = {question.id for question in seeded_sample(questions, config.data.limit, "eval")}
    return dataclasses.replace(found, traces=[t for t in traces if t.question.id in kept])


def _name_what_was_left_out(found: Logs) -> None:
    for fault in found.malformed[:_FAULTS_SHOWN]:
        say(f"Skipped {fault}", "yellow")
    if len(found.malformed) > _FAULTS_SHOWN:
        say(f"Skipped {len(found.malformed) - _FAULTS_SHOWN} more.", "yellow")
    if found.left_out:
        more = len(found.left_out) - _FILES_SHOWN
        rest = f", and {more} more" if more > 0 else ""
        say(f"These were not read as logs: {', '.join(found.left_out[:_FILES_SHOWN])}{rest}")
    others = dict(found.other_tools.most_common(_FAULTS_SHOWN))
    if others:
        say(f"Calls of these tools were passed over, as tool_names lacks them: {others!s:.400}")
