"""OpenAI's chat format: our requests as its bodies, and its completions as our replies."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from smartsearch.base._errors import FilteredError
from smartsearch.base._text import drop_half_characters
from smartsearch.llm._chat import ChatRequest, Reply, split_thought
from smartsearch.llm._tokenizer import TagEscaper
from smartsearch.llm._written_calls import find_calls
from smartsearch.records import ToolCall, ToolSpec

# We do not know the server's tokenizer, but special tokens begin in one of these ways.
_escape = TagEscaper(["<|", "<\N{FULLWIDTH VERTICAL LINE}", "<s>", "</s>", "[INST]", "[/INST]"])
# DeepSeek, OpenRouter and Gemini refuse a conversation that comes back without theirs.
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
    optional = {
        "stop": list(request.stop),
        "tools": list(request.tools),
        "top_p": request.top_p < 1 and request.top_p,
        "logprobs": bool(request.alternatives),
        "top_logprobs": request.alternatives,
    }
    return {
        "messages": messages,
        "max_tokens": request.max_tokens,
        "temperature": request.temperature,
        "seed": request.seed,
        **{name: value for name, value in optional.items() if value},
    }


def read_completion(completion: Mapping[str, Any], request: ChatRequest) -> Reply:
    """Raises `ValueError` or the like where it holds no reply, which is the server's failure."""
    choice = completion["choices"][0]
    message, finish = choice.get("message") or {}, str(choice.get("finish_reason")).lower()
    if finish.startswith(_FILTERED) or message.get("refusal"):
        raise FilteredError(message.get("refusal") or finish)
    content, thinking = message.get("content"), ""
    if isinstance(content, list):
        thinking = _text([part.get("thinking") or "" for part in content if isinstance(part, dict)])
    thought, text = split_thought(_text(content or ""))
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning") or thinking)
    details = (completion.get("usage") or {}).get("completion_tokens_details") or {}
    if thought is None and (reasoning or details.get("reasoning_tokens")):
        thought = reasoning
    calls = tuple(map(_tool_call, message.get("tool_calls") or ()))
    is_blank = content is None and not (calls or thought or finish == "length")
    if is_blank or finish in _BROKEN_OFF or choice.get("error"):
        raise ValueError("the choice is empty")
    if request.tools:
        written, text = find_calls(text)  # Some leave the calls in both places.
        if thought and not (written or text.strip() or finish == "length" or "<answer>" in thought):
            written, _ = find_calls(thought)  # The model never closed its thought.
        calls = calls or tuple(_tool_call({"function": call}) for call in written)
    tokens = (choice.get("logprobs") or {}).get("content") or [{}]
    return Reply(
        text.lstrip().removeprefix(request.opening),
        thought,
        truncated=finish == "length",
        alternatives=tuple((t["token"], t["logprob"]) for t in tokens[0].get("top_logprobs") or ()),
        calls=calls,
        echo=_echo(message) if request.tools else {},
    )


def _text(content: Any) -> str:
    """Content is a text, or a list of parts."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "".join(map(_text, content))
    return _text(content["text"]) if content.get("type", "text") == "text" else ""


def _echo(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in ECHOED if fields.get(name) is not None}


def _tool_call(call: Mapping[str, Any]) -> ToolCall:
    """Arguments that cannot be read are the model's fault, not the server's: they are left out."""
    function = call["function"]
    arguments = read_arguments(function.get("arguments") or function.get("parameters"))
    return ToolCall(str(function["name"]), arguments, str(call.get("id") or ""), _echo(call))


def read_arguments(value: object) -> dict[str, str]:
    given = _json_object(value).items()
    return {name: str(value) for name, value in given if isinstance(value, str | int | float)}


def _json_object(value: object) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        value = json.loads(drop_half_characters(value)) if isinstance(value, str) else value
    return value if isinstance(value, dict) else {}
