"""The tagged text that a trainable policy reads and writes."""

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

from smartsearch.agent._boxes import has_box, unbox
from smartsearch.llm._chat import END_THINK, THINK
from smartsearch.llm._tokenizer import TagEscaper
from smartsearch.llm._written_calls import read_arguments
from smartsearch.records import Observation, ToolCall, ToolSpec, Turn
from smartsearch.records._trajectory import SEARCH, SEARCH_SPEC
from smartsearch.runs._stored import read_versioned, write_json

FORMAT = 1  # The version of protocol.json.
FILE = "protocol.json"
END_SEARCH = "</search>"
QUESTION = "{question}"
Tools = Sequence[ToolSpec]
ProtocolName = Literal["smartsearch", "search_r1", "native"]
INSTRUCTIONS: dict[ProtocolName, str] = {
    "smartsearch": (
        "Answer the question by searching. Begin each reply with a thought inside <think></think>. "
        "Then either put one query inside <search></search> and wait for its <result>, or finish "
        "with <answer>\\boxed{your answer}</answer>. Look up one fact at a time, and keep the "
        "answer short."
    ),
    "search_r1": (
        "Answer the question by searching. Think inside <think></think>, then either put one query "
        "inside <search></search> and read what comes back in <information></information>, or "
        f"finish with a short answer inside <answer></answer>. Question: {QUESTION}\n"
    ),
    "native": (
        "Answer the question with the search tool. Look up one fact at a time. When the results "
        "give the answer, reply with <answer>your answer</answer>, and keep it short."
    ),
}
# This prompt asks an endpoint's model for its thoughts, because a student learns from them.
TOOL_INSTRUCTIONS = (
    "Answer the question with the help of the search tool. Before each search, say in a sentence "
    "what you still need to know. Look up one fact at a time. When the results give the answer, "
    "reply with <answer>your answer</answer>, and keep that answer as short as it can be."
)

_NAMES = ("think", "search", "result", "information", "answer")
_TAG = f"</?(?:{'|'.join(_NAMES)})>"
# Exactly one <think> block, with none of our tags inside it.
_TIDY_THOUGHT = re.compile(rf"\s*<think>(?:(?!{_TAG}).)*</think>\s*", re.DOTALL)
_escaper = cache(TagEscaper)


class ProtocolSpec(msgspec.Struct, frozen=True):
    """What a model was trained to expect. It is saved beside the model, and loaded with it."""

    instructions: str
    name: ProtocolName = "smartsearch"
    format: int = FORMAT

    def save(self, model_folder: Path) -> None:
        write_json(model_folder / FILE, self)

    @classmethod
    def saved_with(cls, model_folder: Path) -> "ProtocolSpec | None":
        path = model_folder / FILE
        return read_versioned(path, cls, FORMAT) if path.is_file() else None


def _other_tools(tools: Tools) -> dict[str, ToolSpec]:
    """Return the tools other than the search, by name."""
    return {spec.name: spec for spec in tools if spec.name != SEARCH}


def tag_pairs(names: Sequence[str]) -> tuple[str, ...]:
    """Return the opening and the closing tag of each name."""
    return tuple(f"<{slash}{name}>" for name in names for slash in ("", "/"))


def markers(tools: Tools = ()) -> tuple[str, ...]:
    """Return every tag that means something to an agent with these tools."""
    return tag_pairs([*_NAMES, *_other_tools(tools)])


def escape_tags(text: str, tools: Tools = ()) -> str:
    return _escaper(markers(tools))(text)


def stops(tools: Tools) -> tuple[str, ...]:
    """Return the closing tags at which sampling stops, so that a tool can reply."""
    return tuple(f"</{name}>" for name in (SEARCH, *_other_tools(tools)))


def describe_tools(tools: Tools) -> str:
    """Return the lines that follow the instructions, one for each tool other than the search."""
    lines = ""
    for name, spec in _other_tools(tools).items():
        content = sole_argument(spec) or json.dumps(spec.arguments)
        lines += f"\nYou may also write <{name}>{content}</{name}>. {spec.description}"
    return lines


