"""Reads files and folders of logs in any of the known formats. A bad row spoils only itself."""

import dataclasses
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate, islice
from pathlib import Path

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
from smartsearch.logs._conversations import conversation, spans_in
from smartsearch.logs._formats import LogReader, Trace
from smartsearch.logs._messages import QUERY_ARGUMENTS, TOOL_NAMES, ToolNames

_LOG_FIELDS = (
    *("messages", "conversations", "request", "input", "observations", "resourcespans", "spans"),
    *(*formats.TRANSCRIPT_FIELDS, "record", "steps", "any_relevant", "trace", "role"),
)
_COLUMNS = Columns({"log": _LOG_FIELDS}, needed=("log",))
_NO_FIELDS = {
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
_Placed = tuple[str, str, Row]


@dataclass
class Logs:
    """The trajectories of some logs, and an account of all that was not read.

    `malformed` names each bad row's place and fault, and `other_tools` counts calls passed over.
    Of a folder's files, the `left_out` are no logs, and a fault cut the `broken_files` short.
    `positional_ids` come from a row's line or its rank among namesakes, so they shift as logs roll.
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
    """Each source is a file, a folder or one row. Your own `readers` are tried before ours."""
    logs = spool_logs(sources, readers, tool_names, query_arguments)
    return dataclasses.replace(logs, traces=list(logs.traces))


def spool_logs(
    sources: Sequence[str | Path | Row],
    readers: Sequence[LogReader],
    tool_names: Sequence[str],
    query_arguments: Sequence[str],
) -> Logs:
    """Its traces wait on disk."""
    names, ids, found = ToolNames(tool_names, query_arguments), Counter[str](), Spool[Trace]()
    logs = Logs(found, [], names.others)
    chat, tagged = (partial(read, names) for read in (formats.read_chat, formats.read_tagged))
    readers = (
        *readers,
        formats.read_records,
        formats.read_nomiracl,
        chat,
        tagged,
        formats.read_seekbench,
    )
    read, replaced = Spool[tuple[str, list[Trace] | str]](), set[int]()
    # A log of requests has each conversation many times. A row replaces the one that it extends.
    ends = defaultdict[str, list[int]](list)
    rows = ((s, *row) for s in sources for row in _rows(s, logs))
    for number, (source, where, place, row) in enumerate(rows):
        row = {name: value for name, value in row.items() if value is not None}
        if starts := _starts(row):
            if extended := next((ends[s] for s in starts[-2::-1] if ends.get(s)), None):
                replaced.add(extended.pop())
            ends[starts[-1]].append(number)
        try:
            with reading(where):
                fields, seconds, traces = _fields(row, source), _seconds(row), _read(row, readers)
                seconds = seconds and seconds / max(1, len(traces))
                timed = (dataclasses.replace(t, seconds=seconds) for t in traces)
                read.append(
                    (place, [dataclasses.replace(t, fields=fields | t.fields) for t in timed])
                )
        except SmartSearchError as error:
            read.append((place, str(error)))
    for place, entry in (both for number, both in enumerate(read) if number not in replaced):
        if isinstance(entry, str):
            logs.malformed.append(entry)
            continue
        logs.readable_rows += bool(entry)
        for trace in entry:
            name = trace.trajectory.id or place
            ids[name] += 1
            if not trace.trajectory.id or ids[name] > 1:
                logs.positional_ids.add(name)
            if ids[name] > 1:  # A question's samples often share an id.
                name = f"{name}#{ids[name]}"
                logs.positional_ids.add(name)
            question = replace(trace.question, id=trace.question.id or digest(name))
            trajectory = replace(trace.trajectory, id=name, question_id=question.id)
            found.append(dataclasses.replace(trace, question=question, trajectory=trajectory))
    return logs


def _fields(row: Row, source: object) -> dict[str, str]:
    """One level down, a field is named like `metadata.model`. A time gives a `day`."""
    flat = dict(row)
    for name, value in row.items():
        if isinstance(value, dict) and name not in _NO_FIELDS:
            flat |= {f"{name}.{column_name(str(inner))}": item for inner, item in value.items()}
    times = (
        flat[name]
        for name in ("timestamp", "time", "created", "created_at", "date")
        if name in flat
    )
    if isinstance(time := next(times, None), int | float) and 1e9 < time < 1e13:
        time = datetime.fromtimestamp(time / (1000 if time > 1e11 else 1), UTC)
    day = {"day": str(time)[:10]} if _DAY.match(str(time)) else {}
    short = {n: str(v) for n, v in flat.items() if isinstance(v, str | int) and len(str(v)) <= 100}
    named = {"log": str(source)} if isinstance(source, str | Path) else {}
    return {name: text for name, text in short.items() if name not in _NO_FIELDS} | day | named


def _seconds(row: Row) -> float | None:
    units = {"seconds": 1, "latency": 1, "duration": 1, "latency_ms": 1000, "duration_ms": 1000}
    given = (row[n] / unit for n, unit in units.items() if isinstance(row.get(n), int | float))
    return next((seconds for seconds in given if 0 <= seconds < math.inf), None)


def _starts(row: Row) -> list[str]:
    """A hash of the row's conversation up to each of its messages."""
    with suppress(SmartSearchError), reading("the row"):
        messages = conversation(row) or ()
        said = (digest(m.role, m.text, repr(m.calls), repr(m.reply)) for m in messages)
        return list(accumulate(said, digest))
    return []


def _read(row: Row, readers: Sequence[LogReader]) -> list[Trace]:
    for reader in readers:
        if (traces := reader(row)) is not None:
            return list(traces)
    raise ValueError(
        f"the row needs `messages`, or a transcript in one of {formats.TRANSCRIPT_FIELDS}"
    )


def _rows(source: str | Path | Row, logs: Logs) -> Iterator[_Placed]:
    """Yield each row after its place, in full and in short. `logs` is told what is not read."""
    if isinstance(source, Mapping):
        yield from _joined([("row", "row", _COLUMNS.rename(source))])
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


def _placed_rows(path: Path, short_name: str, logs: Logs) -> Iterator[_Placed]:
    rows = _file_rows(path, logs.malformed)
    return _joined((where, where.replace(str(path), short_name), row) for where, row in rows)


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
            if "record" in row or "role" in row or "resourcespans" in row or _starts(row):
                return True
            with suppress(SmartSearchError), reading(path):
                if formats.read_tagged(ToolNames(TOOL_NAMES, QUERY_ARGUMENTS), row):
                    return True
    return False


def _joined(rows: Iterable[_Placed]) -> Iterator[_Placed]:
    """One trace's spans may lie in several rows, and a row may be a single message."""
    gathered: dict[tuple[str, str], tuple[str, str, list[Row]]] = {}
    for where, place, row in rows:
        parts = [("messages", "", row)] if "role" in row else []
        with suppress(AttributeError, TypeError, KeyError):  # It is then named as malformed.
            parts += [("spans", str(span["traceId"]), span) for span in spans_in(row)]
        for column, name, part in parts:
            gathered.setdefault((column, name), (where, name or place, []))[2].append(part)
        if not parts:
            yield where, place, row
    for (column, _), (where, place, each) in gathered.items():
        yield where, place, {column: each}


def _text_rows(path: Path) -> Iterator[tuple[str, Row]]:
    """A transcript a line, escaped or not, or else transcripts with blank lines between them."""
    with reading(path):
        for name, file in files.text_files(path):
            text = file.read(files.MAX_TEXT_BYTES + 1)
            files.require_size(len(text), files.MAX_TEXT_BYTES)
            files.require_decoded(name, 1, text)
            lines = [(n, line) for n, line in enumerate(text.split("\n"), start=1) if line.strip()]
            tagged = [line for _, line in lines if transcripts.has_tags(line)]
            whole = sum("</search>" in line and "</answer>" in line for line in tagged)
            if any("\\n" in line for line in tagged) or 2 * whole > len(tagged):
                found = [(number, transcripts.unescape(line)) for number, line in lines]
            else:
                found = list(transcripts.each_transcript(text))
            yield from ((f"{name}:{number}", {"transcript": part}) for number, part in found)
