"""Reads transcripts in ReAct's style: lines that begin with Thought, Action and Observation."""

import re
from collections.abc import Iterator
from itertools import pairwise

from smartsearch.logs._conversations import Call, Message
from smartsearch.logs._values import decoded

_LABEL = re.compile(
    r"^[ \t>*#]*(Question|Thought|Action Input|Action|Observation|Final Answer|Answer)"
    r"(?:[ \xa0]?\d{1,3})?\**:\**[ \t]*",
    re.MULTILINE | re.IGNORECASE,
)
# Such as `Search[a query]`, `search("a query")` and `search: a query`.
_ACTION = re.compile(r"(\w[\w -]{0,60}?)(?:\[(.*)\]|\((.*)\)|: (.*))\.?", re.DOTALL)
_FINISHING = ("finish", "final answer", "final_answer")


def _steps(text: str) -> list[tuple[str, str, int]]:
    """Return each step's label, its text and its offset. A label that is out of place is text."""
    found = list(_LABEL.finditer(text))
    names = [label[1].lower() for label in found]
    labels: list[re.Match[str]] = []
    for label, (name, next_name) in zip(found, pairwise([*names, ""]), strict=True):
        in_results = bool(labels) and labels[-1][1].lower() == "observation"
        # A passage may have lines that begin with "Question:" and "Answer:".
        if name == "question" and next_name not in ("thought", "action", "final answer"):
            continue
        if name != "answer" or not in_results:
            labels.append(label)
    ends = [*(label.start() for label in labels[1:]), len(text)]
    return [
        (label[1].lower(), text[label.end() : end].strip(), label.start())
        for label, end in zip(labels, ends, strict=False)
    ]


def is_react(text: str) -> bool:
    names = {label[1].lower() for label in _LABEL.finditer(text)}
    has_action = "action" in names and bool(names & {"thought", "observation", "action input"})
    return has_action or {"thought", "final answer"} <= names


def awaits_observation(text: str) -> bool:
    """Whether an assistant's message ends with an action that is no answer."""
    return is_react(text) and any(message.calls for message in list(messages_in(text))[-1:])


def split_file(text: str) -> Iterator[tuple[int, str]]:
    """Yield a file's transcripts with their line numbers. Each begins with its question."""
    starts = [offset for name, _, offset in _steps(text) if name == "question"]
    if not starts or is_react(text[: starts[0]]):
        starts.insert(0, 0)
    line = 1 + text.count("\n", 0, starts[0])
    for start, end in pairwise([*starts, len(text)]):
        yield line, text[start:end]
        line += text.count("\n", start, end)


def messages_in(text: str) -> Iterator[Message]:
    """Yield the question, calls, replies and answer of a transcript."""
    steps = _steps(text)
    # A prompt often ends with "Thought:", so the first thought may have no label.
    thought = text[: steps[0][2]].strip() if steps and steps[0][0] == "action" else ""
    has_answered = False
    for (name, body, _), (next_name, next_body, _) in pairwise([*steps, ("", "", 0)]):
        if name == "question":
            has_answered = False
            yield Message("user", body)
        elif name == "thought":
            thought = body
        elif name == "observation" and not has_answered:  # After an answer it is only the grade.
            yield Message("tool", reply=body)
        elif name in ("action", "final answer", "answer"):
            call = Call(None, "finish", body)
            if name == "action":
                call = _call(body, next_body if next_name == "action input" else None)
            has_answered = call.name.lower() in _FINISHING
            if has_answered:
                yield Message("assistant", str(call.arguments), thought)
            else:
                yield Message("assistant", thought=thought, calls=(call,))
            thought = ""


def _call(action: str, action_input: str | None) -> Call:
    if action_input is not None:
        return Call(None, action, _unquoted(action_input))
    fields = decoded(action.strip("`").removeprefix("json"))
    if isinstance(fields, dict):  # LangChain's agents may write an action as JSON.
        return Call(None, str(fields.get("action")), fields.get("action_input"))
    written = _ACTION.fullmatch(action) or _ACTION.fullmatch(action.partition("\n")[0].strip())
    if not written:
        return Call(None, "(an action that cannot be read)", action)
    name, in_brackets, in_parentheses, after_colon = written.groups()
    if in_parentheses is not None:
        return Call(None, name, _unquoted(re.sub(r"^\w+=", "", in_parentheses)))
    return Call(None, name, in_brackets if after_colon is None else after_colon.partition("\n")[0])


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1] if is_quoted else text
