"""Brings each framework's conversation into one shape: a list of `Message`s."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from smartsearch.base._columns import Row
from smartsearch.base._text import drop_half_characters
from smartsearch.data._history import Said, history_of

_ROLES = {
    **dict.fromkeys(("human", "humanmessage"), "user"),
    **dict.fromkeys(("ai", "gpt", "model", "aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("function", "observation", "ipython", "toolmessage"), "tool"),
}
_KNOWN_ROLES = ("user", "assistant", "tool", "system", "developer", "systemmessage")
_TEXTS = ("text", "input_text", "output_text", "summary_text")
_CALLS = ("tool_use", "server_tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "web_search_tool_result", "tool_call_response", "function_call_output")
_CALL = re.compile(r"<tool_call>((?:(?!<tool_call>).)*?)</tool_call>", re.DOTALL)
_RESPONSE = re.compile(r"<tool_response>((?:(?!<tool_response>).)*?)</tool_response>", re.DOTALL)
# What is left of a chat template around a tool's reply, with or without its special tokens.
_SEAM = re.compile(r"<\|\w{1,20}\|>|^(?:<\|\w{1,20}\|>)?(?:user|assistant|tool)$", re.MULTILINE)
_HISTORY = "smartsearch.history"
_SPAN_ERROR_CODES = (2, "STATUS_CODE_ERROR")


@dataclass(frozen=True)
class Call:
    """A tool call as a log has it. Its `arguments` may be an object, or JSON in a text."""

    id: object
    name: str
    arguments: Any


@dataclass(frozen=True)
class Message:
    """One message of a conversation.

    A tool's message has a `reply`, and the id of the call that it answers. `position` is that of
    the row's item which the message came from. A traced question has the `history` of its input.
    """

    role: str
    text: str = ""
    thought: str = ""
    calls: tuple[Call, ...] = ()
    call_id: object = None
    reply: Any = None
    failed: bool = False
    position: int = 0
    history: tuple[str, ...] = ()


class _ToolRun(NamedTuple):
    """A tool call and its outcome, as a tracing service records them."""

    name: Any
    arguments: Any
    reply: Any
    failed: bool


def conversation(row: Row) -> list[Message] | None:
    """Return the row's messages, or None if it holds no conversation."""
    for find_items in (_chat_items, _responses_items, _langfuse_items, _span_items):
        items = find_items(row)
        if items is not None:
            break
    else:
        return None
    messages = [
        replace(message, position=position, history=item.get(_HISTORY, ()))
        for position, item in enumerate(items)
        for message in _messages(item)
    ]
    if "question" not in row and not any(message.role == "user" for message in messages):
        _refuse_unknown_roles(items)
    return messages


def first_value(fields: Row, names: Iterable[str], default: Any = None) -> Any:
    """Return the value of the first of these names that `fields` has."""
    return next((fields[name] for name in names if name in fields), default)


def _refuse_unknown_roles(items: Sequence[Row]) -> None:
    """Refuse a role that we do not know, since the missing question may stand under it."""
    for role in (_role(item) for item in items if "role" in item or "from" in item):
        if role not in (*_KNOWN_ROLES, *_CALLS):
            raise ValueError(f"no message is the user's, and one has the unknown role {role!r:.40}")


def _decoded(value: Any) -> Any:
    """Decode a list or an object that a table or a span holds as JSON in a text."""
    is_json = isinstance(value, str) and value.lstrip()[:1] in ("[", "{")
    return json.loads(drop_half_characters(value)) if is_json else value


def _chat_items(row: Row) -> list[Any] | None:
    """Return the messages of OpenAI, Anthropic, LangChain or ShareGPT, and any response to them."""
    request = row["request"] if isinstance(row.get("request"), dict) else row
    messages = first_value(request, ("messages", "conversations"))
    if messages is None:
        return None
    response = row.get("response")
    if isinstance(response, dict) and response.get("choices"):
        response = response["choices"][0]["message"]
    items = [*_decoded(messages)]
    if isinstance(response, dict) and "role" in response:
        items.append(response)
    return items


def _responses_items(row: Row) -> list[Any] | None:
    """Return the input and output items of OpenAI's Responses API."""
    has_items = isinstance(row.get("input"), list) or isinstance(row.get("output"), list)
    if not has_items or "observations" in row:  # A row with observations is Langfuse's.
        return None
    return [*_as_items("user", row.get("input")), *_as_items("assistant", row.get("output"))]


