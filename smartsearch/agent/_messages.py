"""Turns as OpenAI's chat messages, with native tool calls."""

import json
from typing import Any

from smartsearch.agent import _tags as tags
from smartsearch.records import Note, Trajectory, Turn

Message = dict[str, Any]


def said(turn: Turn, position: int, as_objects: bool = False) -> Message:
    """Chat templates want a call's arguments `as_objects`, and servers want them as JSON."""
    if not turn.calls:
        answer = f"<answer>{turn.answer}</answer>" * (turn.answer is not None)
        return {"role": "assistant", "content": f"{turn.thought}\n{answer}".strip()}
    calls = [
        {
            "id": call_id,
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": call.arguments if as_objects else json.dumps(call.arguments),
            },
        }
        for call_id, call in zip(_call_ids(turn, position), turn.calls, strict=True)
    ]
    return {"role": "assistant", "content": turn.thought, "tool_calls": calls}


def replies(turn: Turn, position: int) -> list[Message]:
    messages = []
    for call_id, observation in zip(_call_ids(turn, position), turn.observations, strict=False):
        parts = filter(None, [*observation.texts, observation.message])
        content = tags.escape_tags("\n\n".join(parts)) or "Nothing was found."
        messages.append({"role": "tool", "tool_call_id": call_id, "content": content})
    return messages


def _call_ids(turn: Turn, position: int) -> list[str]:
    ids = [call.id for call in turn.calls]
    if all(ids) and len(set(ids)) == len(ids):
        return ids
    return [f"call{position:03}{n:02}" for n in range(len(ids))]


def opening(instructions: str, question: str) -> list[Message]:
    if tags.QUESTION in instructions:
        return [{"role": "user", "content": instructions.replace(tags.QUESTION, question)}]
    return [{"role": "system", "content": instructions}, {"role": "user", "content": question}]


def by_context(trajectory: Trajectory, as_objects: bool = False) -> list[dict[int, list[Message]]]:
    """For each context, the messages of each of its steps, by the step's position."""
    contexts: list[dict[int, list[Message]]] = [{}]
    for position, step in enumerate(trajectory.steps):
        if isinstance(step, Turn):
            contexts[-1][position] = [said(step, position, as_objects), *replies(step, position)]
        elif isinstance(step, Note):
            contexts[-1][position] = [{"role": "user", "content": step.text}]
        else:
            contexts.append({})
    return contexts
