"""Reads files and folders of logs in any of the known formats. A bad row spoils only itself."""

import dataclasses
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path

from msgspec.structs import replace

from smartsearch.base import SmartSearchError, digest
from smartsearch.base._columns import Row, column_name
from smartsearch.base._files import reading
from smartsearch.base._spool import Spool
from smartsearch.logs import _formats as formats
from smartsearch.logs._account import Gap, Logs, Unread
from smartsearch.logs._formats import LogRow
from smartsearch.logs._layout import LogFields
from smartsearch.logs._messages import QUERY_ARGUMENTS, TOOL_NAMES, ToolNames
from smartsearch.logs._sources import LOG_FIELDS, rows_of
from smartsearch.logs._trace import LogReader, Trace
from smartsearch.logs._values import first_value

# These are the log itself, so they are not among a trace's `fields`.
_CONTENT_FIELDS = {
    *LOG_FIELDS,
    *formats.GOLD_FIELDS,
    "log",
    "question",
    "answer",
    "format",
    "key",
    "origin",
    "step_labels",
}
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_TIME_FIELDS = ("timestamp", "time", "created", "created_at", "date")
_UNITS_A_SECOND = {
    "seconds": 1,
    "latency": 1,
    "duration": 1,
    "latency_ms": 1000,
    "duration_ms": 1000,
}


def read_logs(
    *sources: str | Path | Row | Sequence[str | Path | Row],
    readers: Sequence[LogReader] = (),
    tool_names: Sequence[str] = TOOL_NAMES,
    query_arguments: Sequence[str] = QUERY_ARGUMENTS,
    log_fields: LogFields | None = None,
) -> Logs:
    """Read files, folders or single rows of logs, or lists of them. Your `readers` go first.

    `log_fields` names the fields of a layout that no reader knows.
    """
    each: list[str | Path | Row] = []
    for source in sources:
        each += [source] if isinstance(source, str | Path | Mapping) else source
    logs = spool_logs(each, readers, tool_names, query_arguments, log_fields or LogFields())
    return dataclasses.replace(logs, traces=list(logs.traces), unread=list(logs.unread))


def spool_logs(
    sources: Sequence[str | Path | Row],
    readers: Sequence[LogReader],
    tool_names: Sequence[str],
    query_arguments: Sequence[str],
    log_fields: LogFields,
) -> Logs:
    """Read logs as `read_logs` does, but keep the traces and the unread parts on disk."""
    names = ToolNames(tool_names, query_arguments)
    traces = Spool[Trace]()
    unread = Spool[Unread]()
    logs = Logs(traces, [], Counter(), unread=unread)

    # Each row's default id, its traces or its fault, and its gaps. A later row may replace it.
    results = Spool[tuple[str, list[Trace] | str, list[Unread]]]()
    requests = _RequestLog()
    for source in sources:
        for where, default_id, fields, spans in rows_of(source, log_fields, readers, logs):
            filled = {name: value for name, value in fields.items() if value is not None}
            row = LogRow(filled, names, spans)
            requests.add(len(results), row)
            try:
                with reading(where):
                    found = _read_traces(row, source, readers)
                results.append((default_id, found, [Unread.of(where, gap) for gap in row.gaps]))
            except SmartSearchError as error:
                results.append((default_id, str(error), []))

    id_counts = Counter[str]()
    for number, (default_id, result, gaps) in enumerate(results):
        if number in requests.replaced:
            logs.continued_rows += 1
        elif isinstance(result, str):
            logs.malformed.append(result)
        else:
            logs.readable_rows += 1
            for trace in result:
                traces.append(_with_unique_id(trace, default_id, id_counts, logs.positional_ids))
            for gap in gaps:
                unread.append(gap)
            logs.other_tools.update(gap.what for gap in gaps if gap.kind == "other_tool")
    return logs


class _RequestLog:
    """Finds the rows whose conversation a later row continues.

    A log of requests holds a conversation once for each turn, and only the longest copy counts.
    """

    def __init__(self) -> None:
        self.replaced: set[int] = set()
        self._rows_by_hash = defaultdict[str, list[int]](list)

    def add(self, number: int, row: LogRow) -> None:
        hashes = _prefix_hashes(row)
        if not hashes:
            return
        *prefixes, whole = hashes
        for prefix in reversed(prefixes):
            if self._rows_by_hash.get(prefix):
                self.replaced.add(self._rows_by_hash[prefix].pop())
                break
        self._rows_by_hash[whole].append(number)


def _prefix_hashes(row: LogRow) -> list[str]:
    """Return a hash of the row's conversation up to each of its messages, if it has a sound one."""
    with suppress(SmartSearchError), reading("the row"):
        hashes = [
            digest(message.role, message.text, repr(message.calls), repr(message.reply))
            for message in row.messages or ()
        ]
        return list(accumulate(hashes, digest))
    return []


def _read_traces(row: LogRow, source: object, readers: Sequence[LogReader]) -> list[Trace]:
    """Read a row's traces, and give each the row's other fields and a share of its time."""
    fields = _short_fields(row.fields, source)
    seconds = _seconds(row.fields)
    traces = formats.read_row(row, readers)
    if not traces:
        row.gaps.append(Gap("other", "a row with no trajectory"))
    if seconds and traces:
        seconds /= len(traces)
    return [
        dataclasses.replace(trace, fields=fields | trace.fields, seconds=seconds)
        for trace in traces
    ]


def _with_unique_id(
    trace: Trace, default_id: str, id_counts: Counter[str], positional_ids: set[str]
) -> Trace:
    """Give a trace an id that no earlier one has, and note the ids that depend on position."""
    name = trace.trajectory.id or default_id
    id_counts[name] += 1
    if not trace.trajectory.id:
        positional_ids.add(name)
    if id_counts[name] > 1:  # A question's samples often share an id.
        positional_ids.add(name)
        name = f"{name}#{id_counts[name]}"
        positional_ids.add(name)
    question = replace(trace.question, id=trace.question.id or digest(name))
    trajectory = replace(trace.trajectory, id=name, question_id=question.id)
    return dataclasses.replace(trace, question=question, trajectory=trajectory)


def _short_fields(row: Row, source: object) -> dict[str, str]:
    """Return the row's day, its log and its short values, also those like `metadata.model`."""
    flat = dict(row)
    for name, value in row.items():
        if isinstance(value, dict) and name not in _CONTENT_FIELDS:
            flat |= {f"{name}.{column_name(str(inner))}": item for inner, item in value.items()}
    fields = {
        name: str(value)
        for name, value in flat.items()
        if name not in _CONTENT_FIELDS and isinstance(value, str | int) and len(str(value)) <= 100
    }
    time = first_value(flat, _TIME_FIELDS)
    if (
        isinstance(time, int | float) and 1e9 < time < 1e13
    ):  # Unix time, in seconds or milliseconds.
        time = datetime.fromtimestamp(time / 1000 if time > 1e11 else time, UTC)
    if _DAY.match(str(time)):
        fields["day"] = str(time)[:10]
    if isinstance(source, str | Path):
        fields["log"] = str(source)
    return fields


def _seconds(row: Row) -> float | None:
    """Return how long the row's work took, if it says."""
    for name, units in _UNITS_A_SECOND.items():
        value = row.get(name)
        if isinstance(value, int | float) and 0 <= value < math.inf:
            return value / units
    return None
