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
from smartsearch.logs import Logs, Trace, Unread, read_logs, require_searches
from smartsearch.logs._messages import TOOL_NAMES
from smartsearch.logs._replies import PARTIAL
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._run import Run
from smartsearch.runs._stored import our_json_path, write_json_lines

_TRACES_AT_ONCE = 64
_PARTLY_HIDDEN = "The log has only a part of these results, and the rest may hold the answer."


def audit(
    logs: str | Path | Sequence[str | Path] | Logs,
    grader: Grader | None = None,
    folder: str | Path | None = None,
    *,
    tool_names: Sequence[str] = TOOL_NAMES,
    slice_by: Sequence[str] = (),
    allow_empty_questions: bool = False,
) -> AuditReport:
    """Grade each query of an agent's logs, and say what to fix first.

    `logs` is a file or a folder, several of them, or what `read_logs` returns. `tool_names` are
    the search tools in those files. The default grader has the reader judge. A query on which the
    judge fails is left unjudged. With a `folder`, the report's files are written there.
    `slice_by` names the logs' fields to compare queries by.
    Logs in which most questions are empty are refused, unless you `allow_empty_questions`.
    """
    if not isinstance(logs, Logs):
        logs = read_logs(logs, tool_names=tool_names)
    traces = logs.traces
    require_searches(logs, with_results=False)
    if not allow_empty_questions:
        require_questions(traces)
    fields = require_fields(slice_by, traces)
    grader = dataclasses.replace(grader or Grader(default_judge()), lenient=True)

    graded: list[list[Finding]] = []
    for first in range(0, len(traces), _TRACES_AT_ONCE):
        batch = traces[first : first + _TRACES_AT_ONCE]
        graded += in_background(_examine_each(grader, batch)).result()

    report = make_report(logs, graded, grader, type(grader.usefulness).__name__, fields)
    if folder is not None:
        report.save(Path(folder))
        save_unread(logs, Path(folder))
    return replace(report, findings=list(report.findings), audited=list(report.audited))


def require_questions(traces: Sequence[Trace]) -> None:
    """Refuse logs in which most trajectories that search have no question: they may be misread."""
    searching = 0
    empty = []
    for trace in traces:
        if any(turn.calls for turn in trace.trajectory.turns):
            searching += 1
            if not trace.question.text:
                empty.append(trace.trajectory.id)
    if 2 * len(empty) > searching:
        raise SmartSearchError(
            f"{len(empty)} of the {searching} trajectories that search have no question, such as "
            f"{empty[0]}, so the log may have been misread. Name the question's field in "
            "log_fields.question. If the log has none, set audit.allow_empty_questions=true."
        )


def save_unread(logs: Logs, folder: Path) -> Path | None:
    """List the parts of the logs that were not read. Return the file, or None if there are none."""
    path = our_json_path(folder / "unread.jsonl", Unread)
    if not logs.unread:
        path.unlink(missing_ok=True)
        return None
    write_json_lines(path, logs.unread)
    return path


async def _examine(grader: Grader, trace: Trace) -> list[Finding]:
    findings = await examine(grader, trace.question, trace.trajectory)
    return list(map(_doubted_if_partial, findings))


def _doubted_if_partial(finding: Finding) -> Finding:
    """Take back the verdict "unanswered" where the judge saw only a part of the results."""
    is_partial = any(passage.id.endswith(PARTIAL) for passage in finding.passages)
    if finding.status != "unanswered" or not is_partial:
        return finding
    return replace(
        finding,
        status="unsure",
        useful=None,
        probability=None,
        answered=None,
        explanation=_PARTLY_HIDDEN,
    )


async def _examine_each(grader: Grader, traces: Sequence[Trace]) -> list[list[Finding]]:
    examinations = [_examine(grader, trace) for trace in traces]
    return await asyncio.gather(*examinations)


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
        return await _examine(grader, traces[place])

    def is_whole(findings: Sequence[Finding]) -> bool:
        if any(f.correct is None and f.trajectory in with_gold_answers for f in findings):
            return False
        return is_fully_explained(findings) or not grader.judges_rounds

    key = verdicts_key(grader, (trace.trajectory for trace in traces))
    return run.records("grade", key, list[Finding], items, examine_item, is_whole)
