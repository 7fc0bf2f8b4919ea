"""Reads a file or folder of logs in any of the known forms. A bad row spoils only itself."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from smartsearch._data.columns import Columns, Row
from smartsearch._data.files import read_document, reading
from smartsearch._data.rows import read_rows
from smartsearch._errors import SmartSearchError
from smartsearch._hashing import digest
from smartsearch._records.question import Question
from smartsearch._records.trajectory import Observation, Stop, ToolCall, Trajectory, Turn
from smartsearch._runs import record_file
from smartsearch._runs.stored import require_format
from smartsearch._text import drop_half_characters
from smartsearch._traces import transcripts
from smartsearch._traces.messages import ToolNames, read_messages, text_of
from smartsearch._traces.passages import passages_in_text

_TRANSCRIPT_FIELDS = ("transcript", "output", "response", "completion", "text", "sequences_str")
# Not `answer`, which in a log is as often the agent's own.
_GOLD_FIELDS = ("golden_answers", "gold_answer", "answers", "ground_truth", "gts", "reward_model")
_LOG_FIELDS = ("messages", *_TRANSCRIPT_FIELDS, "record", "steps", "any_relevant")
_COLUMNS = Columns({"transcript": _LOG_FIELDS}, needed=("transcript",))
_PLAIN_TEXT = (".txt", ".log")


@dataclass(frozen=True)
class Trace:
    """`labels` are people's verdicts, by the position of the step, where the log has them."""

    question: Question
    trajectory: Trajectory
    labels: dict[int, bool] = field(default_factory=dict)


class TraceReader:
    def __init__(self, names: ToolNames) -> None:
        self._names = names
        self._ids: Counter[str] = Counter()
        self.malformed: list[str] = []

    def read(self, path: Path) -> Iterator[Trace]:
        if path.is_dir():
            ours = sorted([*path.rglob("records.jsonl"), *path.rglob("groups.jsonl")])
            ours = [file for file in ours if "/." not in f"/{file.relative_to(path).as_posix()}"]
            for file in ours or sorted(
                f for f in path.iterdir() if f.suffix in (".jsonl", ".json", *_PLAIN_TEXT)
            ):
                yield from self.read(file)
            return
        plain = path.suffix.lower() in _PLAIN_TEXT
        rows = read_rows(path, _COLUMNS, self.malformed.append, parse_float=float)
        for where, row in _text_rows(path) if plain else rows:
            try:
                with reading(where):
                    fields = {name: value for name, value in row.items() if value is not None}
                    traces = list(self._traces(fields, where.replace(str(path), path.stem)))
            except SmartSearchError as error:
                self.malformed.append(str(error))
            else:
                yield from traces

    def _traces(self, row: Row, place: str) -> Iterator[Trace]:
        if "record" in row or {"question_id", "steps"} <= row.keys():
            require_format(row.get("format", 1), record_file.FORMAT, place)
            for own in _own_trajectories(row.get("record", row)):
                # Two data sets may use the same ids, so in all logs a question goes by its text.
                own = msgspec.structs.replace(
                    own, id=self._unique(own.id), question_id=digest(own.question)
                )
                yield Trace(Question(own.question_id, own.question), own)
            return
        prompt, turns, labels = self._turns(row)
        text = str(
            row.get("question") or row.get("query") or transcripts.question_in(prompt)
        ).strip()
        name = self._unique(str(row.get("id", row.get("query_id", place))))
        gold = next((_gold(row[key]) for key in _GOLD_FIELDS if key in row), ())
        question = Question(digest(text or name), text, gold)
        stop = Stop.ANSWERED if turns and turns[-1].answer else Stop.MALFORMED
        yield Trace(question, Trajectory(name, question.id, text, tuple(turns), stop), labels)

    def _turns(self, row: Row) -> tuple[str, list[Turn], dict[int, bool]]:
        """The prompt, the turns, and people's labels for them."""
        if "any_relevant" in row:  # NoMIRACL
            found = Observation(tuple(passages_in_text(row["contexts"])))
            turn = Turn("", (ToolCall.search(row["query"]),), observations=(found,))
            return "", [turn], {0: bool(row["any_relevant"])}
        if "messages" in row:
            messages = row["messages"]  # In a table they are JSON in a cell.
            messages = (
                json.loads(drop_half_characters(messages))
                if isinstance(messages, str)
                else messages
            )
            return self._chat(messages, row.get("step_labels", {}))
        if not isinstance(text := row.get("transcript"), str):
            raise ValueError(
                f"the row needs `messages`, or a transcript in one of {_TRANSCRIPT_FIELDS}"
            )
        prompt, rest = transcripts.split_prompt(text)
        return (
            prompt or str(row.get("input", row.get("prompt", ""))),
            transcripts.read_transcript(rest),
            {},
        )

    def _chat(self, messages: Sequence[Row], marks: Row) -> tuple[str, list[Turn], dict[int, bool]]:
        first = next((n for n, m in enumerate(messages) if m["role"] == "assistant"), None)
        if first is None:
            raise ValueError("the messages hold no turn of the assistant")
        prompt = next((text_of(m) for m in reversed(messages[:first]) if m["role"] == "user"), "")
        written = "".join(map(text_of, messages[first:]))
        if not any(message.get("tool_calls") for message in messages) and transcripts.has_tags(
            written
        ):
            return prompt, transcripts.read_transcript(written), {}
        turns = read_messages(messages, self._names)
        # AgentProcessBench marks a message +1 where it helps, and otherwise 0 or -1.
        labels = {n: marks[str(place)] == 1 for n, place in enumerate(turns) if str(place) in marks}
        return prompt, list(turns.values()), labels

    def _unique(self, name: str) -> str:
        """Samples of one question often share its id."""
        self._ids[name] += 1
        return name if self._ids[name] == 1 else f"{name}#{self._ids[name]}"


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


def _own_trajectories(value: Any) -> Iterator[Trajectory]:
    if isinstance(value, dict) and {"id", "question_id", "question"} <= value.keys():
        yield msgspec.convert(value, Trajectory)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _own_trajectories(item)


def _gold(value: Any) -> tuple[str, ...]:
    while isinstance(value, dict):
        value = value.get("target", value.get("ground_truth"))
    return tuple(
        str(a) for a in (value if isinstance(value, list) else [value]) if a not in (None, "")
    )
