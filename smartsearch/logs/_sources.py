"""Yields the rows of a file or a folder. The scattered parts of one trace become one row."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from smartsearch.base import SmartSearchError
from smartsearch.base import _files as files
from smartsearch.base._columns import Columns, Row, column_name
from smartsearch.base._files import locate, reading
from smartsearch.base._rows import read_rows
from smartsearch.base._spool import Spool
from smartsearch.logs import _folders as folders
from smartsearch.logs import _formats as formats
from smartsearch.logs import _react as react
from smartsearch.logs import _transcripts as transcripts
from smartsearch.logs._account import Logs
from smartsearch.logs._conversations import is_message
from smartsearch.logs._layout import LogFields
from smartsearch.logs._messages import QUERY_ARGUMENTS, TOOL_NAMES, ToolNames
from smartsearch.logs._spans import Span, spans_in
from smartsearch.logs._trace import LogReader
from smartsearch.logs._values import Fields, decoded

LOG_FIELDS = (
    *("messages", "conversations", "request", "input", "observations", "resourcespans", "spans"),
    *(*formats.TRANSCRIPT_FIELDS, "record", "steps", "any_relevant", "trace", "role"),
)
# A table of spans may have none of the fields above.
_SPAN_FIELDS = ("run_type", "attributes", "span_kind", "parentobservationid", "parts")
_COLUMNS = Columns({"log": (*LOG_FIELDS, *_SPAN_FIELDS)}, needed=("log",))
_PLAIN_TEXT = (".txt", ".log")
_SNIFFED_ROWS = 20
_JSON_OPENING = re.compile(r'\[?\s*\{\s*"')
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # A log that was saved from a terminal has these.


class PlacedRow(NamedTuple):
    """A row, its file and line, the id that its trajectory gets if it has none, and any spans."""

    where: str
    default_id: str
    fields: Row
    spans: Sequence[Span] = ()


@dataclass(frozen=True)
class _AsWritten(Columns):
    """Columns that leave a row's names as they are, since JMESPath looks for exactly those."""

    def as_row(self, value: Any) -> Any:
        """Take a bare list of messages, as most SDKs dump a conversation, for a row."""
        is_conversation = isinstance(value, list) and any(map(is_message, value))
        return {"messages": value} if is_conversation else value

    def rename(self, row: Row) -> Row:
        return row


def rows_of(
    source: str | Path | Row, log_fields: LogFields, readers: Sequence[LogReader], logs: Logs
) -> Iterator[PlacedRow]:
    """Yield a source's rows, and note in `logs` whatever is not read."""
    traces = _LooseSpans()
    for rows in _files_of(source, log_fields, logs):
        messages: dict[str, PlacedRow] = {}  # Each conversation that has a row for each message.
        for row in _in_our_names(rows, log_fields, logs.malformed):
            try:
                with reading(row.where):
                    whole = _sorted_in(row, readers, traces, messages)
            except SmartSearchError as error:
                logs.malformed.append(str(error))
                continue
            if whole:
                yield whole
        yield from messages.values()
    yield from traces.rows()


class _LooseSpans:
    """Gathers the spans of each trace, from any rows and files. They wait on disk."""

    def __init__(self) -> None:
        self._spans = Spool[Span]()
        self._traces: dict[str, tuple[str, list[int]]] = {}  # Its first row, and its spans' places.

    def add(self, row: PlacedRow, span: Span) -> None:
        _, places = self._traces.setdefault(span.trace or row.default_id, (row.where, []))
        places.append(len(self._spans))
        self._spans.append(span)

    def rows(self) -> Iterator[PlacedRow]:
        for trace, (where, places) in self._traces.items():
            spans = [self._spans[place] for place in places]
            yield PlacedRow(f"{where}, trace {trace}", trace, {}, spans)


def _sorted_in(
    row: PlacedRow,
    readers: Sequence[LogReader],
    traces: _LooseSpans,
    messages: dict[str, PlacedRow],
) -> PlacedRow | None:
    """Return a row that stands by itself. Add any other to its trace or to its conversation."""
    fields = row.fields
    if fields.get("messages") is not None:
        return row
    spans = spans_in(fields)
    trace_ids = {span.trace for span in spans} - {None}
    if fields.keys() & {"observations", "spans"} and len(trace_ids) <= 1:
        # Langfuse's download keeps the trace's own fields apart.
        header = decoded(fields.get("trace"))
        own = _COLUMNS.rename(header) if isinstance(header, dict) else {}
        return row._replace(fields={**own, **fields}, spans=spans)
    is_request = "request" in fields or isinstance(fields.get("input"), list)
    if not spans and (is_request or not is_message(fields)):
        return row
    if any(reader(fields) is not None for reader in readers):  # The user's readers go first.
        return row

    for span in spans:
        traces.add(row, span)
    if not spans:
        name = str(Fields(fields).get("conversation_id", "session_id", "thread_id") or "")
        chat = PlacedRow(row.where, name or row.default_id, {"messages": []})
        messages.setdefault(name, chat).fields["messages"].append(fields)
    return None


