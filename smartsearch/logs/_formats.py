"""One reader for each format of log. Each returns None for a row of another format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec

from smartsearch.base import digest
from smartsearch.base._columns import Row
from smartsearch.logs import _react as react
from smartsearch.logs import _transcripts as transcripts
from smartsearch.logs._account import Gap
from smartsearch.logs._conversations import UNKNOWN, Message, conversation, in_text, messages_of
from smartsearch.logs._messages import ToolNames, by_question, read_messages
from smartsearch.logs._passages import passages_in_text
from smartsearch.logs._replies import read_reply
from smartsearch.logs._spans import Span
from smartsearch.logs._trace import LogReader, Trace
from smartsearch.logs._trees import conversation_of
from smartsearch.logs._values import first_value, texts_in
from smartsearch.records import Observation, Question, Stop, ToolCall, Trajectory, Turn
from smartsearch.records._question import as_dialogue
from smartsearch.records._verdict import Dimension
from smartsearch.runs import _record_file as record_file
from smartsearch.runs._stored import require_format

TRANSCRIPT_FIELDS = ("transcript", "output", "response", "completion", "text", "sequences_str")
# Not `answer`, which in a log is as often the agent's own.
GOLD_FIELDS = (
    *("golden_answers", "gold_answers", "gold_answer", "answers", "ground_truth", "gts"),
    "reward_model",
)
# For each dimension, SeekBench's attribute and what its values mean.
_SEEKBENCH_LABELS: dict[Dimension, tuple[str, dict[str, bool]]] = {
    "answered": ("information_quality", {"sufficient": True, "insufficient": False}),
    "ambiguous": ("information_clarity", {"unclear": True, "clear": False}),
}
_Aspects = dict[Dimension, dict[int, bool]]


class LogRow:
    """One row of a log, or one trace with its `spans`. Its conversation is parsed on first need.

    Reading it fills `gaps` with the parts that are in none of its trajectories.
    """

    def __init__(self, fields: Row, names: ToolNames, spans: Sequence[Span] = ()) -> None:
        self.fields = fields
        self.names = names
        self.spans = spans
        self.gaps: list[Gap] = []

    @cached_property
    def messages(self) -> list[Message] | None:
        has_no_spans = self.fields.get("observations") == [] and "messages" not in self.fields
        if self.spans or has_no_spans:
            given = self.fields.get("input")
            returned = self.fields.get("output")
            return self.known(conversation_of(self.spans, given, returned, self.names))
        messages = conversation(self.fields)
        if messages is None:
            return None
        unknown_roles = [m.text for m in messages if m.role == UNKNOWN and "role" in m.text]
        has_question = "question" in self.fields or any(m.role == "user" for m in messages)
        if unknown_roles and not has_question:  # The question may stand under that role.
            raise ValueError(f"no message is the user's, and there is {unknown_roles[0]}")
        return self.known(messages)

    def known(self, messages: Iterable[Message]) -> list[Message]:
        """Return the messages that could be read, and note the others as gaps."""
        known = []
        for message in messages:
            if message.role == UNKNOWN:
                self.gaps.append(Gap("other", message.text))
            else:
                known.append(message)
        return known


def read_row(row: LogRow, custom_readers: Sequence[LogReader] = ()) -> list[Trace]:
    """Read a row with the first reader that knows its format."""
    if not row.fields:  # The readers have seen the rows from which its spans were gathered.
        custom_readers = ()
    for read_fields in (*custom_readers, _read_records, _read_nomiracl):
        traces = read_fields(row.fields)
        if traces is not None:
            return list(traces)
    for read in (_read_chat, read_tagged, _read_seekbench):
        found = read(row)
        if found is not None:
            return found
    raise ValueError(
        f"the row has no messages, spans or transcript under a name that we know. {_advice(row)}"
    )


def _advice(row: LogRow) -> str:
    """Say how to name the fields of a row that no reader knows."""
    for name, value in row.fields.items():
        is_written = isinstance(value, str) and ("</search>" in value or react.is_react(value))
        if is_written and name not in ("question", "prompt", "input", *TRANSCRIPT_FIELDS):
            return f"Its field {name} looks like a transcript: name it in log_fields.transcript"
    observations = row.fields.get("observations")
    if isinstance(observations, list) and any(texts_in(observations)):
        return "If its observations are only ids, export each trace whole. Or set log_fields"
    return f"Name its fields in log_fields. They are {list(row.fields)!s:.300}"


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


def _read_seekbench(row: LogRow) -> list[Trace] | None:
    """Read SeekBench's list of typed steps, in which people labelled each search's results."""
    steps = row.fields.get("trace")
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
                row.gaps.append(Gap("stray_reply", str(step.get("documents"))))
                continue
            found, left_out = read_reply(step["documents"], is_as_seen=True)
            row.gaps += left_out
            if found is None:
                continue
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
    waiting = (call for turn in turns if turn.awaits_tools for call in turn.calls)
    row.gaps += (Gap("no_reply", call.arguments["query"]) for call in waiting)
    return [_trace(row.fields, "", turns, aspects)]


def _read_chat(row: LogRow) -> list[Trace] | None:
    return None if row.messages is None else _read_conversation(row, row.messages)


def _read_conversation(row: LogRow, messages: Sequence[Message]) -> list[Trace]:
    """Read a trace for each question of a conversation, unless the row names its one question."""
    if not _has_assistant(messages):
        raise ValueError("the messages hold no turn of the assistant")
    exchanges = [messages] if "question" in row.fields else list(by_question(messages))
    for exchange in exchanges:
        if not _has_assistant(exchange):
            row.gaps.append(Gap("other", f"a question with no turn after it: {exchange[0].text}"))
            row.gaps += (Gap("stray_reply", str(m.reply)) for m in exchange if m.role == "tool")
    *earlier, last = filter(_has_assistant, exchanges)
    # The row's gold answers belong to its last question.
    without_gold = {name: value for name, value in row.fields.items() if name not in GOLD_FIELDS}
    traces = [_read_exchange(row, without_gold, exchange) for exchange in earlier]
    traces.append(_read_exchange(row, row.fields, last))
    if row.fields.get("query"):  # It stands as the question of every exchange.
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


def _read_exchange(row: LogRow, fields: Row, messages: Sequence[Message]) -> Trace:
    """Read the messages about one question, whether they hold tool calls, tags or ReAct's lines."""
    first_turn = [message.role for message in messages].index("assistant")
    prompts = [message.text for message in messages[:first_turn] if message.role == "user"]
    prompt = prompts[-1] if prompts else ""
    if not any(message.calls for message in messages):
        written = messages[first_turn:]
        text = "".join(_as_written(message, "<result>{}</result>") for message in written)
        if any(transcripts.has_tags(m.text) for m in written):
            return _trace(fields, prompt, transcripts.read_transcript(text, row.gaps), {})
        if react.is_react(written[0].text):
            text = "\n".join(_as_written(message, "Observation: {}") for message in written)
            messages = list(react.messages_in(text))
    # AgentProcessBench marks a message +1 where it helps, and 0 or -1 where it is idle or wrong.
    marks = fields.get("step_labels", {})
    turns: list[Turn] = []
    labels = {}
    for position, turn in read_messages(messages, row.names, row.gaps):
        if str(position) in marks:
            labels[len(turns)] = marks[str(position)] == 1
        turns.append(turn)
    return _trace(fields, prompt, turns, {"needed": labels} if labels else {})


