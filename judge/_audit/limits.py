"""Holds an audit to the limits of `audit.at_most`, for use in CI."""

from collections.abc import Iterator, Mapping

from judge._audit.report import AuditReport
from judge._faults import BAD_STATUSES, LimitedShare
from smartsearch.base import SmartSearchError
from smartsearch.logs import Logs

_MOST_MALFORMED = 0.05  # A log that is still being written may end in a torn row.


def require_within(
    at_most: Mapping[LimitedShare, float | None], report: AuditReport, logs: Logs
) -> None:
    """Raise an error that names each limit that is exceeded, or that could not be measured."""
    limits = {name: most for name, most in at_most.items() if most is not None}
    if not limits:
        return
    most_malformed = limits.pop("malformed", _MOST_MALFORMED)
    complaints = [*_check_readable(most_malformed, logs), *_check_shares(limits, report)]
    if complaints:
        raise SmartSearchError("\n".join(complaints))


def _check_readable(most: float, logs: Logs) -> Iterator[str]:
    """Complain if too little of the logs was read for a limit to mean anything."""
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


def _check_shares(limits: Mapping[LimitedShare, float], report: AuditReport) -> Iterator[str]:
    """Complain of each share that is too high, or rests on too few searches to be trusted."""
    judged = report.queries - report.unjudged
    searches = report.queries + report.failed + report.never_run
    bad = sum(getattr(report, status) for status in BAD_STATUSES)
    sure = judged - report.unsure
    # Each share is of those searches of which it is known. The rules are never unsure.
    known_of = {
        "bad": sure,
        "needless": sure,
        "unanswered": sure,
        "unjudged": report.queries,
        "failed": report.queries + report.failed,
    }
    for name, most in limits.items():
        part = bad if name == "bad" else getattr(report, name)
        measured = known_of.get(name, judged)
        whole = report.checked if name == "wrong" else measured
        if not whole or 2 * measured < searches:
            yield f"audit.at_most.{name} could not be measured on half of the {searches} searches."
        elif name == "wrong" and 2 * whole < report.count_checkable():
            yield (
                "audit.at_most.wrong could not be measured on half of the "
                f"{report.count_checkable()} answers. Have a model mark them: correctness=judge."
            )
        elif part / whole > most:
            yield f"{name} is {part / whole:.3f}, above audit.at_most.{name}={most}."
