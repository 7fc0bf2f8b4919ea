"""Writes a trace's tree of calls as the conversation that the agent had.

A search may stand in the span of its tool, in the messages of the model's spans, or in both. Each
counts once, and either place fills in what the other lacks.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from smartsearch.data._history import Said, history_of
from smartsearch.logs._conversations import (
    UNKNOWN,
    Call,
    Message,
    answer_in,
    is_message,
    messages_of,
    response_items,
)
from smartsearch.logs._messages import ToolNames, by_question, pair_replies, queries_of
from smartsearch.logs._react import is_react
from smartsearch.logs._replies import is_masked, read_reply
from smartsearch.logs._spans import Span
from smartsearch.logs._transcripts import has_tags
from smartsearch.logs._values import Fields, decoded

_BEFORE_ALL = -1  # A place among the spans.
# The names under which a function's input holds the question, and its output the answer.
_HOLDING = {
    "user": (
        *("messages", "question", "query", "input", "user_input", "user_query", "user_message"),
        *("prompt", "message", "task", "inputs", "contents", "content", "text", "kwargs", "args"),
    ),
    "assistant": (
        *("answer", "final_answer", "final_output", "messages", "output", "response", "result"),
        *("generation", "outputs", "message", "content", "text"),
    ),
}


@dataclass
class _Run:
    """One call of a tool, with its reply and the thought before it. `place` is its span's."""

    place: int
    call: Call
    reply: Message | None
    thought: str = ""


def conversation_of(
    spans: Sequence[Span], given: Any, returned: Any, names: ToolNames
) -> list[Message]:
    """Return the messages of one trace. `given` and `returned` are its own input and output."""
    spans, repeats = _in_order(spans)
    tool_runs, outside = _tool_runs(spans, names)
    root = _root(spans)
    models = [span for span in outside.values() if span.kind == "model"]
    plain = [span for span in outside.values() if span.kind == "other"]

    question, asked_in = _first_question(given, [*root, *models, *plain])
    question = _with_history(question, models)
    answered_by_tool = [answer_in(run.call) for run in reversed(tool_runs)]
    tool_runs = [run for run in tool_runs if answer_in(run.call) is None]
    span_outputs = [span.output for span in (*root, *models[-1:], *asked_in)]
    outputs = [*answered_by_tool, returned, *span_outputs]
    answer = next(filter(None, map(_answer, outputs)), [])

    chats = [(place, _chat(span)) for place, span in outside.items() if span.kind == "model"]
    # The agent's own output may be the whole conversation.
    chats += ((_BEFORE_ALL, _chat(span)) for span in root)
    chats.append((_BEFORE_ALL, _last_exchange(_messages_in(returned, "assistant"))))
    runs = _merged(tool_runs, _runs_in_chats(chats, names), names)
    unread = _unread_parts((chat for _, chat in chats), repeats)

    last_chat = _chat(models[-1]) if models else []
    if not runs and any(has_tags(m.text) or is_react(m.text) for m in last_chat[1:]):
        return [*last_chat, *unread]  # The agent writes its searches in its text.
    if not (question or runs or answer):
        raise ValueError(
            f"its {len(spans)} spans have no input, output or tool call. The trace was recorded or "
            "exported without them"
        )
    return [*question, *_as_messages(runs), *answer, *unread]


def _in_order(spans: Sequence[Span]) -> tuple[list[Span], list[Span]]:
    """Return the spans by their start, and those that a later copy replaces."""
    latest: dict[object, Span] = {}
    repeats = []
    for place, span in enumerate(spans):
        key = (span.id, span.name, span.start) if span.id else place
        if key in latest:
            repeats.append(latest[key])
        latest[key] = span
    ordered = list(latest.values())
    if all(span.start is not None for span in ordered if span.kind != "other"):
        ordered.sort(key=lambda span: span.start or 0)
    return ordered, repeats


def _root(spans: Sequence[Span]) -> list[Span]:
    """Return the span that holds all others, if there is one and it is no single call."""
    ids = {span.id for span in spans if span.id}
    tops = [span for span in spans if span.parent not in ids]
    if len(tops) > 1:  # Tools may be recorded with no parent, beside the agent's span.
        tops = [span for span in tops if span.kind == "other" and span.parent is None]
    return tops if len(tops) == 1 and tops[0].kind == "other" else []


def _top_down(spans: Sequence[Span]) -> Iterator[tuple[int, int | None]]:
    """Yield each span's place with that of its parent, which has been yielded before it."""
    places = {span.id: place for place, span in enumerate(spans) if span.id}
    children = defaultdict(list)
    for place, span in enumerate(spans):
        children[places.get(span.parent or "")].append(place)
    seen = set()
    # The spans after the roots are for a damaged trace whose parents run in a circle.
    for top in (*children[None], *range(len(spans))):
        waiting: list[tuple[int, int | None]] = [(top, None)]
        while waiting:
            place, parent = waiting.pop()
            if place not in seen:
                seen.add(place)
                yield place, parent
                waiting += ((child, place) for child in children[place])