def _in_our_names(
    rows: Iterable[PlacedRow], log_fields: LogFields, malformed: list[str]
) -> Iterator[PlacedRow]:
    """Yield the rows with their names normalised, and with the fields that the user named."""
    for row in _inner_rows(rows, log_fields, malformed) if log_fields.rows else rows:
        try:
            with reading(row.where):
                if not isinstance(row.fields, Mapping):
                    raise ValueError(f"expected an object, found {row.fields!r:.60}")
                fields = _COLUMNS.rename(row.fields)
                named = log_fields.named_in(row.fields)
        except SmartSearchError as error:
            malformed.append(str(error))
            continue
        if log_fields.names_content:  # No other reader is to take the row for one of its own.
            others = {*LOG_FIELDS, *_SPAN_FIELDS, "type", "kind"} - {"input"}
            fields = {name: value for name, value in fields.items() if name not in others}
        yield row._replace(fields={**fields, **named})


def _inner_rows(
    rows: Iterable[PlacedRow], log_fields: LogFields, malformed: list[str]
) -> Iterator[PlacedRow]:
    for where, default_id, fields, _ in rows:
        try:
            with reading(where):
                inner = log_fields.rows_in(fields)
        except SmartSearchError as error:
            malformed.append(str(error))
            continue
        for number, row in enumerate(inner, start=1):
            yield PlacedRow(f"{where}, row {number}", f"{default_id}, row {number}", row)


def _files_of(
    source: str | Path | Row, log_fields: LogFields, logs: Logs
) -> Iterator[Iterable[PlacedRow]]:
    """Yield the rows of each of a source's files, as they are written."""
    if isinstance(source, Mapping):
        yield [PlacedRow("row", "row", source)]
        return
    path = locate(str(source))
    if not path.is_dir():
        yield _placed_rows(path, path.stem, log_fields, logs.malformed)
        return
    for file in folders.log_files(path, _holds_log, logs.left_out):
        rows = _placed_rows(file, folders.short_name(file), log_fields, logs.malformed)
        yield _until_broken(file, rows, logs)


def _until_broken(file: Path, rows: Iterable[PlacedRow], logs: Logs) -> Iterator[PlacedRow]:
    """Yield a file's rows. If it is damaged, the folder's other files are still read."""
    try:
        yield from rows
    except SmartSearchError as error:
        logs.malformed.append(str(error))
        logs.broken_files.append(str(file))


def _placed_rows(
    path: Path, short_name: str, log_fields: LogFields, malformed: list[str]
) -> Iterator[PlacedRow]:
    if folders.kind_of(path) in _PLAIN_TEXT and not _begins_as_json(path):
        rows = _text_rows(path)
    else:
        named = tuple(map(column_name, log_fields.columns))
        columns = _AsWritten({"log": (*_COLUMNS.usual["log"], *named)}, needed=("log",))
        rows = read_rows(path, columns, malformed.append, parse_float=float)
    for where, row in rows:
        yield PlacedRow(where, where.replace(str(path), short_name), row)


def _begins_as_json(path: Path) -> bool:
    with reading(path):
        return any(_JSON_OPENING.match(file.read(100)) for _, file in files.text_files(path))


def _text_rows(path: Path) -> Iterator[tuple[str, Row]]:
    """Yield a row for each transcript in a file of plain text."""
    with reading(path):
        for name, file in files.text_files(path):
            text = file.read(files.MAX_TEXT_BYTES + 1)
            files.require_size(len(text), files.MAX_TEXT_BYTES)
            files.require_decoded(name, 1, text)
            text = _COLOUR.sub("", text)
            is_react = react.is_react(text) and not transcripts.has_tags(text)
            split = react.split_file if is_react else transcripts.split_file
            for line, transcript in split(text):
                yield f"{name}:{line}", {"transcript": transcript}


def _holds_log(path: Path) -> bool:
    """Whether one of the file's first rows has messages, spans or a transcript."""
    names = ToolNames(TOOL_NAMES, QUERY_ARGUMENTS)
    with suppress(SmartSearchError):
        for placed in islice(_placed_rows(path, "", LogFields(), []), _SNIFFED_ROWS):
            with suppress(SmartSearchError), reading(path):
                fields = _COLUMNS.rename(placed.fields)
                row = formats.LogRow(fields, names)
                is_known = fields.keys() & {"record", "role"} or spans_in(fields)
                if is_known or row.messages or formats.read_tagged(row):
                    return True
    return False
