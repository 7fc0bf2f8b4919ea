"""Brings each framework's conversation into one shape: a list of `Message`s.

Frameworks differ in their names, and hardly in their parts. A message has a role and blocks, and a
block is a text, a thought, a call, a reply, or a call that the provider ran, with its reply.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from smartsearch.base._columns import Row
from smartsearch.logs._failures import is_marked_failed
from smartsearch.logs._values import Fields, decoded

UNKNOWN = "unknown"  # The role of a part that could not be read. Its text says what it is.
_ROLES = {
    **dict.fromkeys(("user", "human", "humanmessage", "request"), "user"),
    **dict.fromkeys(("assistant", "ai", "gpt", "model", "response"), "assistant"),
    **dict.fromkeys(("aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "toolmessage"), "tool"),
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
}
_TEXTS = ("text", "input_text", "output_text", "summary_text", "user_prompt", "refusal")
_THOUGHTS = ("thinking", "reasoning", "redacted_thinking")
# These hold nothing that the user asked, or that the agent did.
_SETUP = ("system_prompt", "step_start", "mcp_list_tools", "source_url", "cache_point")
_CALL_KIND = re.compile(r"(?:\w+_)?(?:tool_use|call)|tool_invocation|dynamic_tool")
_REPLY_KIND = re.compile(r"\w*(?:tool|call|function)_(?:result|output|return|response|error)")
# Gemini, Bedrock and the AI SDK put a block's fields under the name of its kind.
_KEYED_KINDS = ("function_call", "function_response", "tool_use", "tool_result", "tool_invocation")
_REPLY_FIELDS = ("content", "output", "response", "result", "results", "error", "error_text")
# smolagents writes a step's calls and their replies as text, after these words.
_SMOLAGENTS_CALLS = "Calling tools:\n"
_SMOLAGENTS_REPLY = "Observation:\n"
_CALL = re.compile(r"<tool_call>((?:(?!<tool_call>).)*?)</tool_call>", re.DOTALL)
# A prompt may say that results come "between <tool_response> and </tool_response>".
_RESPONSE = re.compile(
    r"<tool_response>(?! ?and ?</)((?:(?!<tool_response>).)*?)</tool_response>", re.DOTALL
)
_UNCLOSED = re.compile(r"<(tool_call)>\s*\{|(?:\A|\n)<(tool_response)>")
# What is left of a chat template around a tool's reply, with or without its special tokens.
_SEAM = re.compile(r"<\|\w{1,20}\|>|^(?:<\|\w{1,20}\|>)?(?:user|assistant|tool)$", re.MULTILINE)


@dataclass(frozen=True)
class Call:
    """A tool call as a log has it. Its `arguments` may be an object, or JSON in a text.

    `is_search` says that the log itself marks it as a search, whatever its name.
    """

    id: str | None
    name: str
    arguments: Any
    is_search: bool = False


@dataclass(frozen=True)
class Message:
    """One message of a conversation.

    A tool's message has a `reply`, and the id of the call that it answers. `position` is that of
    the row's item which the message came from. A traced question has the `history` of its input.
    `citations` are the addresses and the words that an assistant's text quotes.
    """

    role: str
    text: str = ""
    thought: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    reply: Any = None
    failed: bool = False
    position: int = 0
    history: tuple[str, ...] = ()
    citations: tuple[tuple[str, str], ...] = ()


def conversation(row: Row) -> list[Message] | None:
    """Return the messages of a chat, or of a request and its response. Another row gives None."""
    request = Fields(row["request"] if isinstance(row.get("request"), dict) else row)
    response = Fields(row).get("response")
    messages = request.get("messages", "conversations")
    if messages is None and isinstance(request.get("contents"), list):  # This is Gemini's name.
        messages = request.get("contents")
    if messages is not None:
        items = decoded(messages)
        if not isinstance(items, list):
            raise ValueError(f"the messages are no whole list: {items!r:.60}")
        return messages_of([*items, *(response_items(response) or ())])

    # OpenAI's Responses API.
    given = request.get("input")
    output = response.get("output") if isinstance(response, dict) else row.get("output")
    if not isinstance(given, list) and not isinstance(output, list):
        return None
    return messages_of([*_as_items("user", given), *_as_items("assistant", output)])


def response_items(response: object) -> list[Any] | None:
    """Return the items in a model's response, or None if the value is no response."""
    if not isinstance(response, dict):
        return None
    choices = Fields(response).get("choices", "candidates", "generations")
    if isinstance(choices, list) and choices:
        # LangChain has a list of choices for each prompt.
        first = Fields(choices[0][0] if isinstance(choices[0], list) else choices[0])
        message = first.get("message", "content")
        return [message or {"role": "assistant", "content": first.get("text")}]
    if isinstance(response.get("output"), list) and response.get("object") == "response":
        return list(response["output"])
    return [response] if is_message(response) else None


