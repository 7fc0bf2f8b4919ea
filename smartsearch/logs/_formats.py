"""One reader for each format of log. Each gives None for a row of another format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from smartsearch.base import digest
from smartsearch.base._columns import Row
from smartsearch.logs import _transcripts as transcripts
from smartsearch.logs._conversations import Message, conversation, in_text
from smartsearch.logs._messages import ToolNames, by_question, read_messages
from smartsearch.logs._passages import observations, passages_in_text
from smartsearch.records import Observation, Question, Stop, ToolCall, Trajectory, Turn
from smartsearch.records._verdict import Dimension
from smartsearch.runs import _record_file as record_file
from smartsearch.runs._stored import require_format

TRANSCRIPT_FIELDS = ("transcript", "output", "response", "completion", "text", "sequences_str")
# Not `answer`, which in a log is as often the agent's own.
GOLD_FIELDS = ("golden_answers", "gold_answer", "answers", "ground_truth", "gts", "reward_model")
# Each attribute with its words for yes and for no.
_SEEKBENCH_LABELS: dict[Dimension, tuple[str, tuple[str, str]]] = {
    "answered": ("information_quality", ("sufficient", "insufficient")),
    "ambiguous": ("information_clarity", ("unclear", "clear")),
}


@dataclass(frozen=True)
class Trace:
    """`labels` are people's word on whether a step was useful, by its position.

    Where they were asked something else, such as whether it was answered, it is in `aspects`.
    `fields` are the row's other short values, and `seconds` is how long it took, if it says.
    """

    question: Question
    trajectory: Trajectory
    labels: dict[int, bool] = field(default_factory=dict)
    aspects: dict[Dimension, dict[int, bool]] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    seconds: float | None = None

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
            found = observations(step["documents"], 1) or ()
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
    """A trace for each question of a conversation, unless the row names its one question."""
    if (messages := conversation(row)) is None:
        return None
    if not any(message.role == "assistant" for message in messages):
        raise ValueError("the messages hold no turn of the assistant")
    parts = [messages] if "question" in row else by_question(messages)
    *earlier, last = (part for part in parts if any(m.role == "assistant" for m in part))
    bare = {name: value for name, value in row.items() if name not in GOLD_FIELDS}
    traces = [trace for part in earlier for trace in _exchange(names, bare, part)]
    return traces + _exchange(names, row, last)


def _exchange(names: ToolNames, row: Row, messages: Sequence[Message]) -> list[Trace]:
    first = next(n for n, message in enumerate(messages) if message.role == "assistant")
    prompt = next((m.text for m in reversed(messages[:first]) if m.role == "user"), "")
    written = "".join(m.text or str(m.reply or "") for m in messages[first:])
    if not any(message.calls for message in messages) and transcripts.has_tags(written):
        return _trace(row, prompt, transcripts.read_transcript(written), {})
    turns, marks = read_messages(messages, names), row.get("step_labels", {})
    # AgentProcessBench marks a message +1 where it helps, and 0 or -1 where it is idle or wrong.
    labels = {n: marks[str(at)] == 1 for n, (at, _) in enumerate(turns) if str(at) in marks}
    return _trace(row, prompt, [turn for _, turn in turns], {"needed": labels} if labels else {})


def read_tagged(names: ToolNames, row: Row) -> list[Trace] | None:
    found = (row[name] for name in TRANSCRIPT_FIELDS if name in row)
    texts = (value.get("final_response") if isinstance(value, dict) else value for value in found)
    if (text := next((text for text in texts if isinstance(text, str)), None)) is None:
        return None
    given = str(row.get("input", row.get("prompt", "")))
    prompt, rest = transcripts.split_prompt(text)
    if given.rstrip().endswith("assistant") and transcripts.question_in(given) not in prompt:
        prompt, rest = "", text  # The turn that was found is a later one, after a trainer's notice.
    prompt = prompt or given
    if transcripts.has_calls(rest):
        return _exchange(names, row, [Message("user", prompt), *in_text(rest)])
    return _trace(row, prompt, transcripts.read_transcript(rest), {})


def _trace(
    row: Row, prompt: str, turns: Sequence[Turn], aspects: dict[Dimension, dict[int, bool]]
) -> list[Trace]:
    text = str(row.get("question") or row.get("query") or transcripts.question_in(prompt)).strip()
    gold = next((_gold(row[key]) for key in GOLD_FIELDS if key in row), ())
    question = Question(text and digest(text), text, gold)
    name = str(row.get("id", row.get("query_id", "")))
    stop = Stop.ANSWERED if turns and turns[-1].answer else Stop.MALFORMED
    return [Trace(question, Trajectory(name, question.id, text, tuple(turns), stop), {}, aspects)]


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
