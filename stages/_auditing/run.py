"""Grades each query, gathers the verdicts into causes and slices, and writes them down."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, get_args

from msgspec.structs import replace

from judge._audit import (
    FORMAT,
    Finding,
    Status,
    audit,
    failures,
    is_beyond_f1,
    is_complete,
    verdicts_key,
)
from smartsearch.base import SmartSearchError, digest, say
from smartsearch.base._columns import column_name
from smartsearch.logs import Logs, Trace
from smartsearch.runs._stored import our_json_path, save_report, write_json_lines
from stages import _build as build
from stages._auditing import rescue
from stages._auditing.causes import BAD, Tally, causes_of, heaviest
from stages._auditing.display import show_summary, trust_in
from stages._auditing.slices import Slices
from stages._experiment import Experiment
from stages._reporting.page import write_report

_MOST_MALFORMED = 0.05  # A log that is still being written may end in a torn row.


def main(experiment: Experiment) -> None:
    config, loaded, run = experiment.config, experiment.loaded, experiment.run
    logs = build.logs(config, loaded)
    traces = logs.traces
    slices = Slices(_require_fields(config.audit.slice_by, traces))
    grader = run.wait(build.prepare_to_judge(config, loaded, config.judge.kind, traces))

    async def examine(item: tuple[int, str]) -> list[Finding]:
        trace = traces[item[0]]
        return await audit(grader, trace.question, trace.trajectory)

    items = {f"{n:09}": (n, digest(t.question, t.trajectory)) for n, t in enumerate(traces)}
    with_gold = {trace.trajectory.id for trace in traces if trace.question.answers}

    def is_whole(findings: Sequence[Finding]) -> bool:
        if any(f.correct is None and f.trajectory in with_gold for f in findings):
            return False
        return is_complete(findings) or not config.judge.rounds

    key = verdicts_key(grader, (trace.trajectory for trace in traces))
    records = run.records("grade", key, list[Finding], items, examine, is_whole)

    by_trajectory, by_question, misses = Counter[str](), Counter[str](), list[rescue.Missed]()
    for place, (trace, findings) in enumerate(zip(traces, records, strict=True)):
        by_trajectory[trace.trajectory.id] = waste = sum(f.status in BAD for f in findings)
        by_question[trace.question.id] += waste
        misses += rescue.missed(place, findings) if rescue.has_retriever(experiment) else ()
    rescues = rescue.try_better_queries(experiment, grader, traces, misses) if misses else {}
    heavy = {"heavy": heaviest(by_trajectory, len(traces))}
    if len(by_question) < len(traces):
        heavy["heavy_question"] = heaviest(by_question, len(by_question))

    tally, counts, failed = Tally(), Counter[str](), list[Finding]()

    def explained() -> Iterator[Finding]:
        for place, (trace, graded) in enumerate(zip(traces, records, strict=True)):
            errors = failures(trace.trajectory)
            if config.correctness == "f1" and is_beyond_f1(trace.question, trace.trajectory.answer):
                graded = [replace(f, correct=f.correct or None) for f in graded]
            findings = [
                _with_causes(f, trace, rescues.get((place, f.round)), heavy)
                for f in (*graded, *errors)
            ]
            tally.add(trace, findings)
            bad = sum(finding.status in BAD for finding in graded)
            slices.add(trace.fields, bad, bad + sum(f.status == "good" for f in graded))
            counts.update(_counted(trace, findings))
            failed.extend(findings[len(graded) :])
            yield from findings[: len(graded)]

    write_json_lines(verdicts := our_json_path(run.folder / "verdicts.jsonl", Finding), explained())
    failures_file = our_json_path(run.folder / "failures.jsonl", Finding)
    if failed:
        write_json_lines(failures_file, failed)
    else:
        failures_file.unlink(missing_ok=True)
    names = (*get_args(Status), "ambiguous", "never_run", "unsplit", "checked", "wrong")
    summary = {
        "format": FORMAT,
        "judge": config.judge.kind,
        "trajectories": len(traces),
        "queries": sum(counts[status] for status in get_args(Status)) - counts["failed"],
        **{name: counts[name] for name in names},
        "malformed": logs.malformed,
        "left_out": logs.left_out,
        "wasted": tally.wasted,
        "causes": tally.ranked(),
        "rewritten": {"tried": len(rescues), **Counter[str](r.fault for r in rescues.values())},
        "unanswerable": tally.unanswerable(),
        **tally.grounds(),
        "slices": list(slices.rows()),
        "trust": trust_in(config),
    }
    save_report(run.folder / "summary.json", summary)
    show_summary(summary)
    say(f"Each query's verdict is in {verdicts}. The report is {write_report(experiment)}")
    limits = {name: most for name, most in config.audit.at_most.items() if most is not None}
    if limits:
        faults = [*_unread(limits.pop("malformed", _MOST_MALFORMED), logs), *_past(limits, summary)]
        if faults:
            raise SmartSearchError("\n".join(faults))


def _require_fields(named: Sequence[str], traces: Iterable[Trace]) -> list[str]:
    known = {name for trace in traces for name in trace.fields} if named else set()
    if unknown := [name for name in named if column_name(name) not in known]:
        raise SmartSearchError(
            f"No log has the field {unknown[0]!r} of audit.slice_by. "
            f"They have {sorted(known)!s:.500}."
        )
    return list(map(column_name, named))


def _with_causes(
    finding: Finding, trace: Trace, tried: rescue.Rescue | None, heavy: Mapping[str, set[str]]
) -> Finding:
    if tried and finding.status == "unanswered":
        finding = replace(finding, fault=tried.fault, better_query=tried.query)
    names = {"heavy": trace.trajectory.id, "heavy_question": trace.question.id}
    crowded = [cause for cause in heavy if names[cause] in heavy[cause] and finding.status in BAD]
    return replace(finding, causes=(*causes_of(finding), *crowded))


def _counted(trace: Trace, findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        yield finding.status
        yield from ["ambiguous"] * bool(finding.ambiguous) + ["unsplit"] * (finding.novel is None)
    for turn in trace.trajectory.turns:
        yield from ["never_run"] * (len(turn.calls) - len(turn.observations))
    if findings and (correct := findings[0].correct) is not None:
        yield from ["checked", *["wrong"] * (not correct)]


def _unread(most: float, logs: Logs) -> Iterator[str]:
    """Say if too little of the logs was read for a limit to mean anything."""
    unread = len(logs.malformed)
    rows = unread + logs.readable_rows
    if logs.broken_files and most < 1:
        yield (
            "audit.at_most.malformed could not be measured, because these files could not be read "
            f"to their end: {', '.join(logs.broken_files)}"
        )
    elif unread / rows > most:
        yield (
            f"{unread} of {rows} rows are unreadable: malformed is {unread / rows:.3f}, above "
            f"audit.at_most.malformed={most}."
        )


def _past(limits: Mapping[Any, float], summary: Mapping[str, Any]) -> Iterator[str]:
    """Name each limit that is passed, or not measured, since a broken judge must not pass."""
    judged = summary["queries"] - summary["unjudged"]
    parts = {name: (summary[name], judged) for name in (*BAD, "ambiguous")} | {
        "bad": (sum(summary[name] for name in BAD), judged),
        "unjudged": (summary["unjudged"], summary["queries"]),
        "failed": (summary["failed"], summary["queries"] + summary["failed"]),
        "wrong": (summary["wrong"], summary["checked"]),
    }
    searches = summary["queries"] + summary["failed"] + summary["never_run"]
    for name, most in limits.items():
        part, whole = parts[name]
        seen = whole if name in ("unjudged", "failed") else judged
        if not whole or 2 * seen < searches:
            yield f"audit.at_most.{name} could not be measured on half of the {searches} searches."
        elif part / whole > most:
            yield f"{name} is {part / whole:.3f}, above audit.at_most.{name}={most}."
