"""Turns as OpenAI's chat messages, with native tool calls."""

import json
from typing import Any

from smartsearch.agent import _tags as tags
from smartsearch.records import Note, Trajectory, Turn

Message = dict[str, Any]


def assistant_message(turn: Turn, position: int = 0, as_objects: bool = False) -> Message:
    """Return a turn's message. Templates want arguments `as_objects`, and servers as JSON text."""
    if not turn.calls:
        answer = "" if turn.answer is None else f"<answer>{turn.answer}</answer>"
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


def tool_messages(turn: Turn, position: int = 0) -> list[Message]:
    """Return a message for each reply to the turn's calls."""
    messages = []
    for call_id, observation in zip(_call_ids(turn, position), turn.observations, strict=False):
        parts = filter(None, [*observation.texts, observation.message])
        content = tags.escape_tags("\n\n".join(parts)) or "Nothing was found."
        messages.append({"role": "tool", "tool_call_id": call_id, "content": content})
    return messages


def _call_ids(turn: Turn, position: int) -> list[str]:
    """Return the server's ids for a turn's calls, or new ones if any is missing or repeated."""
    ids = [call.id for call in turn.calls]
    if all(ids) and len(set(ids)) == len(ids):
        return ids
    return [f"call{position:03}{n:02}" for n in range(len(ids))]


def opening(instructions: str, question: str) -> list[Message]:
    """Return a conversation's first messages. Instructions may have a place for the question."""
    if tags.QUESTION in instructions:
        return [{"role": "user", "content": instructions.replace(tags.QUESTION, question)}]
    return [{"role": "system", "content": instructions}, {"role": "user", "content": question}]


def by_context(trajectory: Trajectory, as_objects: bool = False) -> list[dict[int, list[Message]]]:
    """Return, for each context, the messages of each of its steps, by the step's position."""
    contexts: list[dict[int, list[Message]]] = [{}]
    for position, step in enumerate(trajectory.steps):
        if isinstance(step, Turn):
            message = assistant_message(step, position, as_objects)
            contexts[-1][position] = [message, *tool_messages(step, position)]
        elif isinstance(step, Note):
            contexts[-1][position] = [{"role": "user", "content": step.text}]
        else:
            contexts.append({})
    return contexts
