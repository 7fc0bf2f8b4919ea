"""One reader for each format of log. Each returns None for a row of another format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec

from smartsearch.base import digest
from smartsearch.base._columns import Row
from smartsearch.logs import _transcripts as transcripts
from smartsearch.logs._conversations import Message, conversation, first_value, in_text
from smartsearch.logs._messages import ToolNames, by_question, read_messages
from smartsearch.logs._passages import observation, passages_in_text
from smartsearch.records import Observation, Question, Stop, ToolCall, Trajectory, Turn
from smartsearch.records._question import as_dialogue
from smartsearch.records._verdict import Dimension
from smartsearch.runs import _record_file as record_file
from smartsearch.runs._stored import require_format

TRANSCRIPT_FIELDS = ("transcript", "output", "response", "completion", "text", "sequences_str")
# Not `answer`, which in a log is as often the agent's own.
GOLD_FIELDS = ("golden_answers", "gold_answer", "answers", "ground_truth", "gts", "reward_model")
# For each dimension, SeekBench's attribute and what its values mean.
_SEEKBENCH_LABELS: dict[Dimension, tuple[str, dict[str, bool]]] = {
    "answered": ("information_quality", {"sufficient": True, "insufficient": False}),
    "ambiguous": ("information_clarity", {"unclear": True, "clear": False}),
}
_Aspects = dict[Dimension, dict[int, bool]]


@dataclass(frozen=True)
class Trace:
    """A trajectory from a log, with its question and whatever else its row says.

    `labels` say, by a step's position, whether people found it useful. Their answers to other
    questions, such as whether it was answered, are in `aspects`. `fields` are the row's other
    short values, and `seconds` is how long the trajectory took.
    """

    question: Question
    trajectory: Trajectory
    labels: dict[int, bool] = field(default_factory=dict)
    aspects: dict[Dimension, dict[int, bool]] = field(default_factory=dict)
    fields: dict[str, str] = field(default_factory=dict)
    seconds: float | None = None

    @property
    def labelled(self) -> dict[Dimension, dict[int, bool]]:
        """The labels of each dimension that has any."""
        every: dict[Dimension, dict[int, bool]] = {"useful": self.labels, **self.aspects}
        return {dimension: labels for dimension, labels in every.items() if labels}


# A reader may leave a trajectory's id empty. It is then named after its file and line.
LogReader = Callable[[Row], Iterable[Trace] | None]


class LogRow:
    """One row of a log. Its conversation is parsed once, on first need."""

    def __init__(self, fields: Row) -> None:
        self.fields = fields

    @cached_property
    def messages(self) -> list[Message] | None:
        return conversation(self.fields)


def read_row(row: LogRow, names: ToolNames, custom_readers: Sequence[LogReader]) -> list[Trace]:
    """Read a row with the first reader that knows its format."""
    readers: list[LogReader] = [
        *custom_readers,
        _read_records,
        _read_nomiracl,
        lambda fields: _read_chat(fields, row.messages, names),
        lambda fields: read_tagged(fields, names),
        _read_seekbench,
    ]
    for reader in readers:
        traces = reader(row.fields)
        if traces is not None:
            return list(traces)
    raise ValueError(f"the row needs `messages`, or a transcript in one of {TRANSCRIPT_FIELDS}")


def _read_records(row: Row) -> list[Trace] | None:
    """Read the trajectories in one of SmartSearch's own records."""
    if "record" not in row and not {"question_id", "steps"} <= row.keys():
        return None
    require_format(row.get("format", 1), record_file.FORMAT, "the record")
    traces = []
    for trajectory in _stored_trajectories(row.get("record", row)):
        # Two data sets may use the same ids, so in all logs a question goes by its text.
        question = Question(
            digest(trajectory.prompt), trajectory.question, history=trajectory.history
        )
        traces.append(Trace(question, msgspec.structs.replace(trajectory, question_id=question.id)))
    return traces


def _read_nomiracl(row: Row) -> list[Trace] | None:
    """Read one search of NoMIRACL, with people's word on whether it found anything relevant."""
    if "any_relevant" not in row:
        return None
    found = Observation(tuple(passages_in_text(row["contexts"])))
    turn = Turn("", (ToolCall.search(row["query"]),), observations=(found,))
    return [_trace(row, "", [turn], {"answered": {0: bool(row["any_relevant"])}})]


def _read_seekbench(row: Row) -> list[Trace] | None:
    """Read SeekBench's list of typed steps, in which people labelled each search's results."""
    steps = row.get("trace")
    if not isinstance(steps, list):
        return None
    turns: list[Turn] = []
    aspects: _Aspects = {}
    thought = ""
    for step in steps:
        kind = step["type"]
        if kind == "reasoning":
            thought = f"{thought} {step['content']}".strip()
        elif kind == "search_result":
            if not turns or not turns[-1].calls or turns[-1].observations:
                continue  # No search is waiting for these results.
            found = observation(step["documents"])
            turns[-1] = msgspec.structs.replace(turns[-1], observations=(found,))
            attributes = (step.get("annotation") or {}).get("attributes") or {}
            for dimension, (attribute, meanings) in _SEEKBENCH_LABELS.items():
                value = str(attributes.get(attribute)).lower()
                if value in meanings:
                    aspects.setdefault(dimension, {})[len(turns) - 1] = meanings[value]
        elif kind == "search":
            turns.append(Turn(thought, (ToolCall.search(step["query"]),)))
            thought = ""
        elif kind.lower().endswith("answer"):
            turns.append(Turn(thought, answer=step["content"]))
    return [_trace(row, "", turns, aspects)]


