"""Reads the turns of a conversation with tool calls."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from smartsearch.agent import _tags as tags
from smartsearch.base._text import drop_half_characters, normalize_words
from smartsearch.llm._chat import split_thought
from smartsearch.logs._conversations import Call, Message
from smartsearch.logs._passages import observations
from smartsearch.logs._transcripts import has_tags
from smartsearch.records import Observation, ToolCall, Turn

TOOL_NAMES = ("search", "web_search", "retrieve")
QUERY_ARGUMENTS = ("query_list", "queries", "query", "q")
_SEARCHING = re.compile("search|retriev|look.?up", re.IGNORECASE)


@dataclass(frozen=True)
class ToolNames:
    """What a log calls its search tools, and the argument that holds a query or a list of them."""

    tools: Sequence[str]
    arguments: Sequence[str]
    others: Counter[str] = field(default_factory=Counter)

    def is_search(self, tool: str) -> bool:
        """The calls of `others` are counted, so that a search under another name is noticed."""
        if normalize_words(tool) in map(normalize_words, self.tools):
            return True
        self.others[tool] += 1
        return False


def guess_search_tools(calls: Sequence[Call], arguments: Sequence[str]) -> list[str]:
    """The tools whose names speak of searching, or else those that were given a query."""
    named = [call.name for call in calls if _SEARCHING.search(call.name)]
    return named or [call.name for call in calls if set(text_arguments(call)) & set(arguments)]


def text_arguments(call: Call) -> list[str]:
    """The names of the call's arguments that could hold a query."""
    fields = _decoded(call.arguments) or {}
    return [name for name, value in fields.items() if isinstance(value, str | list)]


def by_question(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """A user who speaks after an answer asks anew."""
    start = 0
    for number, message in enumerate(messages[1:], start=1):
        last = messages[number - 1]
        is_answer = last.role == "assistant" and not last.calls
        if message.role == "user" and is_answer and not _awaits(last.text, message.text):
            yield messages[start:number]
            start = number
    yield messages[start:]


def _awaits(said: str, heard: str) -> bool:
    """In tags, results and a trainer's notices come as the user's messages."""
    return "</answer>" not in said and (has_tags(said) or has_tags(heard))


def read_messages(messages: Sequence[Message], names: ToolNames) -> list[tuple[int, Turn]]:
    """The assistant's turns, each after its place in the row."""
    replies: dict[object, deque[Message]] = defaultdict(deque)
    for message in messages:
        if message.role == "tool":
            replies[message.answers].append(message)
    turns = []
    for message in (message for message in messages if message.role == "assistant"):
        thought, text = split_thought(message.text)
        thought = thought or message.thought
        if calls := message.calls:
            # Some logs give no ids. Their replies come in the order of the calls.
            waiting = (replies[call.id] or replies[None] for call in calls)
            answers = [queue.popleft() if queue else None for queue in waiting]
            turns.append((message.place, _searches(text.strip() or thought, calls, answers, names)))
        elif message is messages[-1]:
            tagged = tags.read_turn(text)
            said = tagged.thought if tagged.answer else ""
            answer = tagged.answer or text.strip() or None
            turns.append((message.place, Turn(said or thought, answer=answer)))
    return turns


def _searches(
    thought: str, calls: Sequence[Call], replies: Sequence[Message | None], names: ToolNames
) -> Turn:
    """A turn that also used another tool cannot be imitated, so it is not well formed."""
    searched: list[ToolCall] = []
    never_run: list[ToolCall] = []
    observed: list[Observation] = []
    only_searches = True
    for call, reply in zip(calls, replies, strict=True):
        if not names.is_search(call.name):
            only_searches = False
            continue
        queries = _queries(call.arguments, names)
        if reply is None:
            never_run += map(ToolCall.search, queries)
            continue
        found = observations(reply.reply, len(queries), reply.failed)
        if found is None:  # Results that are not kept apart can only be judged together.
            queries, found = [" | ".join(queries)], observations(reply.reply, 1) or []
        searched += map(ToolCall.search, queries)
        observed += found
    return Turn(thought, (*searched, *never_run), None, tuple(observed), well_formed=only_searches)


def _decoded(arguments: Any) -> dict[str, Any] | None:
    """A call's arguments by name, or None if the agent botched them."""
    try:
        return dict(
            json.loads(drop_half_characters(arguments)) if isinstance(arguments, str) else arguments
        )
    except (ValueError, TypeError):
        return None


def _queries(arguments: Any, names: ToolNames) -> list[str]:
    """A search's queries. Arguments that the agent botched stand as its query."""
    fields = _decoded(arguments)
    if fields is None:
        return [str(arguments)]
    for name in names.arguments:
        if value := fields.get(name):
            return [str(query) for query in (value if isinstance(value, list) else [value])]
    raise ValueError(
        f"a search has no query among its arguments {list(fields)}: set query_arguments="
    )
