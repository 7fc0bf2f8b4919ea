"""The account of what was read of some logs, and of all that was not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct

from smartsearch.base import SmartSearchError, say
from smartsearch.base._spool import Spool
from smartsearch.base._text import one_line
from smartsearch.logs._trace import Trace
from smartsearch.records._trajectory import SEARCH

Kind = Literal[
    "other_tool", "no_query", "no_reply", "hidden", "partial", "stray_reply", "text", "other"
]
# What a count of each kind stands for.
_MEANINGS: dict[Kind, str] = {
    "other_tool": "Calls of other tools, which were passed over",
    "no_query": "Searches with no query in the log",
    "no_reply": "Searches with no reply in the log",
    "hidden": "Searches whose results have no text in the log",
    "partial": "Searches whose results have only a part of their text in the log",
    "stray_reply": "Replies that belong to no call",
    "text": "Lines of results that are in no passage",
    "other": "Other parts that were not read",
}
_EXCERPT_CHARACTERS = 200
_NAMED_AT_MOST = 10


class Gap(NamedTuple):
    """A part of a row that was not read. `what` is its tool, its query or its text."""

    kind: Kind
    what: str


class Unread(Struct, frozen=True):
    """A part of a log that was not read, with its row's place. It is a row of `unread.jsonl`."""

    where: str
    kind: Kind
    what: str

    @classmethod
    def of(cls, where: str, gap: Gap) -> "Unread":
        return cls(where, gap.kind, one_line(gap.what[:_EXCERPT_CHARACTERS]))


@dataclass
class Logs:
    """The trajectories of some logs, and an account of all that was not read.

    `malformed` names each bad row's place and fault, and `unread` each part of a sound row that is
    in no trajectory. `other_tools` counts the calls that were no searches. `left_out` are a
    folder's files that are no logs, and `broken_files` are those that could not be read to their
    end. `positional_ids` were made from a row's line, or from its rank among rows with the same id,
    so they change when a log is rotated. `continued_rows` were read as part of a later row. In the
    counts of rows, the spans of one trace are one row, and so are a conversation's single messages.
    """

    traces: Sequence[Trace]
    malformed: list[str]
    other_tools: Counter[str]
    left_out: list[str] = field(default_factory=list)
    broken_files: list[str] = field(default_factory=list)
    positional_ids: set[str] = field(default_factory=set)
    readable_rows: int = 0
    continued_rows: int = 0
    unread: Sequence[Unread] = field(default_factory=Spool)


def say_what_was_read(logs: Logs) -> None:
    """Print the counts of what was read, and name whatever was not."""
    say(_describe_read(logs))
    for line in _describe_unread(logs):
        say(line, "yellow")


def require_searches(logs: Logs, with_results: bool = True) -> None:
    """Raise an error that names the cause, if the logs have no search, or none `with_results`."""
    for trace in logs.traces:
        calls = (call for turn in trace.trajectory.turns for call in turn.calls)
        if trace.trajectory.rounds or (not with_results and any(c.name == SEARCH for c in calls)):
            return
    raise SmartSearchError(_why_no_searches(logs))


def _count_searches(traces: Sequence[Trace]) -> Counter[str]:
    """Count the searches, by what the log shows of each, and the passages that they found."""
    counts = Counter[str]()
    for trace in traces:
        rounds = trace.trajectory.rounds
        counts["passages"] += sum(len(search.passages) for search in rounds)
        counts["with passages"] += sum(bool(search.passages) for search in rounds)
        counts["found nothing"] += sum(not search.passages for search in rounds)
        for turn in trace.trajectory.turns:
            replies = zip(turn.calls, turn.observations, strict=False)
            counts["failed"] += sum(c.name == SEARCH and reply.refused for c, reply in replies)
            waiting = turn.calls[len(turn.observations) :]
            counts["without results in the log"] += sum(c.name == SEARCH for c in waiting)
    return counts


def _describe_read(logs: Logs) -> str:
    """Say how many rows, trajectories, searches and passages were read."""
    counts = _count_searches(logs.traces)
    passages = counts.pop("passages", 0)
    rows = logs.readable_rows + logs.continued_rows
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
    return (
        f"Rows read: {rows:,} of {rows + len(logs.malformed):,}. "
        f"Trajectories: {len(logs.traces):,}. "
        f"Searches: {counts.total():,}{f' ({outcomes})' if outcomes else ''}. "
        f"Passages: {passages:,}."
    )


def _describe_unread(logs: Logs) -> Iterator[str]:
    """Yield a line for each malformed row, for the files left out, and for each kind of gap."""
    for fault in logs.malformed[:_NAMED_AT_MOST]:
        yield f"Skipped {fault}"
    if len(logs.malformed) > _NAMED_AT_MOST:
        yield f"Skipped {len(logs.malformed) - _NAMED_AT_MOST} more."
    if logs.left_out:
        yield f"These were not read as logs: {_some(logs.left_out, 2 * _NAMED_AT_MOST)}"
    counts = Counter[Kind]()
    first: dict[Kind, Unread] = {}
    for unread in logs.unread:
        counts[unread.kind] += 1
        first.setdefault(unread.kind, unread)
    for kind, count in counts.items():
        example = f"{first[kind].where}: {first[kind].what}"
        yield f"{_MEANINGS[kind]}: {count:,}. The first is in {example}"
    if logs.other_tools:
        yield f"If one of these tools searches, add it to tool_names: {_other_tools(logs)}"


def _why_no_searches(logs: Logs) -> str:
    """Say why the logs give no search with results, and what would mend that."""
    kinds = Counter(unread.kind for unread in logs.unread)
    failed = _count_searches(logs.traces)["failed"]
    causes = []
    if logs.malformed:
        causes.append(f"{len(logs.malformed)} rows are malformed, such as {logs.malformed[0]}")
    if kinds["no_query"]:
        causes.append(
            f"{kinds['no_query']} searches have no input in the log. It was recorded or exported "
            "without inputs and outputs, so export it again with them."
        )
    if kinds["no_reply"] or kinds["hidden"]:
        count = kinds["no_reply"] + kinds["hidden"]
        causes.append(f"The log lacks the text of the results of {count} searches.")
    if failed:
        causes.append(f"{failed} searches got an error from their tool.")
    # Where the search tool was found, the names of other tools are not the cause.
    if logs.other_tools and not (failed or kinds.keys() & {"no_query", "no_reply", "hidden"}):
        causes.append(
            f"Only these tools were called: {_other_tools(logs)}. If one of them searches, name it "
            "in tool_names=[...]."
        )
    if logs.traces and not causes:
        causes.append(
            f"None of the {len(logs.traces)} trajectories calls a tool. If the searches are in a "
            "field of their own, name it in log_fields."
        )
    return "\n".join(["No search with results was found.", *(causes or ["The logs have no rows."])])


def _other_tools(logs: Logs) -> str:
    names = [f"{name:.60} ({count:,})" for name, count in logs.other_tools.most_common()]
    return _some(names, _NAMED_AT_MOST)


def _some(names: Sequence[str], most: int) -> str:
    rest = f", and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