def _as_items(role: str, value: Any) -> list[Any]:
    """Turn a text, a message, a list of messages or an object around one of these into a list."""
    if isinstance(value, dict) and "role" not in value:
        names = ("messages", "question", "query", "input", "answer", "output", "content", "text")
        value = first_value(value, names, default=json.dumps(value))
    if isinstance(value, list):
        return value
    if isinstance(value, dict):
        return [value]
    return [{"role": role, "content": value}] if value else []


def _traced_items(question: Any, runs: Sequence[_ToolRun], answer: Any) -> list[Any]:
    """Write what a tracing service recorded as the items of a chat."""
    given = _as_items("user", question)
    asked = [place for place, item in enumerate(given) if _role(item) == "user"]
    items = []
    if asked:  # The searches for earlier questions are in other traces, so those are only history.
        earlier = (message for item in given[: asked[-1]] for message in _messages(item))
        history = history_of(Said(m.role, m.text) for m in earlier if not m.calls)
        items.append({**given[asked[-1]], _HISTORY: history})
    for name, arguments, reply, failed in runs:
        number = len(items)
        items.append({"type": "function_call", "name": name, "arguments": arguments, "id": number})
        if failed or reply is not None:
            items.append({"role": "tool", "call_id": number, "content": reply, "is_error": failed})
    return [*items, *_as_items("assistant", answer)[-1:]]


def _langfuse_items(row: Row) -> list[Any] | None:
    observations = row.get("observations")
    if not isinstance(observations, list):
        return None
    kinds = ("TOOL", "RETRIEVER", "SPAN")
    spans = [span for span in observations if str(span["type"]).upper() in kinds]
    names = {span.get("id"): span.get("name") for span in spans if "id" in span}
    runs = []
    for span in sorted(spans, key=lambda span: span.get("startTime") or ""):
        # A retriever inside a tool of the same name is one search.
        if names.get(span.get("parentObservationId")) != span.get("name"):
            failed = span.get("level") == "ERROR"
            runs.append(_ToolRun(span.get("name"), span.get("input"), span.get("output"), failed))
    return _traced_items(row.get("input"), runs, row.get("output"))


def spans_in(row: Row) -> Iterator[Row]:
    """Yield the spans in a row of an OpenTelemetry export. They may belong to several traces."""
    for resource in row.get("resourcespans", ()):
        for scope in resource.get("scopeSpans", ()):
            yield from scope.get("spans", ())


def _span_items(row: Row) -> list[Any] | None:
    """Return the chat that one trace's OpenTelemetry spans record."""
    spans = row.get("spans")
    if not isinstance(spans, list):
        return None
    question = answer = None
    runs = []
    for span in sorted(spans, key=lambda span: int(span.get("startTimeUnixNano", 0))):
        attributes = _attributes(span.get("attributes", ()))
        fields = {key.removeprefix("gen_ai."): value for key, value in attributes.items()}
        if fields.get("tool.name"):
            runs.append(_tool_run(span, fields))
        question = question or _decoded(fields.get("input.messages"))
        outputs = _as_items("assistant", _decoded(fields.get("output.messages")))
        if outputs and not any(message.calls for message in _messages(outputs[-1])):
            answer = outputs[-1:]
    return _traced_items(question, runs, answer)


def _tool_run(span: Row, fields: Row) -> _ToolRun:
    return _ToolRun(
        name=fields["tool.name"],
        arguments=fields.get("tool.call.arguments"),
        reply=fields.get("tool.call.result"),
        failed="error.type" in fields or span.get("status", {}).get("code") in _SPAN_ERROR_CODES,
    )


def _attributes(pairs: Sequence[Row] | Row) -> Row:
    if isinstance(pairs, Mapping):
        return pairs
    return {pair["key"]: _any_value(pair["value"]) for pair in pairs}


def _any_value(value: Row) -> Any:
    """Unwrap one of OpenTelemetry's typed values, such as `{"stringValue": "a"}`."""
    if "arrayValue" in value:
        return list(map(_any_value, value["arrayValue"].get("values", ())))
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"].get("values", ()))
    return next(iter(value.values()), None)


def _role(item: Row) -> str:
    if item.get("type") == "constructor":  # LangChain names the class.
        return _role({"role": item["id"][-1]})
    named = item.get("from") or item.get("role") or item["type" if "type" in item else "role"]
    role = str(named).strip().lower()
    return _ROLES.get(role, role)


