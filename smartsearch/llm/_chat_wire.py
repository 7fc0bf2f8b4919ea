"""OpenAI's chat format: our requests as its bodies, and its completions as our replies."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from smartsearch.base._errors import FilteredError
from smartsearch.llm._chat import ChatRequest, Reply, split_thought
from smartsearch.llm._tokenizer import TagEscaper
from smartsearch.llm._written_calls import find_calls, read_call
from smartsearch.records import ToolCall, ToolSpec

# We do not know the server's tokenizer, but special tokens begin in one of these ways.
_escape = TagEscaper(["<|", "<\N{FULLWIDTH VERTICAL LINE}", "<s>", "</s>", "[INST]", "[/INST]"])
# DeepSeek, OpenRouter and Gemini refuse a conversation that is sent back without these fields.
ECHOED = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")
_FILTERED = ("content_filter", "refusal", "sensitive", "safety")
_BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource")


def write_tool(spec: ToolSpec) -> dict[str, Any]:
    properties = {name: {"type": kind} for name, kind in spec.arguments.items()}
    parameters = {"type": "object", "properties": properties, "required": list(spec.required)}
    function = {"name": spec.name, "description": spec.description, "parameters": parameters}
    return {"type": "function", "function": function}


def write_body(request: ChatRequest) -> dict[str, Any]:
    messages = [{**message, "content": _escape(message["content"])} for message in request.messages]
    if request.opening:  # Few servers let a reply be begun for them.
        messages += [
            {"role": "assistant", "content": request.opening},
            {"role": "user", "content": "Go on from there."},
        ]
    body = {
        "messages": messages,
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "seed": request.seed,
    }
    if request.stop:
        body["stop"] = list(request.stop)
    if request.tools:
        body["tools"] = list(request.tools)
    if 0 < request.top_p < 1:
        body["top_p"] = request.top_p
    if request.alternatives:
        body |= {"logprobs": True, "top_logprobs": request.alternatives}
    return body


def read_completion(completion: Mapping[str, Any], request: ChatRequest) -> Reply:
    """Read a server's completion. Raise `ValueError` or the like if it holds no reply."""
    choice = completion["choices"][0]
    message = choice.get("message") or {}
    finish = str(choice.get("finish_reason")).lower()
    truncated = finish == "length"
    if finish.startswith(_FILTERED) or message.get("refusal"):
        raise FilteredError(message.get("refusal") or finish)
    thought, text = _thought_and_text(message, completion.get("usage") or {})
    calls = tuple(map(_tool_call, message.get("tool_calls") or ()))
    is_blank = message.get("content") is None and not (calls or thought or truncated)
    if is_blank or finish in _BROKEN_OFF or choice.get("error"):
        raise ValueError("the choice is empty")
    if request.tools:
        # The text is searched even if there are calls, because some servers leave them in both.
        written, text = find_calls(text)
        has_only_thought = not (written or text.strip() or truncated)
        if thought and has_only_thought and "<answer>" not in thought:
            written, _ = find_calls(thought)  # The model never closed its thought.
        calls = calls or written
    tokens = (choice.get("logprobs") or {}).get("content") or [{}]
    likeliest = tokens[0].get("top_logprobs") or ()
    return Reply(
        text.lstrip().removeprefix(request.opening),
        thought,
        truncated,
        alternatives=tuple((entry["token"], entry["logprob"]) for entry in likeliest),
        calls=calls,
        echo=_echo(message) if request.tools else {},
    )


def _thought_and_text(
    message: Mapping[str, Any], usage: Mapping[str, Any]
) -> tuple[str | None, str]:
    """Return a message's thought and its text. A thought that the server hides is empty."""
    content = message.get("content") or ""
    thought, text = split_thought(_text(content))
    parts = content if isinstance(content, list) else []
    thinking = _text([part.get("thinking") or "" for part in parts if isinstance(part, dict)])
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning") or thinking)
    details = usage.get("completion_tokens_details") or {}
    if thought is None and (reasoning or details.get("reasoning_tokens")):
        thought = reasoning
    return thought, text


def _text(content: Any) -> str:
    """Return the text of a message's content, which is a string, a part, or a list of parts."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "".join(map(_text, content))
    return _text(content["text"]) if content.get("type", "text") == "text" else ""


def _echo(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in ECHOED if fields.get(name) is not None}


def _tool_call(call: Mapping[str, Any]) -> ToolCall:
    return replace(read_call(call["function"]), id=str(call.get("id") or ""), echo=_echo(call))
