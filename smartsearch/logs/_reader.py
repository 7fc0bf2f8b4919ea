"""Reads files and folders of logs in any of the known formats. A bad row spoils only itself."""

import dataclasses
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from smartsearch.base import SmartSearchError, digest
from smartsearch.base import _files as files
from smartsearch.base._columns import Columns, Row, column_name
from smartsearch.base._files import locate, reading
from smartsearch.base._rows import read_rows
from smartsearch.base._spool import Spool
from smartsearch.logs import _folders as folders
from smartsearch.logs import _formats as formats
from smartsearch.logs import _transcripts as transcripts
from smartsearch.logs._conversations import first_value, spans_in
from smartsearch.logs._formats import LogReader, LogRow, Trace
from smartsearch.logs._messages import QUERY_ARGUMENTS, TOOL_NAMES, ToolNames

_LOG_FIELDS = (
    *("messages", "conversations", "request", "input", "observations", "resourcespans", "spans"),
    *(*formats.TRANSCRIPT_FIELDS, "record", "steps", "any_relevant", "trace", "role"),
)
_COLUMNS = Columns({"log": _LOG_FIELDS}, needed=("log",))
# These are the log itself, so they are not among a trace's `fields`.
_CONTENT_FIELDS = {
    *_LOG_FIELDS,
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
_PLAIN_TEXT = (".txt", ".log")
_SNIFFED_ROWS = 20
_TIME_FIELDS = ("timestamp", "time", "created", "created_at", "date")
_UNITS_A_SECOND = {
    "seconds": 1,
    "latency": 1,
    "duration": 1,
    "latency_ms": 1000,
    "duration_ms": 1000,
}


class _PlacedRow(NamedTuple):
    """A row, its file and line, and the id that its trajectory gets if it has none."""

    where: str
    default_id: str
    fields: Row


@dataclass
class Logs:
    """The trajectories of some logs, and an account of all that was not read.

    `malformed` names each bad row's place and fault, and `other_tools` counts the calls that were
    no searches. `left_out` are a folder's files that are no logs, and `broken_files` are those that
    could not be read to their end. `positional_ids` were made from a row's line, or from its rank
    among rows with the same id, so they change when a log is rotated.
    """

    traces: Sequence[Trace]
    malformed: list[str]
    other_tools: Counter[str]
    left_out: list[str] = field(default_factory=list)
    broken_files: list[str] = field(default_factory=list)
    positional_ids: set[str] = field(default_factory=set)
    readable_rows: int = 0


def read_logs(
    *sources: str | Path | Row,
    readers: Sequence[LogReader] = (),
    tool_names: Sequence[str] = TOOL_NAMES,
    query_arguments: Sequence[str] = QUERY_ARGUMENTS,
) -> Logs:
    """Read files, folders or single rows of logs. Your own `readers` are tried before ours."""
    logs = spool_logs(sources, readers, tool_names, query_arguments)
    return dataclasses.replace(logs, traces=list(logs.traces))


def spool_logs(
    sources: Sequence[str | Path | Row],
    readers: Sequence[LogReader],
    tool_names: Sequence[str],
    query_arguments: Sequence[str],
) -> Logs:
    """Read logs as `read_logs` does, but keep the traces on disk."""
    names = ToolNames(tool_names, query_arguments)
    traces = Spool[Trace]()
    logs = Logs(traces, [], names.others)

    # Each row's default id, with its traces or its fault. A later row may still replace it.
    results = Spool[tuple[str, list[Trace] | str]]()
    requests = _RequestLog()
    for source in sources:
        for where, default_id, fields in _rows(source, logs):
            row = LogRow({name: value for name, value in fields.items() if value is not None})
            requests.add(len(results), row)
            try:
                with reading(where):
                    results.append((default_id, _read_traces(row, source, names, readers)))
            except SmartSearchError as error:
                results.append((default_id, str(error)))

    id_counts = Counter[str]()
    for number, (default_id, result) in enumerate(results):
        if number in requests.replaced:
            continue
        if isinstance(result, str):
            logs.malformed.append(result)
        elif result:
            logs.readable_rows += 1
            for trace in result:
                traces.append(_with_unique_id(trace, default_id, id_counts, logs.positional_ids))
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


def _read_traces(
    row: LogRow, source: object, names: ToolNames, readers: Sequence[LogReader]
) -> list[Trace]:
    """Read a row's traces, and give each the row's other fields and a share of its time."""
    fields = _short_fields(row.fields, source)
    seconds = _seconds(row.fields)
    traces = formats.read_row(row, names, readers)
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


def _rows(source: str | Path | Row, logs: Logs) -> Iterator[_PlacedRow]:
    """Yield a source's rows, and note in `logs` whatever is not read."""
    if isinstance(source, Mapping):
        yield from _joined([_PlacedRow("row", "row", _COLUMNS.rename(source))])
        return
    path = locate(str(source))
    if not path.is_dir():
        yield from _placed_rows(path, path.stem, logs)
        return
    for file in folders.log_files(path, _holds_log, logs.left_out):
        try:
            yield from _placed_rows(file, folders.short_name(file), logs)
        except SmartSearchError as error:
            logs.malformed.append(str(error))
            logs.broken_files.append(str(file))


def _placed_rows(path: Path, short_name: str, logs: Logs) -> Iterator[_PlacedRow]:
    return _joined(
        _PlacedRow(where, where.replace(str(path), short_name), row)
        for where, row in _file_rows(path, logs.malformed)
    )


def _file_rows(path: Path, malformed: list[str]) -> Iterator[tuple[str, Row]]:
    if folders.kind_of(path) in _PLAIN_TEXT and not _begins_as_json(path):
        return _text_rows(path)
    return read_rows(path, _COLUMNS, malformed.append, parse_float=float)


def _begins_as_json(path: Path) -> bool:
    with reading(path):
        return any(file.read(2) == '{"' for _, file in files.text_files(path))


def _holds_log(path: Path) -> bool:
    """Whether one of the file's first rows has messages or a transcript."""
    with suppress(SmartSearchError):
        for _, row in islice(_file_rows(path, []), _SNIFFED_ROWS):
            if row.keys() & {"record", "role", "resourcespans"} or _prefix_hashes(LogRow(row)):
                return True
            with suppress(SmartSearchError), reading(path):
                if formats.read_tagged(row, ToolNames(TOOL_NAMES, QUERY_ARGUMENTS)):
                    return True
    return False


def _joined(rows: Iterable[_PlacedRow]) -> Iterator[_PlacedRow]:
    """Join the rows that are single messages into one row, and the spans of each trace too."""
    joined: dict[tuple[str, str], _PlacedRow] = {}
    for where, default_id, row in rows:
        parts = [("messages", "", row)] if "role" in row else []
        with suppress(AttributeError, TypeError, KeyError):  # The row is later named as malformed.
            parts += [("spans", str(span["traceId"]), span) for span in spans_in(row)]
        for column, trace_id, part in parts:
            if (column, trace_id) not in joined:
                joined[column, trace_id] = _PlacedRow(where, trace_id or default_id, {column: []})
            joined[column, trace_id].fields[column].append(part)
        if not parts:
            yield _PlacedRow(where, default_id, row)
    yield from joined.values()


def _text_rows(path: Path) -> Iterator[tuple[str, Row]]:
    """Yield a row for each transcript in a file of plain text."""
    with reading(path):
        for name, file in files.text_files(path):
            text = file.read(files.MAX_TEXT_BYTES + 1)
            files.require_size(len(text), files.MAX_TEXT_BYTES)
            files.require_decoded(name, 1, text)
            for line, transcript in transcripts.split_file(text):
                yield f"{name}:{line}", {"transcript": transcript}
