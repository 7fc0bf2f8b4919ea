"""Reads the turns of a conversation with tool calls."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from smartsearch.agent import _tags as tags
from smartsearch.base._text import normalize_words
from smartsearch.llm._chat import split_thought
from smartsearch.logs._conversations import Call, Message, json_object
from smartsearch.logs._passages import observation, observations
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
        """Whether a tool searches. Other tools are counted, so that a missed name is noticed."""
        if normalize_words(tool) in map(normalize_words, self.tools):
            return True
        self.others[tool] += 1
        return False


def guess_search_tools(calls: Sequence[Call], arguments: Sequence[str]) -> list[str]:
    """Return the tools whose names suggest a search, or else those that were given a query."""
    named = [call.name for call in calls if _SEARCHING.search(call.name)]
    return named or [call.name for call in calls if set(text_arguments(call)) & set(arguments)]


def text_arguments(call: Call) -> list[str]:
    """Return the names of the call's arguments that could hold a query."""
    fields = json_object(call.arguments) or {}
    return [name for name, value in fields.items() if isinstance(value, str | list)]


def by_question(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Split a conversation wherever the user speaks after an answer."""
    start = 0
    for number, (previous, message) in enumerate(pairwise(messages), start=1):
        follows_answer = previous.role == "assistant" and not previous.calls
        if message.role == "user" and follows_answer and not _is_mid_search(previous, message):
            yield messages[start:number]
            start = number
    yield messages[start:]


def _is_mid_search(assistant: Message, user: Message) -> bool:
    """Whether the user's message only brings a tagged search's results, or a trainer's notice."""
    return "</answer>" not in assistant.text and (has_tags(assistant.text) or has_tags(user.text))


def read_messages(messages: Sequence[Message], names: ToolNames) -> list[tuple[int, Turn]]:
    """Return the assistant's turns, each with its message's position in the row."""
    replies: dict[object, deque[Message]] = defaultdict(deque)
    for message in messages:
        if message.role == "tool":
            replies[message.call_id].append(message)

    def take_reply(call: Call) -> Message | None:
        # Some logs give no ids. Their replies come in the order of the calls.
        waiting = replies[call.id] or replies[None]
        return waiting.popleft() if waiting else None

    turns = []
    for message in messages:
        if message.role != "assistant":
            continue
        thought, text = split_thought(message.text)
        thought = thought or message.thought
        if message.calls:
            exchanges = [(call, take_reply(call)) for call in message.calls]
            turns.append(
                (message.position, _search_turn(text.strip() or thought, exchanges, names))
            )
        elif message is messages[-1]:
            turns.append((message.position, _answer_turn(thought, text)))
    return turns


def _answer_turn(thought: str, text: str) -> Turn:
    tagged = tags.read_turn(text)
    if tagged.answer:
        return Turn(tagged.thought or thought, answer=tagged.answer)
    return Turn(thought, answer=text.strip() or None)


def _search_turn(
    thought: str, exchanges: Sequence[tuple[Call, Message | None]], names: ToolNames
) -> Turn:
    """Make a turn of the searches among these calls, each of which comes with any reply.

    A turn that also used another tool cannot be imitated, so it is not well formed.
    """
    searched: list[ToolCall] = []
    never_run: list[ToolCall] = []
    observed: list[Observation] = []
    only_searches = True
    for call, reply in exchanges:
        if not names.is_search(call.name):
            only_searches = False
            continue
        queries = _queries(call.arguments, names)
        if reply is None:
            never_run += map(ToolCall.search, queries)
            continue
        found = observations(reply.reply, len(queries), reply.failed)
        if found is None:  # Results that are not kept apart can only be judged together.
            queries = [" | ".join(queries)]
            found = [observation(reply.reply)]
        searched += map(ToolCall.search, queries)
        observed += found
    return Turn(thought, (*searched, *never_run), None, tuple(observed), well_formed=only_searches)


def _queries(arguments: Any, names: ToolNames) -> list[str]:
    """Return a search's queries. Arguments that the agent botched count as its query."""
    fields = json_object(arguments)
    if fields is None:
        return [str(arguments)]
    for name in names.arguments:
        value = fields.get(name)
        if value:
            return list(map(str, value)) if isinstance(value, list) else [str(value)]
    raise ValueError(
        f"a search has no query among its arguments {list(fields)}: set query_arguments="
    )
