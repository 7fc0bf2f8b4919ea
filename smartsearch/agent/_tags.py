"""The tagged text that a trainable policy reads and writes."""

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from pylatexenc import latex2text

from smartsearch.base._text import one_line
from smartsearch.llm._chat_wire import read_arguments
from smartsearch.llm._tokenizer import TagEscaper
from smartsearch.records import Observation, ToolCall, ToolSpec, Turn
from smartsearch.records._trajectory import SEARCH, SEARCH_SPEC
from smartsearch.runs._stored import read_versioned, write_json

FORMAT = 1
FILE = "protocol.json"
THINK, END_SEARCH = "<think>", "</search>"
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
# For an endpoint, whose thoughts a student learns from.
TOOL_INSTRUCTIONS = (
    "Answer the question with the help of the search tool. Before each search, say in a sentence "
    "what you still need to know. Look up one fact at a time. When the results give the answer, "
    "reply with <answer>your answer</answer>, and keep that answer as short as it can be."
)

_NAMES = ("think", "search", "result", "information", "answer")
_TAG = f"</?(?:{'|'.join(_NAMES)})>"
_PLAIN = f"(?:(?!{_TAG}).)*"
_THOUGHT = re.compile(rf"\s*<think>{_PLAIN}</think>\s*", re.DOTALL)
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_STYLE = re.compile(
    r"\\(?:(?:text|math)(?:rm|bf|it|sf|tt|sc|up|sl|normal)|text|[mh]box|emph|bm|boldsymbol"
    r"|underline|operatorname)\s*\{|\{\\(?:rm|bf|it|em|tt)\b\s*"
)
_BRACE = re.compile(r"\\.|[{}]")
# In order. A LaTeX parser would take the plain "50%" for a comment, and "AT&T" for two cells.
_SPELLINGS = (
    (r"^\$([^$]+)\$$|\\[()\[\]!]|\\(?:left|right|displaystyle)\b", r"\1"),
    (r"\\[dt]?frac\{([\w.]+)\}\{([\w.]+)\}", r"\1/\2"),
    (r"\^(?:\\circ|\{\\circ\})", "\N{DEGREE SIGN}"),
    (r"\^\{(st|nd|rd|th)\}", r"\1"),
    (r"\{([,.:-])\}", r"\1"),
    (r"(?<=\d)\\,(?=\d{3})", ""),
    (r"\\[ ,;:]|\\q?quad\b|(?<=[^\s\d\\])~|(?<=\d)~(?!\d)", " "),
)
_ACCENT = re.compile(r"""\\(?:[`'^"~=.][a-zA-Z]|[`'^"~=.cvuHrk]\{[a-zA-Z]\})""")
_SYMBOL = re.compile(r"\\([a-zA-Z]+|[%&#$_{}])(?:\{\})?")
_LATEX = latex2text.LatexNodes2Text()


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


def _others(tools: Tools) -> dict[str, ToolSpec]:
    return {spec.name: spec for spec in tools if spec.name != SEARCH}


def markers(tools: Tools = ()) -> tuple[str, ...]:
    return tuple(f"<{slash}{name}>" for name in (*_NAMES, *_others(tools)) for slash in ("", "/"))


def escape_tags(text: str, tools: Tools = ()) -> str:
    return _escaper(markers(tools))(text)


_escaper = cache(TagEscaper)


def stops(tools: Tools) -> tuple[str, ...]:
    return tuple(f"</{name}>" for name in (SEARCH, *_others(tools)))


def describe_tools(tools: Tools) -> str:
    """To follow the instructions. A tool has a tag of its own name, as `search` has."""
    lines = ""
    for name, spec in _others(tools).items():
        content = sole_argument(spec) or json.dumps(spec.arguments)
        lines += f"\nYou may also write <{name}>{content}</{name}>. {spec.description}"
    return lines


def sole_argument(spec: ToolSpec) -> str | None:
    """It stands bare between the tags. Any others stand there as a JSON object."""
    return next(iter(spec.arguments)) if len(spec.arguments) == len(spec.required) == 1 else None


def _find_action(text: str, tools: Tools = ()) -> re.Match[str] | None:
    names = "|".join((SEARCH, "answer", *_others(tools)))
    return re.search(rf"<({names})>((?:(?!<\1>).)*?)</\1>", text, re.DOTALL)


