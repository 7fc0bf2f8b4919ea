"""Audits any agent's logs, with no training: a verdict for each query, and a summary."""

from collections import Counter
from collections.abc import Sequence
from textwrap import shorten
from typing import get_args

from judge._audit import FORMAT, Finding, Status, audit, is_complete
from smartsearch._console import say, show_table
from smartsearch._runs.reports import save_report
from smartsearch._runs.stored import own_json, write_json_lines
from smartsearch._traces.reader import Trace
from stages._wiring.command import run_command
from stages._wiring.workspace import Workspace


def main(workspace: Workspace) -> None:
    parts, run = workspace.parts, workspace.run
    traces = parts.traces.readable
    run.wait(parts.judging.prepare_for([trace.question for trace in traces]))

    async def examine(trace: Trace) -> list[Finding]:
        return await audit(parts.judging.examiner, trace.question, trace.trajectory)

    items = {f"{number:09}": trace for number, trace in enumerate(traces)}
    is_whole = is_complete if workspace.config.judge.rounds else None
    records = run.records("grade", parts.judging.identity, list[Finding], items, examine, is_whole)
    findings = [finding for record in records for finding in record]
    write_json_lines(verdicts := own_json(run.folder / "verdicts.jsonl", Finding), findings)

    counts = Counter(finding.status for finding in findings)
    calls = sum(len(turn.calls) for trace in traces for turn in trace.trajectory.turns)
    summary = {
        "format": FORMAT,
        "judge": parts.judging.kind,
        "trajectories": len(traces),
        "queries": len(findings),
        **{status: counts[status] for status in get_args(Status)},
        "never_run": calls - len(findings),
        "malformed": parts.traces.malformed,
    }
    path = save_report(run.folder / "summary.json", summary)
    say(f"\n{len(findings)} queries in {len(traces)} trajectories, by judge={parts.judging.kind}")
    _show(findings)
    if calls > len(findings):
        say(
            f"{calls - len(findings)} more queries have no results in the log, and were not graded."
        )
    if parts.traces.malformed:
        say(f"{len(parts.traces.malformed)} malformed entries are listed in {path.name}.")
    say(f"Each query's verdict is in {verdicts}")


def _show(findings: Sequence[Finding]) -> None:
    rows = []
    for status in get_args(Status):
        queries = [finding.query for finding in findings if finding.status == status]
        example = shorten(queries[0], 60) if queries else None
        rows.append((status, len(queries), f"{len(queries) / len(findings):.0%}", example))
    show_table(["", "queries", "share", "for example"], rows)


if __name__ == "__main__":
    run_command("grade", main, "writes")
