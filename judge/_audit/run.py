"""Grades every trace of some logs: in one call from Python, or as a stored step of a run."""

import asyncio
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from judge._audit.findings import Finding, examine, is_fully_explained
from judge._audit.report import AuditReport, make_report
from judge._audit.slices import require_fields
from judge._grader import Grader, verdicts_key
from judge._reader import default_judge
from smartsearch.base import SmartSearchError, digest
from smartsearch.base._batching import in_background
from smartsearch.logs import Logs, Trace, read_logs
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._run import Run

_TRACES_AT_ONCE = 64


def audit(
    logs: str | Path | Sequence[str | Path] | Logs,
    grader: Grader | None = None,
    folder: str | Path | None = None,
    *,
    slice_by: Sequence[str] = (),
) -> AuditReport:
    """Grade each query of an agent's logs, and say what to fix first.

    `logs` is a file or a folder, several of them, or what `read_logs` returns. The default grader
    has the reader judge. A query on which the judge fails is left unjudged. With a `folder`, the
    report's files are written there. `slice_by` names the logs' fields to compare queries by.
    """
    if isinstance(logs, str | Path):
        logs = read_logs(logs)
    elif not isinstance(logs, Logs):
        logs = read_logs(*logs)
    traces = logs.traces
    if not any(trace.trajectory.rounds for trace in traces):
        raise SmartSearchError(
            f"No search with results was found in the logs ({len(traces)} readable trajectories, "
            f"{len(logs.malformed)} malformed). If your search tool has a name of its own, pass "
            "read_logs(path, tool_names=[...])."
        )
    fields = require_fields(slice_by, traces)
    grader = dataclasses.replace(grader or Grader(default_judge()), lenient=True)

    graded: list[list[Finding]] = []
    for first in range(0, len(traces), _TRACES_AT_ONCE):
        batch = traces[first : first + _TRACES_AT_ONCE]
        graded += in_background(_examine_each(grader, batch)).result()

    report = make_report(logs, graded, grader, type(grader.usefulness).__name__, fields)
    if folder is not None:
        report.save(Path(folder))
    return replace(report, findings=list(report.findings), audited=list(report.audited))


async def _examine_each(grader: Grader, traces: Sequence[Trace]) -> list[list[Finding]]:
    return await asyncio.gather(*(examine(grader, t.question, t.trajectory) for t in traces))


def grade_in_run(run: Run, grader: Grader, traces: Sequence[Trace]) -> RecordFile[list[Finding]]:
    """Store each trace's findings in the run. A rerun asks only where the judge had failed."""
    # An item holds a trace's index and hash, so that the traces themselves can stay on disk.
    items: dict[str, tuple[int, str]] = {}
    with_gold_answers = set()
    for place, trace in enumerate(traces):
        items[f"{place:09}"] = (place, digest(trace.question, trace.trajectory))
        if trace.question.answers:
            with_gold_answers.add(trace.trajectory.id)

    async def examine_item(item: tuple[int, str]) -> list[Finding]:
        place, _ = item
        trace = traces[place]
        return await examine(grader, trace.question, trace.trajectory)

    def is_whole(findings: Sequence[Finding]) -> bool:
        if any(f.correct is None and f.trajectory in with_gold_answers for f in findings):
            return False
        return is_fully_explained(findings) or not grader.judges_rounds

    key = verdicts_key(grader, (trace.trajectory for trace in traces))
    return run.records("grade", key, list[Finding], items, examine_item, is_whole)
