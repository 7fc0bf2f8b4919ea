"""Reads files and folders of logs in any of the known formats. A bad row spoils only itself."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from smartsearch._base import SmartSearchError, digest
from smartsearch._base.columns import Columns, Row
from smartsearch._base.files import locate, read_document, reading
from smartsearch._base.rows import read_rows
from smartsearch.logs import _formats as formats
from smartsearch.logs import _transcripts as transcripts
from smartsearch.logs._formats import LogReader, Trace
from smartsearch.logs._messages import ToolNames

_LOG_FIELDS = ("messages", *formats.TRANSCRIPT_FIELDS, "record", "steps", "any_relevant", "trace")
_COLUMNS = Columns({"transcript": _LOG_FIELDS}, needed=("transcript",))
_PLAIN_TEXT = (".txt", ".log")


@dataclass(frozen=True)
class Logs:
    """`malformed` names each bad row's place and fault. `other_tools` counts calls passed over."""

    traces: list[Trace]
    malformed: list[str]
    other_tools: Counter[str]


def read_logs(
    *sources: str | Path | Row,
    readers: Sequence[LogReader] = (),
    tool_names: Sequence[str] = ("search", "web_search", "retrieve"),
    query_arguments: Sequence[str] = ("query_list", "queries", "query", "q"),
) -> Logs:
    """Each source is a file, a folder or one row. Your own `readers` are tried before ours."""
    names, ids = ToolNames(tool_names, query_arguments), Counter[str]()
    logs = Logs([], [], names.others)
    chat = partial(formats.read_chat, names)
    ours = (formats.read_records, formats.read_nomiracl, chat, formats.read_tagged)
    readers = (*readers, *ours, formats.read_seekbench)
    for where, place, row in (found for s in sources for found in _rows(s, logs.malformed.append)):
        try:
            with reading(where):
                traces = _read({k: value for k, value in row.items() if value is not None}, readers)
        except SmartSearchError as error:
            logs.malformed.append(str(error))
            continue
        for trace in traces:
            ids[name := trace.trajectory.id or place] += 1  # A question's samples often share one.
            name += f"#{ids[name]}" * (ids[name] > 1)
            question = replace(trace.question, id=trace.question.id or digest(name))
            trajectory = replace(trace.trajectory, id=name, question_id=question.id)
            logs.traces.append(Trace(question, trajectory, trace.labels, trace.aspects))
    return logs


def _read(row: Row, readers: Sequence[LogReader]) -> list[Trace]:
    for reader in readers:
        if (traces := reader(row)) is not None:
            return list(traces)
    raise ValueError(
        f"the row needs `messages`, or a transcript in one of {formats.TRANSCRIPT_FIELDS}"
    )


def _rows(
    source: str | Path | Row, on_bad_row: Callable[[str], None]
) -> Iterator[tuple[str, str, Row]]:
    """Each row after its place, in full and in short."""
    if isinstance(source, Mapping):
        yield "row", "row", _COLUMNS.rename(source)
    elif (path := locate(str(source))).is_dir():
        ours = sorted([*path.rglob("records.jsonl"), *path.rglob("groups.jsonl")])
        ours = [file for file in ours if "/." not in f"/{file.relative_to(path).as_posix()}"]
        theirs = (f for f in path.iterdir() if f.suffix in (".jsonl", ".json", *_PLAIN_TEXT))
        yield from (row for file in ours or sorted(theirs) for row in _rows(file, on_bad_row))
    else:
        rows = read_rows(path, _COLUMNS, on_bad_row, parse_float=float)
        for where, row in _text_rows(path) if path.suffix.lower() in _PLAIN_TEXT else rows:
            yield where, where.replace(str(path), path.stem), row


def _text_rows(path: Path) -> Iterator[tuple[str, Row]]:
    """An escaped transcript a line, or else one transcript that fills the file."""
    text = read_document(path)
    lines = [(n, line) for n, line in enumerate(text.split("\n"), start=1) if line.strip()]
    if not any("\\n" in line and transcripts.has_tags(line) for _, line in lines):
        whole_lines = sum("</search>" in line and "</answer>" in line for _, line in lines)
        if not whole_lines:
            yield f"{path}:1", {"transcript": text}
            return
    for number, line in lines:
        yield f"{path}:{number}", {"transcript": transcripts.unescape(line)}