def _read_chat(row: Row, messages: list[Message] | None, names: ToolNames) -> list[Trace] | None:
    """Read a trace for each question of a conversation, unless the row names its one question."""
    if messages is None:
        return None
    if not _has_assistant(messages):
        raise ValueError("the messages hold no turn of the assistant")
    exchanges = [messages] if "question" in row else by_question(messages)
    *earlier, last = filter(_has_assistant, exchanges)
    # The row's gold answers belong to its last question.
    without_gold = {name: value for name, value in row.items() if name not in GOLD_FIELDS}
    traces = [_read_exchange(without_gold, exchange, names) for exchange in earlier]
    traces.append(_read_exchange(row, last, names))
    if row.get("query"):  # It stands as the question of every exchange.
        return traces
    return list(_with_histories(traces, messages[0].history))


def _with_histories(traces: Iterable[Trace], history: tuple[str, ...]) -> Iterator[Trace]:
    """Give each trace of a conversation the questions and answers before it, after `history`."""
    for trace in traces:
        question, trajectory = trace.question, trace.trajectory
        if question.text:  # A greeting of the assistant's has none.
            name = digest(as_dialogue(history, question.text))
            question = msgspec.structs.replace(question, id=name, history=history)
            trajectory = msgspec.structs.replace(trajectory, question_id=name, history=history)
            history = (*history, question.text, trajectory.answer or "")
        yield replace(trace, question=question, trajectory=trajectory)


def _has_assistant(messages: Sequence[Message]) -> bool:
    return any(message.role == "assistant" for message in messages)


def _read_exchange(row: Row, messages: Sequence[Message], names: ToolNames) -> Trace:
    """Read the messages about one question, whether they hold tool calls or tags."""
    first_turn = [message.role for message in messages].index("assistant")
    prompts = [message.text for message in messages[:first_turn] if message.role == "user"]
    prompt = prompts[-1] if prompts else ""
    text = "".join(message.text or str(message.reply or "") for message in messages[first_turn:])
    if not any(message.calls for message in messages) and transcripts.has_tags(text):
        return _trace(row, prompt, transcripts.read_transcript(text), {})
    # AgentProcessBench marks a message +1 where it helps, and 0 or -1 where it is idle or wrong.
    marks = row.get("step_labels", {})
    turns: list[Turn] = []
    labels = {}
    for position, turn in read_messages(messages, names):
        if str(position) in marks:
            labels[len(turns)] = marks[str(position)] == 1
        turns.append(turn)
    return _trace(row, prompt, turns, {"needed": labels} if labels else {})


def read_tagged(row: Row, names: ToolNames) -> list[Trace] | None:
    """Read a row that holds its whole transcript as one text."""
    text = _transcript(row)
    if text is None:
        return None
    row_prompt = str(first_value(row, ("input", "prompt"), default=""))
    prompt, rest = transcripts.split_prompt(text)
    opens_first_turn = row_prompt.rstrip().endswith("assistant")
    if opens_first_turn and transcripts.question_in(row_prompt) not in prompt:
        prompt, rest = "", text  # The turn that was found is a later one, after a trainer's notice.
    prompt = prompt or row_prompt
    if transcripts.has_calls(rest):
        return [_read_exchange(row, [Message("user", prompt), *in_text(rest)], names)]
    return [_trace(row, prompt, transcripts.read_transcript(rest), {})]


def _transcript(row: Row) -> str | None:
    for name in TRANSCRIPT_FIELDS:
        value = row.get(name)
        text = value.get("final_response") if isinstance(value, dict) else value
        if isinstance(text, str):
            return text
    return None


def _trace(row: Row, prompt: str, turns: Sequence[Turn], aspects: _Aspects) -> Trace:
    """Make a trace of these turns, with the row's id, question and gold answers."""
    text = str(row.get("question") or row.get("query") or transcripts.question_in(prompt)).strip()
    gold = _gold_answers(first_value(row, GOLD_FIELDS))
    question = Question(digest(text) if text else "", text, gold)
    name = str(first_value(row, ("id", "query_id"), default=""))
    stop = Stop.ANSWERED if turns and turns[-1].answer else Stop.MALFORMED
    return Trace(question, Trajectory(name, question.id, text, tuple(turns), stop), aspects=aspects)


def _stored_trajectories(value: Any) -> Iterator[Trajectory]:
    """Yield the trajectories in a stored record, however deeply they lie."""
    if isinstance(value, dict) and {"id", "question_id", "question"} <= value.keys():
        yield msgspec.convert(value, Trajectory)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _stored_trajectories(item)


def _gold_answers(value: Any) -> tuple[str, ...]:
    while isinstance(value, dict):
        value = first_value(value, ("target", "ground_truth"))
    answers = value if isinstance(value, list) else [value]
    return tuple(str(answer) for answer in answers if answer not in (None, ""))