def sole_argument(spec: ToolSpec) -> str | None:
    """Return the name of the tool's argument, if it has exactly one and requires it.

    Such an argument stands bare between the tags. Other arguments stand there as a JSON object.
    """
    return next(iter(spec.arguments)) if len(spec.arguments) == len(spec.required) == 1 else None


def _find_action(text: str, tools: Tools = ()) -> re.Match[str] | None:
    """Match the first `<name>content</name>`. If the tag opens twice, the later opening counts."""
    names = "|".join((SEARCH, "answer", *_other_tools(tools)))
    return re.search(rf"<({names})>((?:(?!<\1>).)*?)</\1>", text, re.DOTALL)


def write_turn(turn: Turn, protocol: ProtocolName = "smartsearch", tools: Tools = ()) -> str:
    """Return a turn as tagged text: its thought, and then its first call or its answer."""
    thought = f"{THINK}{escape_tags(turn.thought, tools)}{END_THINK}"
    if turn.calls:
        call = turn.calls[0]
        sole = sole_argument(_other_tools(tools).get(call.name, SEARCH_SPEC))
        bare_argument = call.arguments.get(sole or "")
        content = bare_argument or json.dumps(call.arguments, ensure_ascii=False)
        return f"{thought}<{call.name}>{escape_tags(content, tools)}</{call.name}>"
    if turn.answer is not None:
        answer = escape_tags(turn.answer, tools)
        written = f"\\boxed{{{answer}}}" if protocol == "smartsearch" else answer
        return f"{thought}<answer>{written}</answer>"
    return thought


def write_results(
    observation: Observation, protocol: ProtocolName = "smartsearch", tools: Tools = ()
) -> str:
    """Return a tool's reply as tagged text."""
    message = [escape_tags(observation.message, tools)] if observation.message else []
    contents = [escape_tags(text, tools) for text in observation.texts]
    if protocol == "search_r1":
        documents = [_search_r1_document(n, text) for n, text in enumerate(contents, start=1)]
        information = "\n".join([*documents, *message])
        return f"\n\n<information>{information}</information>\n\n"
    passages = "\n\n".join([*contents, *message])
    return f"<result>result: \n{passages}\n</result>\n"


def _search_r1_document(number: int, contents: str) -> str:
    title, _, text = contents.partition("\n")
    return f"Doc {number}(Title: {title}) {text}" if text else f"Doc {number}(Title: ) {title}"


def read_turn(text: str, protocol: ProtocolName = "smartsearch", tools: Tools = ()) -> Turn:
    """Read the first complete call or answer, even from text that breaks the format.

    The turn is `well_formed` only if the text is tidy: one thought, and then the action.
    """
    action = _find_action(text, tools)
    if action is None:
        return Turn(_without_think_tags(text), well_formed=False)
    name, content = action[1], action[2].strip()
    before, after = text[: action.start()], text[action.end() :]
    thought = _without_think_tags(before)
    is_tidy = bool(_TIDY_THOUGHT.fullmatch(before)) and not re.search(_TAG, content)
    if name == "answer":
        answer = unbox(content)
        is_boxed_as_asked = has_box(content) == (protocol == "smartsearch")
        is_tidy = is_tidy and is_boxed_as_asked and not after.strip()
        return Turn(thought, answer=answer, well_formed=is_tidy and bool(answer))
    spec = _other_tools(tools).get(name, SEARCH_SPEC)
    sole = sole_argument(spec)
    call = ToolCall(spec.name, {sole: content} if sole else read_arguments(content))
    if not spec.accepts(call):
        return Turn(_without_think_tags(text), well_formed=False)
    # Text may follow a call, because the token that completes its closing tag may run past it.
    return Turn(thought, (call,), well_formed=is_tidy)


def query_start(text: str) -> int:
    """Return the position in a turn's text of the query that `read_turn` finds."""
    action = _find_action(text)
    if action is None:
        raise ValueError("the turn holds no query")
    leading_spaces = len(action[2]) - len(action[2].lstrip())
    return action.start(2) + leading_spaces


def _without_think_tags(text: str) -> str:
    return re.sub("</?think>", "", text).strip()
