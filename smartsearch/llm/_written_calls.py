"""Finds the tool calls that a server with no parser for its model has left in a reply's text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from smartsearch.base._text import drop_half_characters

# What stands in a call, whole or broken, and in no answer.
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
Written = dict[str, Any]


def find_calls(text: str) -> tuple[list[Written], str]:
    """Return each call as its name and arguments, and the text without them."""
    tagged = [value for part in _TAGGED.findall(text) for value, _ in _json_objects(part)]
    if tagged and all("name" in value for value in tagged):
        return tagged, _TAGGED.sub("", text)
    found = _xml_calls(text)
    if not found and "<answer>" not in text:  # An answer may quote JSON.
        found = _json_calls(text)
    if not found:
        return [], text
    for _, written in found:
        text = text.replace(written, "\n")
    return [call for call, _ in found], _LIST_MARKS.sub("", _WRAPPING.sub("", text))


def _xml_calls(text: str) -> list[tuple[Written, str]]:
    found = []
    for match in (match for form in _XML_CALLS for match in form.finditer(text)):
        name, inside = match.groups()
        pairs = (pair for form in _XML_ARGUMENTS for pair in form.findall(inside))
        arguments = {key.strip(): value.strip() for key, value in pairs}
        found.append(({"name": name, "arguments": arguments or inside}, match[0]))
    return found


def _json_calls(text: str) -> list[tuple[Written, str]]:
    found = []
    for value, written in _json_objects(text):
        call = value["function"] if isinstance(value.get("function"), dict) else value
        if "name" in call and call.keys() & {"arguments", "parameters"}:
            found.append((call, written))
    return found


def _json_objects(text: str) -> Iterator[tuple[Written, str]]:
    """Yield each outermost JSON object in a text, with its spelling there."""
    start = text.find("{")
    while start >= 0:
        try:
            _, end = json.JSONDecoder().raw_decode(text, start)
            yield json.loads(drop_half_characters(text[start:end])), text[start:end]
        except (ValueError, RecursionError):
            end = start + 1
        start = text.find("{", end)