def _messages(item: Row) -> Iterator[Message]:
    """Yield the messages in one item of a conversation. A system message gives none."""
    role = _role(item)
    for wrapper in ("kwargs", "data"):  # LangChain keeps a message's fields under one of these.
        if isinstance(item.get(wrapper), dict):
            item = item[wrapper]
            break
    content = first_value(item, ("content", "value", "parts"))
    if role == "function_call" and "from" in item:  # This is ShareGPT's form of a call.
        yield Message("assistant", calls=(_call(_decoded(content)),))
    elif role in (*_CALLS, *_RESULTS):
        yield from _in_blocks("assistant", [item])
    elif role == "tool" and "parts" not in item:
        yield _reply(item, content)
    elif role in ("user", "assistant", "tool"):
        blocks = content if isinstance(content, list) else [content or ""]
        legacy = [item["function_call"]] if item.get("function_call") else []
        calls = (*(item.get("tool_calls") or legacy), *(item.get("invalid_tool_calls") or ()))
        thought = item.get("reasoning_content") or ""
        yield from _in_blocks(role, blocks, tuple(map(_call, calls)), thought)


def _in_blocks(
    role: str, blocks: Sequence[Any], listed_calls: tuple[Call, ...] = (), thought: str = ""
) -> Iterator[Message]:
    """Yield the messages in an item's blocks. `listed_calls` are those beside the blocks."""
    texts: list[str] = []
    calls: list[Call] = []
    has_reply = False
    for block in blocks:
        if isinstance(block, str):
            block = {"text": block}
        kind = block.get("type", "text")
        if kind in _TEXTS:
            texts.append(block.get("text") or block.get("content") or "")
        elif kind in ("thinking", "reasoning"):
            thought = block.get("thinking") or block.get("content") or thought
        elif kind in _CALLS and not listed_calls:  # LangChain has Anthropic's calls in both places.
            calls.append(_call(block))
        elif kind in _RESULTS:
            if calls:  # A server's own tool replies inside the assistant's message.
                yield Message(role, "\n".join(texts), thought, tuple(calls))
                texts, calls, thought = [], [], ""
            yield _reply(block, first_value(block, ("content", "output", "response", "result")))
            has_reply = True
    text = "\n".join(texts)
    if listed_calls or calls:
        yield Message(role, _CALL.sub("", text), thought, (*listed_calls, *calls))
    elif role == "assistant" or not has_reply:
        yield from in_text(text, role, thought)


def in_text(text: str, role: str = "assistant", thought: str = "") -> Iterator[Message]:
    """Yield the messages in a text that may hold calls and replies in Hermes's tags."""
    parts = _RESPONSE.split(text)
    for number, part in enumerate(parts):
        if number % 2:  # Every second part stood between a reply's tags.
            yield Message("tool", reply=part.strip())
            continue
        if len(parts) > 1:
            part = _SEAM.sub("", part).strip()
            if not part or role != "assistant":
                continue
        written = _CALL.findall(part) if role == "assistant" else []
        calls = tuple(map(_written_call, written))
        yield Message(role, _CALL.sub("", part) if calls else part, thought, calls)


def json_object(value: Any) -> dict[str, Any] | None:
    """Return an object, decoded if it is JSON in a text, or None if the agent botched it."""
    try:
        return dict(json.loads(drop_half_characters(value)) if isinstance(value, str) else value)
    except (ValueError, TypeError):
        return None


def _written_call(text: str) -> Call:
    fields = json_object(text)
    return Call(None, "(a call that is no JSON)", "") if fields is None else _call(fields)


def _call(call: Row) -> Call:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = first_value(function, ("arguments", "args", "input", "parameters"), default="")
    return Call(first_value(call, ("call_id", "id")), str(function.get("name")), arguments)


def _reply(item: Row, reply: Any) -> Message:
    if isinstance(reply, str) and (match := _RESPONSE.fullmatch(reply.strip())):
        reply = match[1].strip()
    id_names = ["tool_call_id", "tool_use_id", "call_id"]
    if item.get("type") in _RESULTS:  # In any other item, `id` names the message itself.
        id_names.append("id")
    return Message(
        "tool",
        call_id=first_value(item, id_names),
        reply="" if reply is None else reply,
        failed=bool(item.get("is_error")) or item.get("status") == "error",
    )
