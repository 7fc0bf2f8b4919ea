"""Shows an audit in the terminal: a trajectory as it was read, and then the largest causes."""

from collections.abc import Sequence
from itertools import islice, zip_longest
from textwrap import shorten

from judge._audit.causes import Cause
from judge._audit.report import AuditReport
from judge._audit.slices import Slice
from judge._faults import BAD_STATUSES
from smartsearch.base import heading, say, show_table
from smartsearch.base._text import abridged, one_line
from smartsearch.logs import Trace
from smartsearch.records import Observation
from smartsearch.records._trajectory import SEARCH

_SEARCHES_SHOWN = 4
_PASSAGES_SHOWN = 3
_CHARACTERS_SHOWN = 110
_REMARKS = {
    "never_run": "more queries have no results in the log, and were not graded.",
    "failed": "more queries got an error from the tool, and were not graded.",
    "unsplit": "have results that cannot be split into passages, so their novelty is not known.",
    "ambiguous": "mixed up namesakes.",
}


def show_example(traces: Sequence[Trace]) -> None:
    """Show one trajectory as it was understood, so that the user can see if it was misread."""
    with_results = (trace for trace in traces if trace.trajectory.rounds)
    with_calls = (trace for trace in traces if any(t.calls for t in trace.trajectory.turns))
    trajectory = (next(with_results, None) or next(with_calls, traces[0])).trajectory
    heading(f"{trajectory.id}, as it was read")
    say(f"Question: {_excerpt(trajectory.question)}")
    searches = [
        (call.arguments.get("query", ""), reply)
        for turn in trajectory.turns
        for call, reply in zip_longest(turn.calls, turn.observations)
        if call and call.name == SEARCH
    ]
    for number, (query, reply) in enumerate(searches[:_SEARCHES_SHOWN], start=1):
        say(f"Search {number}: {_excerpt(query)}")
        _show_results(reply)
    if len(searches) > _SEARCHES_SHOWN:
        say(f"And {len(searches) - _SEARCHES_SHOWN} more searches.")
    say(f"Answer: {_excerpt(trajectory.answer or '')}\n")


def _show_results(reply: Observation | None) -> None:
    if reply is None:
        say("   Its results are not in the log.", "dim")
    elif reply.refused:
        say(f"   It failed: {_excerpt(reply.message)}", "dim")
    elif not reply.passages:
        say("   It found nothing.", "dim")
    else:
        for passage in islice(reply.passages, _PASSAGES_SHOWN):
            title = f"{passage.title}: " if passage.title else ""
            say(f"   - {_excerpt(title + passage.text)}", "dim")
        if len(reply.passages) > _PASSAGES_SHOWN:
            say(f"   - and {len(reply.passages) - _PASSAGES_SHOWN} more", "dim")


def _excerpt(text: str) -> str:
    return abridged(one_line(text), _CHARACTERS_SHOWN) or "(none)"


def show_audit(report: AuditReport) -> None:
    if report.causes:
        heading("What to fix first")
        others = ", failed, or led to a wrong answer" if report.wrong else " or failed"
        say(f"Searches that were bad{others}: {report.wasted}. Causes overlap.")
        for number, cause in enumerate(report.causes, start=1):
            _show_cause(number, cause)
    if report.rewritten["tried"]:
        _show_retries(report)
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
    searches = "search" if cause.searches == 1 else "searches"
    trajectories = "trajectory" if cause.trajectories == 1 else "trajectories"
    say(f"\n{number}. {cause.share:.0%}: {cause.searches} {searches} {cause.what}", "bold")
    say(f"   In {cause.trajectories} {trajectories}, for about {cause.tokens:,} tokens{seconds}.")
    say(f"   {cause.advice}")
    for example in cause.examples:
        say(f"   - {example.trajectory}, round {example.round}: {shorten(example.text, 90)}", "dim")


def _show_retries(report: AuditReport) -> None:
    counts = report.rewritten
    say(
        f"\nUnanswered queries that were tried again: {counts['tried']}. A better query saved "
        f"{counts.get('query', 0)}, and for {counts.get('unsure', 0)} the cause cannot be told."
    )
    if report.unanswerable:
        say(f"Questions that seem to have no answer in the corpus: {len(report.unanswerable)}.")


def _show_counts(report: AuditReport) -> None:
    queries = report.queries
    say(f"\n{queries} queries in {report.trajectories} trajectories, by judge={report.judge}")
    if queries:
        statuses = ("good", *BAD_STATUSES, "unsure", "unjudged")
        counts = {status: getattr(report, status) for status in statuses}
        rows = [(status, count, f"{count / queries:.0%}") for status, count in counts.items()]
        show_table(["", "queries", "share"], rows)
    for name, remark in _REMARKS.items():
        count = getattr(report, name)
        if count:
            say(f"{count} {remark}")
    checkable = report.count_checkable()
    if report.checked < checkable:
        say(
            f"Only {report.checked} of the {checkable} answers with a gold answer "
            "could be marked by their words. With correctness=judge, a model marks the others."
        )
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
