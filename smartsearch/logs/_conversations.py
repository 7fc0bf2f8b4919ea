"""Brings each framework's conversation into one shape: a list of `Message`s."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from smartsearch.base._columns import Row
from smartsearch.base._text import drop_half_characters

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


@dataclass(frozen=True)
class Call:
    id: object
    name: str
    arguments: Any


@dataclass(frozen=True)
class Message:
    """A tool's has its `reply` to the call `answers`. `place` is its source's, among the row's."""

    role: str
    text: str = ""
    thought: str = ""
    calls: tuple[Call, ...] = ()
    answers: object = None
    reply: Any = None
    failed: bool = False
    place: int = 0


def conversation(row: Row) -> list[Message] | None:
    """None where the row holds none."""
    for find in (_chat, _responses, _langfuse, _spans):
        if (items := find(row)) is not None:
            placed = ((n, m) for n, item in enumerate(items) for m in _messages(item))
            messages = [replace(message, place=n) for n, message in placed]
            if not ("question" in row or any(message.role == "user" for message in messages)):
                _refuse_unknown_roles(items)
            return messages
    return None


def _refuse_unknown_roles(items: Sequence[Row]) -> None:
    """Where no user speaks, the question may stand under one of them."""
    for role in (_role(item) for item in items if "role" in item or "from" in item):
        if role not in (*_KNOWN_ROLES, *_CALLS):
            raise ValueError(f"no message is the user's, and one has the unknown role {role!r:.40}")


def _decoded(value: Any) -> Any:
    """In a table or a span, a list or an object is JSON in a text."""
    is_json = isinstance(value, str) and value.lstrip()[:1] in ("[", "{")
    return json.loads(drop_half_characters(value)) if is_json else value


def _chat(row: Row) -> list[Any] | None:
    """OpenAI's, Anthropic's, LangChain's and ShareGPT's. A request may stand with its response."""
    request = row["request"] if isinstance(row.get("request"), dict) else row
    if (messages := request.get("messages", request.get("conversations"))) is None:
        return None
    response = row.get("response")
    if isinstance(response, dict) and response.get("choices"):
        response = response["choices"][0]["message"]
    is_message = isinstance(response, dict) and "role" in response
    return [*_decoded(messages), *[response] * is_message]


def _responses(row: Row) -> list[Any] | None:
    output = row.get("output")
    if "observations" in row or not (
        isinstance(output, list) or isinstance(row.get("input"), list)
    ):
        return None
    return [*_said("user", row.get("input")), *_said("assistant", output)]


def _said(role: str, value: Any) -> list[Any]:
    """A trace's input or output is a text, a message, a list of them, or an object around one."""
    if isinstance(value, dict) and "role" not in value:
        names = ("messages", "question", "query", "input", "answer", "output", "content", "text")
        value = next((value[name] for name in names if name in value), json.dumps(value))
    if isinstance(value, list):
        return value
    return [value] if isinstance(value, dict) else [{"role": role, "content": value}] * bool(value)


def _traced(asked: Any, tools: Sequence[tuple[Any, Any, Any, bool]], answered: Any) -> list[Any]:
    """Each of the `tools` is a name, its arguments, its reply, and whether it failed."""
    items = [item for item in _said("user", asked) if _role(item) == "user"][-1:]
    for name, arguments, reply, failed in tools:
        items.append(
            {"type": "function_call", "name": name, "arguments": arguments, "id": len(items)}
        )
        if failed or reply is not None:
            items.append(
                {
                    "role": "tool",
                    "tool_call_id": len(items) - 1,
                    "content": reply,
                    "is_error": failed,
                }
            )
    return [*items, *_said("assistant", answered)[-1:]]


def _langfuse(row: Row) -> list[Any] | None:
    if not isinstance(observations := row.get("observations"), list):
        return None
    kinds = ("TOOL", "RETRIEVER", "SPAN")
    steps = [step for step in observations if str(step["type"]).upper() in kinds]
    # A retriever inside a tool of the same name is one search.
    names = {step.get("id"): step.get("name") for step in steps if "id" in step}
    tools = [
        (step.get("name"), step.get("input"), step.get("output"), step.get("level") == "ERROR")
        for step in sorted(steps, key=lambda step: step.get("startTime") or "")
        if names.get(step.get("parentObservationId")) != step.get("name")
    ]
    return _traced(row.get("input"), tools, row.get("output"))


def spans_in(row: Row) -> Iterator[Row]:
    """Of an OpenTelemetry export, whose rows may each hold parts of several traces."""
    for resource in row.get("resourcespans", ()):
        for scope in resource.get("scopeSpans", ()):
            yield from scope.get("spans", ())


