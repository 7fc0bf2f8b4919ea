"""One reader for each format of log. Each gives None for a row of another format."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from smartsearch._base import digest
from smartsearch._base.columns import Row
from smartsearch._base.text import drop_half_characters
from smartsearch._runs import record_file
from smartsearch._runs.stored import require_format
from smartsearch.logs import _transcripts as transcripts
from smartsearch.logs._messages import ToolNames, read_messages, text_of
from smartsearch.logs._passages import passages_by_query, passages_in_text
from smartsearch.records import Observation, Question, Stop, ToolCall, Trajectory, Turn
from smartsearch.records._verdict import Dimension

TRANSCRIPT_FIELDS = ("transcript", "output", "response", "completion", "text", "sequences_str")
# Not `answer`, which in a log is as often the agent's own.
_GOLD_FIELDS = ("golden_answers", "gold_answer", "answers", "ground_truth", "gts", "reward_model")
# Each attribute with its words for yes and for no.
_SEEKBENCH_LABELS: dict[Dimension, tuple[str, tuple[str, str]]] = {
    "answered": ("information_quality", ("sufficient", "insufficient")),
    "ambiguous": ("information_clarity", ("unclear", "clear")),
}


@dataclass(frozen=True)
class Trace:
    """`labels` are people's word on whether a step was useful, by its position.

    Where they were asked something else, such as whether it was answered, it is in `aspects`.
    """

    question: Question
    trajectory: Trajectory
    labels: dict[int, bool] = field(default_factory=dict)
    aspects: dict[Dimension, dict[int, bool]] = field(default_factory=dict)

    @property
    def labelled(self) -> dict[Dimension, dict[int, bool]]:
        every: dict[Dimension, dict[int, bool]] = {"useful": self.labels, **self.aspects}
        return {dimension: labels for dimension, labels in every.items() if labels}


# A trajectory with no id is named after its file and line.
LogReader = Callable[[Row], Iterable[Trace] | None]


def read_records(row: Row) -> list[Trace] | None:
    """Our own. Two data sets may use the same ids, so in all logs a question goes by its text."""
    if "record" not in row and not {"question_id", "steps"} <= row.keys():
        return None
    require_format(row.get("format", 1), record_file.FORMAT, "the record")
    found = _own_trajectories(row.get("record", row))
    named = (msgspec.structs.replace(own, question_id=digest(own.question)) for own in found)
    return [Trace(Question(own.question_id, own.question), own) for own in named]


def read_nomiracl(row: Row) -> list[Trace] | None:
    if "any_relevant" not in row:
        return None
    found = Observation(tuple(passages_in_text(row["contexts"])))
    turn = Turn("", (ToolCall.search(row["query"]),), observations=(found,))
    return _trace(row, "", [turn], {"answered": {0: bool(row["any_relevant"])}})


def read_seekbench(row: Row) -> list[Trace] | None:
    """Typed steps, of which people labelled the results."""
    if not isinstance(steps := row.get("trace"), list):
        return None
    turns, thought, aspects = list[Turn](), "", dict[Dimension, dict[int, bool]]()
    for step in steps:
        if (kind := step["type"]) == "reasoning":
            thought = f"{thought} {step['content']}".strip()
        elif kind == "search_result":
            if not turns or not turns[-1].calls or turns[-1].observations:
                continue  # No query of its own stands before it.
            found = map(Observation, passages_by_query(step["documents"], 1) or ())
            turns[-1] = msgspec.structs.replace(turns[-1], observations=tuple(found))
            marks = (step.get("annotation") or {}).get("attributes") or {}
            for dimension, (name, meanings) in _SEEKBENCH_LABELS.items():
                if (mark := str(marks.get(name)).lower()) in meanings:
                    aspects.setdefault(dimension, {})[len(turns) - 1] = mark == meanings[0]
        elif kind == "search":
            turns.append(Turn(thought, (ToolCall.search(step["query"]),)))
            thought = ""
        elif kind.lower().endswith("answer"):
            turns.append(Turn(thought, answer=step["content"]))
    return _trace(row, "", turns, aspects)


def read_chat(names: ToolNames, row: Row) -> list[Trace] | None:
    """OpenAI's messages, with tool calls or with tags."""
    if (messages := row.get("messages")) is None:
        return None
    if isinstance(messages, str):  # In a table they are JSON in a cell.
        messages = json.loads(drop_half_characters(messages))
    first = next((n for n, m in enumerate(messages) if m["role"] == "assistant"), None)
    if first is None:
        raise ValueError("the messages hold no turn of the assistant")
    prompt = next((text_of(m) for m in reversed(messages[:first]) if m["role"] == "user"), "")
    written = "".join(map(text_of, messages[first:]))
    if not any(message.get("tool_calls") for message in messages) and transcripts.has_tags(written):
        return _trace(row, prompt, transcripts.read_transcript(written), {})
    turns, marks = read_messages(messages, names), row.get("step_labels", {})
    # AgentProcessBench marks a message +1 where it helps, and 0 or -1 where it is idle or wrong.
    labels = {n: marks[str(place)] == 1 for n, place in enumerate(turns) if str(place) in marks}
    return _trace(row, prompt, list(turns.values()), {"needed": labels} if labels else {})


def read_tagged(row: Row) -> list[Trace] | None:
    if not isinstance(text := row.get("transcript"), str):
        return None
    prompt, rest = transcripts.split_prompt(text)
    prompt = prompt or str(row.get("input", row.get("prompt", "")))
    return _trace(row, prompt, transcripts.read_transcript(rest), {})


def _trace(
    row: Row, prompt: str, turns: Sequence[Turn], aspects: dict[Dimension, dict[int, bool]]
) -> list[Trace]:
    text = str(row.get("question") or row.get("query") or transcripts.question_in(prompt)).strip()
    gold = next((_gold(row[key]) for key in _GOLD_FIELDS if key in row), ())
    question, name = (
        Question(text and digest(text), text, gold),
        row.get("id", row.get("query_id", "")),
    )
    stop = Stop.ANSWERED if turns and turns[-1].answer else Stop.MALFORMED
    return [
        Trace(question, Trajectory(str(name), question.id, text, tuple(turns), stop), {}, aspects)
    ]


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
