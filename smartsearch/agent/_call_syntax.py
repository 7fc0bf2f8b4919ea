"""The two ways in which chat templates spell a tool call: as JSON, and as XML.

An export gives these patterns to its server, so training accepts only the calls that it will find.
That is why the more lenient `find_calls` is not used in training.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from smartsearch.llm._chat import END_THINK
from smartsearch.llm._written_calls import read_arguments
from smartsearch.records import ToolCall
from smartsearch.records._trajectory import SEARCH


@dataclass(frozen=True)
class CallSyntax:
    """How a call is spelled. `call` has two groups, "name" and "arguments".

    `query` matches what stands just before a search's query. Text must not hold the `markers`.
    `arguments_schema` is how transformers reads the arguments.
    `vllm_parsers` names vLLM's parser, by what the template writes before a call.
    """

    call: re.Pattern[str]
    query: re.Pattern[str]
    read_arguments: Callable[[str], dict[str, str]]
    markers: tuple[str, ...]
    arguments_schema: Mapping[str, str]
    vllm_parsers: Mapping[str, str]

    def read(self, match: re.Match[str]) -> ToolCall:
        return ToolCall(match["name"], self.read_arguments(match["arguments"]))

    def locate_first_call(self, text: str) -> tuple[int, int | None]:
        """Return where a turn's first call begins, and where its query does if it is a search."""
        call = self.call.search(text, max(0, text.find(END_THINK)))
        assert call is not None
        start, end = call.span("arguments")
        query = self.query.search(text, start, end) if call["name"] == SEARCH else None
        return call.start(), query.end() if query else None

    @property
    def response_schema(self) -> dict[str, object]:
        """The schema by which transformers finds the calls in a reply."""
        fields = {"name": {"type": "string"}, "arguments": self.arguments_schema}
        without_groups = re.sub(r"\(\?P<\w+>", "(?:", self.call.pattern)
        calls = {
            "type": "array",
            "x-regex-iterator": f"({without_groups})",
            "items": {"type": "object", "x-regex": self.call.pattern, "properties": fields},
        }
        return {"type": "object", "properties": {"tool_calls": calls}}


_STRING = r'"(?:[^"\\]|\\.)*"'
JSON = CallSyntax(
    call=re.compile(
        r'\{\s*"name"\s*:\s*"(?P<name>[^"\\]+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*'
        rf'(?P<arguments>\{{(?:{_STRING}|[^{{}}"])*\}})\s*\}}'
    ),
    query=re.compile(r'"query"\s*:\s*"'),
    read_arguments=read_arguments,
    markers=(),
    arguments_schema={"type": "string"},
    vllm_parsers={"<tool_call>": "hermes", "": "llama3_json"},
)

_XML_NAME = r"[^<>\n]+"
_XML_VALUE = r"(?:(?!<parameter=|</parameter>)[\s\S])*"
_XML_ARGUMENT = rf"<parameter=(?P<key>{_XML_NAME})>\n?(?P<value>{_XML_VALUE}?)\n?</parameter>"


def _read_xml_arguments(text: str) -> dict[str, str]:
    return dict(re.findall(_XML_ARGUMENT, text))


# Qwen3.5 and Qwen3-Coder write a call so, with a line break on each side of a value.
XML = CallSyntax(
    call=re.compile(
        rf"<function=(?P<name>{_XML_NAME})>"
        rf"(?P<arguments>(?:\s*<parameter={_XML_NAME}>{_XML_VALUE}</parameter>)*)\s*</function>"
    ),
    query=re.compile(r"<parameter=query>\n?"),
    read_arguments=_read_xml_arguments,
    markers=("<function=", "</function>", "<parameter=", "</parameter>"),
    arguments_schema={"type": "object", "x-regex-key-value": _XML_ARGUMENT},
    vllm_parsers={"<tool_call>": "qwen3_coder"},
)