def _tool_runs(spans: Sequence[Span], names: ToolNames) -> tuple[list[_Run], dict[int, Span]]:
    """Return the calls of tools, and by their places the spans that are outside of any search.

    Whatever a search calls, such as its retriever, is a part of it. A plain span with the name of
    a search tool is a search, unless it holds one.
    """
    order = list(_top_down(spans))
    searching = {
        place
        for place, span in enumerate(spans)
        if span.kind == "retriever" or (span.kind == "tool" and names.is_search(span.name))
    }
    holding = set()
    for place, parent in reversed(order):
        is_plain = spans[place].kind == "other" and place not in holding
        if is_plain and names.is_search(spans[place].name):
            searching.add(place)
        if parent is not None and (place in searching or place in holding):
            holding.add(parent)

    runs: dict[int, _Run] = {}
    part_of: dict[int | None, int] = {}  # The search that each span belongs to.
    for place, parent in order:
        span = spans[place]
        if parent in part_of:
            part_of[place] = part_of[parent]
            if place in searching:
                _fill_in(runs[part_of[place]], _run(place, span), names)
        elif place in searching:
            part_of[place] = place
            runs[place] = _run(place, span)
        elif span.kind == "tool":
            runs[place] = _run(place, span)
    outside = {place: span for place, span in enumerate(spans) if place not in part_of}
    return [runs[place] for place in sorted(runs)], outside


def _run(place: int, span: Span) -> _Run:
    call = Call(span.call_id, span.name, span.input, is_search=span.kind == "retriever")
    if span.error is not None:
        return _Run(place, call, Message("tool", reply=span.output or span.error, failed=True))
    return _Run(place, call, None if span.output is None else Message("tool", reply=span.output))


def _fill_in(run: _Run, other: _Run, names: ToolNames) -> None:
    """Give a run what only another record of the same call has."""
    if not _queries(run.call, names):
        run.call = replace(run.call, arguments=other.call.arguments)
    if other.reply and not _is_whole(run.reply):
        run.reply = other.reply if _is_whole(other.reply) else run.reply or other.reply
    run.thought = run.thought or other.thought


def _is_whole(reply: Message | None) -> bool:
    """Whether a reply shows an error, or all the text of its results."""
    if reply is None:
        return False
    gaps = read_reply(reply.reply, reply.failed).gaps
    return not any(gap.kind in ("hidden", "partial") for gap in gaps)


def _queries(call: Call, names: ToolNames) -> tuple[str, ...]:
    """Return what tells a call from the others of its tool."""
    with suppress(ValueError):  # Another tool's arguments need hold no query.
        return tuple(query.strip('"') for query in queries_of(call, names))
    return (repr(decoded(call.arguments)),)


def _runs_in_chats(chats: Sequence[tuple[int, list[Message]]], names: ToolNames) -> list[_Run]:
    """Return the calls in the model's messages. Each span repeats those of the spans before it."""
    runs: dict[object, _Run] = {}
    by_id: dict[str | None, _Run] = {}
    for place, messages in chats:
        exchanges, strays = pair_replies(messages)
        for stray in strays:  # With the conversation kept on the server, only the reply is sent.
            if stray.call_id and stray.call_id in by_id:
                by_id[stray.call_id].reply = by_id[stray.call_id].reply or stray
        counts = Counter[object]()
        for message, calls in zip(messages, exchanges, strict=True):
            for call, reply in calls:
                key = (call.id, call.name, _queries(call, names))
                counts[key] += 1
                thought = message.text or message.thought
                run = runs.setdefault((key, counts[key]), _Run(place, call, reply, thought))
                run.reply = run.reply or reply
                by_id[call.id] = run
    return list(runs.values())


def _merged(tool_runs: list[_Run], chat_runs: list[_Run], names: ToolNames) -> list[_Run]:
    """Return each call once. Two records are of one call if their ids or their queries agree."""
    waiting: dict[object, deque[_Run]] = defaultdict(deque)
    for run in tool_runs:
        queries = _queries(run.call, names)
        if run.call.id:
            waiting["id", run.call.id].append(run)
        waiting["call", run.call.name, queries].append(run)
        # A retriever's span need not have the name of the tool that the model called.
        if run.call.is_search:
            waiting["retriever", queries].append(run)

    matched: set[int] = set()
    only_in_chats = []
    place = _BEFORE_ALL
    for chat_run in chat_runs:
        call = chat_run.call
        queries = _queries(call, names)
        keys = [
            ("id", call.id),
            ("call", call.name, queries),
            ("retriever", queries),
            ("call", call.name, ()),
        ]
        same = _take([waiting[key] for key in keys], matched)
        if same:
            _fill_in(same, chat_run, names)
            place = same.place
        else:
            place = max(place, chat_run.place)
            only_in_chats.append(replace(chat_run, place=place))
    return sorted([*tool_runs, *only_in_chats], key=lambda run: run.place)


