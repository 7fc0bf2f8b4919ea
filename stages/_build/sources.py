"""Builds a run's questions and corpus, and reads its logs."""

import dataclasses
from functools import partial
from pathlib import Path

from msgspec.structs import astuple, replace

from smartsearch.base import SmartSearchError, say, seeded_sample
from smartsearch.base._spool import Spool
from smartsearch.data._sources import Data
from smartsearch.lab._world import generate_world
from smartsearch.logs import Logs, Trace
from smartsearch.logs._reader import spool_logs
from stages._config import Config
from stages._loaded import Loaded, shared

_FAULTS_SHOWN, _FILES_SHOWN = 10, 20


@shared
def data(config: Config, loaded: Loaded) -> Data:
    generate = partial(generate_world, *astuple(world)) if (world := config.data.world) else None
    return Data(
        config.data,
        config.seed,
        Path(config.cache_dir),
        config.predictions,
        generate,
        not config.retriever_only,
    )


@shared
def logs(config: Config, loaded: Loaded) -> Logs:
    """Each trace has the gold data of the run's question with its text, since ids differ."""
    if not config.traces:
        raise SmartSearchError("Name a log, a folder of logs or a run folder in traces=.")
    sources = [config.traces] if isinstance(config.traces, str) else config.traces
    found = spool_logs(sources, (), config.tool_names, config.query_arguments)
    known, traces = data(config, loaded).splits.by_text, Spool[Trace]()
    for trace in found.traces:
        question = replace(known.get(trace.question.text, trace.question), id=trace.question.id)
        traces.append(dataclasses.replace(trace, question=question))
    for fault in found.malformed[:_FAULTS_SHOWN]:
        say(f"Skipped {fault}", "yellow")
    if len(found.malformed) > _FAULTS_SHOWN:
        say(f"Skipped {len(found.malformed) - _FAULTS_SHOWN} more.", "yellow")
    if found.left_out:
        more = len(found.left_out) - _FILES_SHOWN
        rest = f", and {more} more" if more > 0 else ""
        say(f"These were not read as logs: {', '.join(found.left_out[:_FILES_SHOWN])}{rest}")
    if others := dict(found.other_tools.most_common(_FAULTS_SHOWN)):
        say(f"Calls of these tools were passed over, as tool_names lacks them: {others!s:.400}")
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
