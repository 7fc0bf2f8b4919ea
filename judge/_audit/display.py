"""Shows an audit in the terminal, with the largest cause first."""

from textwrap import shorten

from judge._audit.causes import Cause
from judge._audit.report import AuditReport
from judge._audit.slices import Slice
from judge._faults import BAD_STATUSES
from smartsearch.base import heading, say, show_table

_REMARKS = {
    "never_run": "more queries have no results in the log, and were not graded.",
    "failed": "more queries got an error from the tool, and were not graded.",
    "unsplit": "have results that cannot be split into passages, so their novelty is not known.",
    "ambiguous": "mixed up namesakes.",
}


def show_audit(report: AuditReport) -> None:
    if report.causes:
        heading("What to fix first")
        say(f"{report.wasted} searches were bad or led to a wrong answer. Causes overlap.")
        for number, cause in enumerate(report.causes, start=1):
            _show_cause(number, cause)
    if report.rewritten["tried"]:
        say(
            f"\nOf {report.rewritten['tried']} unanswered queries that were tried again, a better "
            f"query saved {report.rewritten.get('query', 0)}. {len(report.unanswerable)} questions "
            "seem to have no answer in the corpus."
        )
    _show_counts(report)
    for name, answers in (("sources", report.sources), ("years", report.years)):
        if answers:
            counts = ", ".join(f"{value} ({count})" for value, count in answers.items())
            say(f"Answers rest on these {name}: {counts}")
    if report.slices:
        show_table(["", "judged queries", "bad", "against the first"], map(_row, report.slices))
    say(report.trust)


def _show_cause(number: int, cause: Cause) -> None:
    seconds = "" if cause.seconds is None else f" and {cause.seconds:,.0f} seconds"
    say(f"\n{number}. {cause.share:.0%}: {cause.searches} searches {cause.what}", "bold")
    say(f"   In {cause.trajectories} trajectories, for about {cause.tokens:,} tokens{seconds}.")
    say(f"   {cause.advice}")
    for example in cause.examples:
        say(f"   - {example.trajectory}, round {example.round}: {shorten(example.text, 90)}", "dim")


def _show_counts(report: AuditReport) -> None:
    queries = report.queries
    say(f"\n{queries} queries in {report.trajectories} trajectories, by judge={report.judge}")
    counts = {status: getattr(report, status) for status in ("good", *BAD_STATUSES, "unjudged")}
    rows = [(status, count, f"{count / queries:.0%}") for status, count in counts.items()]
    show_table(["", "queries", "share"], rows)
    for name, remark in _REMARKS.items():
        if count := getattr(report, name):
            say(f"{count} {remark}")
    if report.malformed:
        say(f"{len(report.malformed)} malformed entries are listed in the summary.")
    if report.left_out:
        say(f"{len(report.left_out)} files that were not read are listed in the summary.")


def _row(entry: Slice) -> list[object]:
    low, high = entry.interval
    rate = f"{entry.bad:.2f} ({low:.2f} to {high:.2f})"
    against_first = None
    if entry.difference:
        change, low, high = entry.difference
        against_first = f"{change:+.2f} ({low:+.2f} to {high:+.2f})"
    return [f"{entry.field}: {entry.value}", entry.queries, rate, against_first]