def _take(queues: Iterable[deque[_Run]], matched: set[int]) -> _Run | None:
    """Return the first run in these queues that has not been matched, and mark it as matched."""
    for queue in queues:
        while queue:
            run = queue.popleft()
            if run.place not in matched:
                matched.add(run.place)
                return run
    return None


def _as_messages(runs: Sequence[_Run]) -> Iterator[Message]:
    for number, run in enumerate(runs):
        call = replace(run.call, id=str(number))
        yield Message("assistant", run.thought, calls=(call,))
        if run.reply:
            yield replace(run.reply, call_id=call.id)


def _unread_parts(chats: Iterable[list[Message]], repeats: Sequence[Span]) -> list[Message]:
    texts = {message.text: None for chat in chats for message in chat if message.role == UNKNOWN}
    copies = [f"an earlier copy of the span {span.id} ({span.name})" for span in repeats]
    return [Message(UNKNOWN, text) for text in (*texts, *copies)]


def _chat(span: Span) -> list[Message]:
    """Return what a span was given and wrote, from its question on."""
    written = _messages_in(span.output, "assistant")
    if any(message.role == "user" for message in written):  # It returns the whole conversation.
        return _last_exchange(written)
    return _last_exchange([*_messages_in(span.input, "user"), *written])


def _last_exchange(messages: list[Message]) -> list[Message]:
    """Leave out the earlier questions of a dialogue, whose searches are in other traces."""
    *_, last = by_question([message for message in messages if message.role != UNKNOWN])
    return [*last, *(message for message in messages if message.role == UNKNOWN)]


def _first_question(given: Any, spans: Sequence[Span]) -> tuple[list[Message], list[Span]]:
    """Return the first question in the inputs, and any plain span that had it and may answer it."""
    question = _question(given)
    if question:
        return question, []
    for span in spans:
        question = _question(span.input)
        if question:
            return question, [span] if span.kind == "other" else []
    return [], []


def _with_history(question: list[Message], models: Sequence[Span]) -> list[Message]:
    """Add the dialogue that the model saw. An agent with a memory is given only the last turn."""
    if not question or question[0].history or not models:
        return question
    as_seen = _question(models[0].input)
    if as_seen and as_seen[0].text.endswith(question[0].text):
        return [replace(question[0], history=as_seen[0].history)]
    return question


def _question(given: Any) -> list[Message]:
    """Return the question in an input, with the dialogue before it, or nothing."""
    messages = [message for message in _messages_in(given, "user") if message.role != UNKNOWN]
    *_, last = by_question(messages)
    # The question is the last thing that the user said before the agent set to work on it.
    asked = None
    for place in range(len(messages) - len(last), len(messages)):
        if messages[place].role == "user":
            asked = place
        elif asked is not None:
            break
    if asked is None or not messages[asked].text.strip() or is_masked(messages[asked].text):
        return []
    said = (Said(m.role, m.text) for m in messages[:asked] if not m.calls)
    return [Message("user", messages[asked].text, history=history_of(said))]


def _answer(returned: Any) -> list[Message]:
    """Return the answer in an output, or nothing if it ends with a call or a reply."""
    messages = [m for m in _messages_in(returned, "assistant") if m.role != UNKNOWN]
    last = messages[-1] if messages else Message("")
    is_answer = last.role == "assistant" and last.text.strip() and not last.calls
    return [last] if is_answer and not is_masked(last.text) else []


def _messages_in(value: Any, role: str) -> list[Message]:
    """Return the messages in a span's input or output. A bare text is said by `role`."""
    value = decoded(value)
    if isinstance(value, str):
        if value.lstrip().startswith(('[{"', '{"')):
            return [Message(UNKNOWN, f"an input or output that is cut off: {value:.80}")]
        return messages_of([{"role": role, "content": value}]) if value.strip() else []
    items = response_items(value)
    if items is None and isinstance(value, list) and any(map(is_message, value)):
        items = value
    if items is not None:
        return [inner for message in messages_of(items) for inner in _unprinted(message)]
    return next(filter(None, (_messages_in(inner, role) for inner in _holders(value, role))), [])


def _holders(value: Any, role: str) -> list[Any]:
    """Return the parts of a function's arguments or result that may hold what `role` said."""
    if isinstance(value, list):
        return value[:1]
    if not isinstance(value, dict):
        return []
    fields = Fields(value)
    named = [fields.get(name) for name in _HOLDING[role] if fields.has(name)]
    texts = [item for item in value.values() if isinstance(item, str) and item]
    return named or (texts if len(texts) == 1 and (role == "user" or len(value) == 1) else [])


def _unprinted(message: Message) -> list[Message]:
    """Open a message whose text is a whole message that was printed, as one exporter writes it."""
    inner = decoded(message.text) if message.role == "assistant" else None
    is_printed = isinstance(inner, dict) and inner.get("role") == "assistant"
    return messages_of([inner]) if is_printed else [message]