def _as_items(role: str, value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    if isinstance(value, dict):
        return [value]
    return [{"role": role, "content": value}] if value else []


def is_message(item: object) -> bool:
    """Whether a value is one item of a conversation."""
    if isinstance(item, list):  # LangChain's short form, such as ["user", "Who?"].
        return len(item) == 2 and isinstance(item[0], str) and item[0] in _ROLES
    if not isinstance(item, dict):
        return False
    fields = Fields(item)
    role = _role(fields)
    has_content = fields.has("content", "parts", "value", "data", "kwargs", "message")
    return "role" in item or (role in _ROLES.values() and has_content) or _is_block(role)


def messages_of(items: Sequence[Any]) -> list[Message]:
    """Return the messages in a conversation's items. A system message gives none."""
    messages = [
        replace(message, position=position)
        for position, item in enumerate(items)
        for message in _messages(item)
    ]
    return list(_with_plain_answers(messages))


def answer_in(call: Call) -> str | None:
    """Return the answer of an agent that gives it by calling a tool, or None for another call."""
    arguments = decoded(call.arguments) if call.name == "final_answer" else None
    while isinstance(arguments, dict):  # A tracer keeps the arguments under `kwargs`.
        arguments = arguments.get("answer", arguments.get("kwargs"))
    return None if arguments is None else str(arguments)


def _with_plain_answers(messages: Sequence[Message]) -> Iterator[Message]:
    """Yield the messages with each answer as text, and without the tool's echo of it."""
    answer = None
    for message in messages:
        is_echo = answer is not None and message.role == "tool"
        answer = answer_in(message.calls[0]) if len(message.calls) == 1 else None
        if answer is not None:
            yield replace(message, text=answer, thought=message.thought or message.text, calls=())
        elif not is_echo:
            yield message


def _role(item: Fields) -> str:
    """Return an item's role, or else its kind, as for an item that is one block."""
    path = item.get("id")
    if item.get("type") == "constructor" and isinstance(path, list) and path:
        named = path[-1]  # LangChain names the class.
    else:
        named = item.get("from") or item.get("role") or item.get("type", "kind") or ""
    role = str(named).strip().lower().replace("-", "_")
    return _ROLES.get(role, role)


def _is_block(kind: str) -> bool:
    is_tool_block = _CALL_KIND.fullmatch(kind) or _REPLY_KIND.fullmatch(kind)
    return bool(is_tool_block) or kind in (*_THOUGHTS, *_SETUP)


def _messages(item: Any) -> Iterator[Message]:
    """Yield the messages in one item of a conversation."""
    if isinstance(item, list) and is_message(item):
        item = {"role": item[0], "content": item[1]}
    fields = Fields(item)
    role = _role(fields)
    wrapped = fields.get("kwargs", "data", "message")  # A message's fields may be under one.
    if isinstance(wrapped, dict):
        fields = Fields(wrapped)
        role = role if role in _ROLES.values() else _role(fields)
    content = fields.get("content", "value", "parts", "text")
    blocks = content if isinstance(content, list) else [content or ""]

    if role == "function_call" and fields.has("from"):  # This is ShareGPT's form of a call.
        calls = decoded(content)
        yield Message("assistant", calls=tuple(map(_written_call, _as_list(calls))))
    elif role == "tool_call" and _text_of(blocks).startswith(_SMOLAGENTS_CALLS):
        calls = decoded(_text_of(blocks).removeprefix(_SMOLAGENTS_CALLS))
        yield Message("assistant", calls=tuple(map(_written_call, _as_list(calls))))
    elif role == "tool_response" and _text_of(blocks).startswith(_SMOLAGENTS_REPLY):
        yield _reply(fields, _text_of(blocks).removeprefix(_SMOLAGENTS_REPLY))
    elif _is_block(role) and fields.has("role"):  # The role is that of a call or of a reply.
        yield from _in_blocks("assistant", [{**item, "type": role}])
    elif _is_block(role):
        yield from _in_blocks("assistant", [item])
    elif role == "tool" and not any(map(_is_reply_block, blocks)):
        yield _reply(fields, content)
    elif role in ("user", "assistant", "tool"):
        thought = fields.get("reasoning_content")
        yield from _in_blocks(role, blocks, _listed_calls(fields), str(thought or ""))
    elif role != "system":
        yield Message(UNKNOWN, f"a message with the unknown role {role!r:.40}")


def _text_of(blocks: Sequence[Any]) -> str:
    return "".join(str(block.get("text") or "") for _, block in map(_opened, blocks))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _listed_calls(message: Fields) -> tuple[Call, ...]:
    """Return the calls that stand beside a message's content."""
    extra = Fields(message.get("additional_kwargs") or {})
    calls = message.get("tool_calls") or message.get("function_call") or extra.get("tool_calls")
    botched = message.get("invalid_tool_calls") or []
    return tuple(_call(Fields(call)) for call in [*_as_list(decoded(calls) or []), *botched])


def _opened(block: Any) -> tuple[str, Fields]:
    """Return a block's kind and its fields."""
    fields = Fields({"text": str(block)} if not isinstance(block, dict) else block)
    for kind in _KEYED_KINDS:
        if isinstance(fields.get(kind), dict):
            return kind, Fields(fields.get(kind))
    kind = str(fields.get("type", "part_kind") or ("text" if fields.has("text") else ""))
    if kind.startswith("tool-") and fields.has("state"):  # The AI SDK's kind holds the tool's name.
        return "dynamic_tool", Fields({**block, "name": kind.removeprefix("tool-")})
    return kind.lower().replace("-", "_"), fields


def _is_reply_block(block: Any) -> bool:
    kind, _ = _opened(block)
    return bool(_REPLY_KIND.fullmatch(kind)) and kind != "web_search_result"


@dataclass
class _Draft:
    """The blocks of a message that have been read so far."""

    role: str
    thought: str = ""
    texts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    citations: list[tuple[str, str]] = field(default_factory=list)

    def add_text(self, block: Fields) -> None:
        self.texts.append(str(block.get("text", "content", "refusal") or ""))
        for citation in map(Fields, block.get("citations") or ()):
            if citation.has("url") and citation.has("cited_text"):
                self.citations.append((str(citation.get("url")), str(citation.get("cited_text"))))

    def finish(self) -> Iterator[Message]:
        # A text with citations is cut into blocks in the middle of its sentences.
        text = ("" if self.citations else "\n").join(self.texts)
        if self.calls:
            messages = [Message("assistant", _CALL.sub("", text), self.thought, tuple(self.calls))]
        else:
            messages = list(in_text(text, self.role, self.thought))
        for message in messages:
            yield replace(message, citations=tuple(self.citations))


def _in_blocks(
    role: str, blocks: Sequence[Any], listed_calls: tuple[Call, ...] = (), thought: str = ""
) -> Iterator[Message]:
    """Yield the messages in an item's blocks. `listed_calls` are those beside the blocks."""
    draft = _Draft(role, thought)
    listed_ids = {call.id for call in listed_calls}  # LangChain has some calls in both places.
    has_reply = False
    for kind, block in map(_opened, blocks):
        reply = None
        if kind in _TEXTS:
            draft.add_text(block)
        elif kind in _THOUGHTS:
            text = block.get("thinking", "content", "text")
            draft.thought = text if isinstance(text, str) else draft.thought
        elif _REPLY_KIND.fullmatch(kind) or kind == "retry_prompt":
            reply = _reply(block, block.get(*_REPLY_FIELDS), is_block=True)
        elif _CALL_KIND.fullmatch(kind):
            call = _call(block, kind)
            if call.id not in listed_ids:
                draft.calls.append(call)
            # A call that the provider ran holds its own reply, or hides it.
            if block.has(*_REPLY_FIELDS[1:]) or kind.endswith("search_call"):
                reply = _reply(block, block.get(*_REPLY_FIELDS[1:]), is_block=True)
        elif kind not in _SETUP:
            yield Message(UNKNOWN, f"a block of the kind {kind!r:.40}")
        if reply:
            if draft.calls:
                yield from draft.finish()
                draft = _Draft(role)
            yield reply
            has_reply = True
    draft.calls += listed_calls
    is_said = any(draft.texts) and role != "tool"
    if draft.calls or is_said or (draft.texts and not has_reply):
        yield from draft.finish()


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
        if role != "assistant":
            yield Message(role, part, thought)
            continue
        calls = tuple(map(_written_call, _CALL.findall(part)))
        part = _CALL.sub("", part)
        unclosed = _UNCLOSED.search(part)
        if unclosed:
            yield Message(UNKNOWN, f"a <{unclosed[1] or unclosed[2]}> that is never closed")
        yield Message(role, part, thought, calls)


def _written_call(written: Any) -> Call:
    fields = decoded(written)
    if not isinstance(fields, dict):
        return Call(None, "(a call that is no JSON)", "")
    return _call(Fields(fields))


def _call(call: Fields, kind: str = "") -> Call:
    name = _id(call.get("call_id", "tool_call_id", "tool_use_id", "id"))
    if kind.endswith("search_call") and not call.has("name"):
        action = call.get("action")
        request = Fields(action) if isinstance(action, dict) else call
        if action and request.get("type") not in (None, "search"):  # It opened or read a page.
            return Call(name, str(request.get("type")), None)
        queries = request.get("queries") or request.get("query")
        return Call(name, kind, {"query": queries} if queries else None, is_search=True)
    function = Fields(call.get("function")) if isinstance(call.get("function"), dict) else call
    arguments = function.get("arguments", "args", "input", "parameters")
    return Call(name, str(function.get("name", "tool_name") or kind or "(no name)"), arguments)


def _reply(item: Fields, reply: Any, is_block: bool = False) -> Message:
    tagged = _RESPONSE.fullmatch(reply.strip()) if isinstance(reply, str) else None
    call_id = item.get("call_id", "tool_call_id", "tool_use_id")
    if call_id is None and is_block:  # In a message, `id` names the message itself.
        call_id = item.get("id")
    return Message(
        "tool",
        call_id=_id(call_id),
        reply=tagged[1].strip() if tagged else reply,
        failed=is_marked_failed(item) or bool(item.get("error")),
    )


def _id(value: object) -> str | None:
    """Return a call's id. A log without ids may write null in one place and "" in another."""
    return None if value in (None, "") else str(value)