def _as_written(message: Message, form_of_reply: str) -> str:
    """Return a message as a part of a transcript. A tool's reply gets the marks that it lacks."""
    if message.role != "tool":
        return message.text
    reply = "[hidden]" if message.reply is None else str(message.reply)
    is_marked = reply.lstrip().startswith(("<result>", "<information>", "Observation"))
    return reply if is_marked else form_of_reply.format(reply)


def read_tagged(row: LogRow) -> list[Trace] | None:
    """Read a row that holds its whole transcript as one text."""
    text = _transcript(row.fields)
    if text is None:
        return None
    row_prompt = _prompt(first_value(row.fields, ("input", "prompt"), default=""))
    prompt, rest = transcripts.split_prompt(text)
    opens_first_turn = row_prompt.rstrip().endswith("assistant")
    if opens_first_turn and transcripts.question_in(row_prompt) not in prompt:
        prompt, rest = "", text  # The turn that was found is a later one, after a trainer's notice.
    asked = Message("user", prompt or row_prompt)
    if transcripts.has_calls(rest):
        return [_read_exchange(row, row.fields, row.known([asked, *in_text(rest)]))]
    if not transcripts.has_tags(rest):
        if react.is_react(rest):
            return _read_conversation(row, [asked, *react.messages_in(rest)])
        raise ValueError(f"it holds no whole <search> or <answer>. {_advice(row)}")
    return [_trace(row.fields, asked.text, transcripts.read_transcript(rest, row.gaps), {})]


def _prompt(prompt: object) -> str:
    """Return a row's prompt as text. A trainer may keep it as a list of messages."""
    if not isinstance(prompt, list):
        return str(prompt)
    texts = [message.text for message in messages_of(prompt) if message.role == "user"]
    return texts[-1] if texts else ""


def _transcript(row: Row) -> str | None:
    for name in TRANSCRIPT_FIELDS:
        value = row.get(name)
        text = value.get("final_response") if isinstance(value, dict) else value
        if isinstance(text, str):
            return text
    return None


def _trace(row: Row, prompt: str, turns: Sequence[Turn], aspects: _Aspects) -> Trace:
    """Make a trace of these turns, with the row's id, question and gold answers."""
    named = _prompt(row.get("question") or row.get("query") or "")
    text = transcripts.bare_question(named) if named else transcripts.question_in(prompt)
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
