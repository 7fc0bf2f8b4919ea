"""Reads the tool calls that a model wrote, also those that its server left in a reply's text."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from smartsearch.base._text import drop_half_characters
from smartsearch.records import ToolCall

# This matches text that occurs in a call, whole or broken, and never in an answer.
CALL_MARK = re.compile(
    r"""</?tool_call>|<function[= ]|<invoke |<parameter[= ]|\[TOOL_CALLS\]|<\|python_tag\|>"""
    r"""|["']name["']\s*:[^{}]{1,99}["'](?:arguments|parameters)["']\s*:"""
)
_TAGGED = re.compile(r"<tool_call>((?:(?!<tool_call>).)*?)(?:</tool_call>|$)", re.DOTALL)
_NAMED = r"""(?:=| name=)["']?([\w.-]+)["']?>"""
# Qwen3-Coder, Llama and MiniMax write the first form, and GLM the second.
_XML_CALLS = (
    re.compile(rf"<(?:function|invoke){_NAMED}(.*?)(?:</(?:function|invoke|tool_call)>|$)", re.S),
    re.compile(r"(?<![\w.-])([\w.-]+)\s*(<arg_key>.*?)(?:</tool_call>|$)", re.DOTALL),
)
_XML_ARGUMENTS = (
    re.compile(rf"<parameter{_NAMED}(.*?)</parameter>", re.DOTALL),
    re.compile(r"<arg_key>([^<]*)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL),
)
_WRAPPING = re.compile(
    r"</?(?:\w+:)?(?:tool|function)_calls?>|\[TOOL_CALLS\]|<\|python_tag\|>|```\w*"
)
_LIST_MARKS = re.compile(r"^[ \[\],;]+$", re.MULTILINE)


def read_call(function: Mapping[str, Any]) -> ToolCall:
    """Read a call from a JSON object with its name, and its "arguments" or "parameters"."""
    arguments = function.get("arguments") or function.get("parameters")
    return ToolCall(str(function["name"]), read_arguments(arguments))


def read_arguments(arguments: object) -> dict[str, str]:
    """Read a call's arguments from an object or from its JSON.

    What cannot be read is left out. That is the model's fault, and so is no error of the server's.
    """
    if isinstance(arguments, str):
        try:
            arguments = json.loads(drop_half_characters(arguments))
        except (ValueError, RecursionError):
            return {}
    if not isinstance(arguments, dict):
        return {}
    return {name: str(v) for name, v in arguments.items() if isinstance(v, str | int | float)}


def find_calls(text: str) -> tuple[tuple[ToolCall, ...], str]:
    """Return the calls that stand in a text, and the text without them."""
    tagged = [value for part in _TAGGED.findall(text) for value, _ in _json_objects(part)]
    if tagged and all("name" in value for value in tagged):
        return tuple(map(read_call, tagged)), _TAGGED.sub("", text)
    found = list(_xml_calls(text))
    if not found and "<answer>" not in text:  # An answer may quote JSON.
        found = list(_json_calls(text))
    if not found:
        return (), text
    for _, spelling in found:
        text = text.replace(spelling, "\n")
    return tuple(call for call, _ in found), _LIST_MARKS.sub("", _WRAPPING.sub("", text))


def _xml_calls(text: str) -> Iterator[tuple[ToolCall, str]]:
    """Yield each call that is written as XML, with its spelling in the text."""
    for call_form in _XML_CALLS:
        for match in call_form.finditer(text):
            name, inside = match.groups()
            pairs = [pair for form in _XML_ARGUMENTS for pair in form.findall(inside)]
            arguments = {key.strip(): value.strip() for key, value in pairs}
            yield ToolCall(name, arguments or read_arguments(inside)), match[0]


def _json_calls(text: str) -> Iterator[tuple[ToolCall, str]]:
    """Yield each call that is written as bare JSON, with its spelling in the text."""
    for value, spelling in _json_objects(text):
        call = value["function"] if isinstance(value.get("function"), dict) else value
        if "name" in call and ("arguments" in call or "parameters" in call):
            yield read_call(call), spelling


def _json_objects(text: str) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each outermost JSON object in a text, with its spelling there."""
    start = text.find("{")
    while start >= 0:
        try:
            _, end = json.JSONDecoder().raw_decode(text, start)
            yield json.loads(drop_half_characters(text[start:end])), text[start:end]
        except (ValueError, RecursionError):
            end = start + 1
        start = text.find("{", end)