def write_turn(turn: Turn, protocol: ProtocolName = "smartsearch", tools: Tools = ()) -> str:
    thought = f"{THINK}{escape_tags(turn.thought, tools)}</think>"
    for call in turn.calls[:1]:
        sole = sole_argument(_others(tools).get(call.name, SEARCH_SPEC))
        content = call.arguments.get(sole or "") or json.dumps(call.arguments, ensure_ascii=False)
        return f"{thought}<{call.name}>{escape_tags(content, tools)}</{call.name}>"
    if turn.answer is not None:
        answer = escape_tags(turn.answer)
        written = f"\\boxed{{{answer}}}" if protocol == "smartsearch" else answer
        return f"{thought}<answer>{written}</answer>"
    return thought


def write_results(
    observation: Observation, protocol: ProtocolName = "smartsearch", tools: Tools = ()
) -> str:
    message = [escape_tags(observation.message, tools)] if observation.message else []
    contents = [escape_tags(text, tools) for text in observation.texts]
    if protocol == "search_r1":
        parted = (text.partition("\n") for text in contents)
        documents = (
            f"Doc {number}(Title: {title}) {text}" if text else f"Doc {number}(Title: ) {title}"
            for number, (title, _, text) in enumerate(parted, start=1)
        )
        return "\n\n<information>{}</information>\n\n".format("\n".join([*documents, *message]))
    passages = "\n\n".join([*contents, *message])
    return f"<result>result: \n{passages}\n</result>\n"


def read_turn(text: str, protocol: ProtocolName = "smartsearch", tools: Tools = ()) -> Turn:
    """Reads the first complete action. A readable action in untidy text is not `well_formed`."""
    action = _find_action(text, tools)
    if action is None:
        return Turn(_untagged(text), well_formed=False)
    before, content, after = text[: action.start()], action[2].strip(), text[action.end() :]
    thought = _untagged(before)
    tidy = bool(_THOUGHT.fullmatch(before)) and not re.search(_TAG, content)
    if action[1] != "answer":
        spec = _others(tools).get(action[1], SEARCH_SPEC)
        sole = sole_argument(spec)
        call = ToolCall(spec.name, {sole: content} if sole else read_arguments(content))
        # The token that completes the closing tag may run past it, so `after` is not held to it.
        calls = (call,) if spec.accepts(call) else ()
        return Turn(thought, calls, well_formed=tidy and bool(calls))
    answer, boxed = unbox(content), bool(_groups(_BOX, content))
    tidy = tidy and boxed == (protocol == "smartsearch") and bool(answer) and not after.strip()
    return Turn(thought, answer=answer, well_formed=tidy)


def unbox(text: str) -> str:
    """What the last whole box holds, as plain text. Without a box, the stripped text."""
    if not (boxes := _groups(_BOX, text)):
        return text.strip()
    opening, end = boxes[-1]
    text = text[opening.end() : end]
    styling = {n for style, end in _groups(_STYLE, text) for n in (*range(*style.span()), end)}
    text = "".join(c for n, c in enumerate(text) if n not in styling).strip()
    for pattern, plain in _SPELLINGS:
        text = re.sub(pattern, plain, text)
    text = _ACCENT.sub(lambda accent: _LATEX.latex_to_text(accent[0]), text)
    return one_line(_SYMBOL.sub(_character, text))


def _groups(opening: re.Pattern[str], text: str) -> list[tuple[re.Match[str], int]]:
    """Each opening whose brace is closed, and where."""
    unclosed, ends = list[int](), dict[int, int]()
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            unclosed.append(brace.start())
        elif brace[0] == "}" and unclosed:
            ends[unclosed.pop()] = brace.start()
    braces = ((found, text.index("{", found.start())) for found in opening.finditer(text))
    return [(found, ends[brace]) for found, brace in braces if brace in ends]


def _character(symbol: re.Match[str]) -> str:
    """A backslash that names no character, as in a Windows path, stays."""
    if not symbol[1].isalpha():
        return symbol[1]
    plain = getattr(_LATEX.latex_context.get_macro_spec(symbol[1]), "simplify_repl", None)
    return plain if isinstance(plain, str) and len(plain) == 1 else symbol[0]


def query_start(text: str) -> int:
    """Where, in a turn's text, the query that `read_turn` finds begins."""
    action = _find_action(text)
    if action is None:
        raise ValueError("the turn holds no query")
    return action.end(2) - len(action[2].lstrip())


def _untagged(text: str) -> str:
    return re.sub("</?think>", "", text).strip()