def _spans(row: Row) -> list[Any] | None:
    if not isinstance(spans := row.get("spans"), list):
        return None
    asked, answered, tools = None, None, []
    for span in sorted(spans, key=lambda span: int(span.get("startTimeUnixNano", 0))):
        fields = {
            key.removeprefix("gen_ai."): v
            for key, v in _attributes(span.get("attributes", ())).items()
        }
        if name := fields.get("tool.name"):
            failed = "error.type" in fields or span.get("status", {}).get("code") in (
                2,
                "STATUS_CODE_ERROR",
            )
            tools.append(
                (name, fields.get("tool.call.arguments"), fields.get("tool.call.result"), failed)
            )
        asked = asked or _decoded(fields.get("input.messages"))
        said = _said("assistant", _decoded(fields.get("output.messages")))[-1:]
        if said and not any(message.calls for message in _messages(said[0])):
            answered = said
    return _traced(asked, tools, answered)


def _attributes(pairs: Sequence[Row] | Row) -> Row:
    return (
        pairs if isinstance(pairs, Mapping) else {p["key"]: _any_value(p["value"]) for p in pairs}
    )


def _any_value(value: Row) -> Any:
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
    role = _role(item)
    item = next((item[k] for k in ("kwargs", "data") if isinstance(item.get(k), dict)), item)
    content = next((item[k] for k in ("content", "value", "parts") if k in item), None)
    if role == "function_call" and "from" in item:
        yield Message("assistant", calls=(_call(_decoded(content)),))
    elif role in (*_CALLS, *_RESULTS):
        yield from _blocks("assistant", [item])
    elif role == "tool" and "parts" not in item:
        yield _reply(item, content)
    elif role in ("user", "assistant", "tool"):
        blocks = content if isinstance(content, list) else [content or ""]
        legacy = [item["function_call"]] if item.get("function_call") else []
        given = (*(item.get("tool_calls") or legacy), *(item.get("invalid_tool_calls") or ()))
        thought = item.get("reasoning_content") or ""
        yield from _blocks(role, blocks, tuple(map(_call, given)), thought)


def _blocks(
    role: str, blocks: Sequence[Any], given: tuple[Call, ...] = (), thought: str = ""
) -> Iterator[Message]:
    texts, calls, has_replied = list[str](), list[Call](), False
    for block in ({"type": "text", "text": b} if isinstance(b, str) else b for b in blocks):
        if (kind := block.get("type", "text")) in _TEXTS:
            texts.append(block.get("text") or block.get("content") or "")
        elif kind in ("thinking", "reasoning"):
            thought = block.get("thinking") or block.get("content") or thought
        elif kind in _CALLS and not given:  # LangChain has Anthropic's calls in both places.
            calls.append(_call(block))
        elif kind in _RESULTS:
            if calls:  # A server's own tool replies inside the assistant's message.
                yield Message(role, "\n".join(texts), thought, tuple(calls))
                texts, calls, thought = [], [], ""
            reply = (block[k] for k in ("content", "output", "response", "result") if k in block)
            yield _reply(block, next(reply, ""))
            has_replied = True
    text = "\n".join(texts)
    if given or calls:
        yield Message(role, _CALL.sub("", text), thought, (*given, *calls))
    elif role == "assistant" or not has_replied:
        yield from in_text(text, role, thought)


def in_text(text: str, role: str = "assistant", thought: str = "") -> Iterator[Message]:
    """Calls and replies that stand as text, in Hermes's tags."""
    parts = _RESPONSE.split(text)
    for number, part in enumerate(parts):
        if number % 2:
            yield Message("tool", reply=part.strip())
        elif len(parts) == 1 or ((part := _SEAM.sub("", part).strip()) and role == "assistant"):
            written = _CALL.findall(part) if role == "assistant" else []
            calls = tuple(_call(_object(call)) for call in written)
            yield Message(role, _CALL.sub("", part) if calls else part, thought, calls)


def _object(text: str) -> Row:
    try:
        return dict(json.loads(drop_half_characters(text)))
    except (ValueError, TypeError):
        return {"name": "(a call that is no JSON)"}


def _call(call: Row) -> Call:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    given = (function[k] for k in ("arguments", "args", "input", "parameters") if k in function)
    return Call(call.get("call_id", call.get("id")), str(function.get("name")), next(given, ""))


def _reply(item: Row, reply: Any) -> Message:
    if isinstance(reply, str) and (wrapped := _RESPONSE.fullmatch(reply.strip())):
        reply = wrapped[1].strip()
    names = ("tool_call_id", "tool_use_id", "call_id", *["id"] * (item.get("type") in _RESULTS))
    call = next((item[name] for name in names if name in item), None)
    failed = bool(item.get("is_error")) or item.get("status") == "error"
    return Message("tool", answers=call, reply="" if reply is None else reply, failed=failed)
