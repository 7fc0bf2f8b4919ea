"""Reads OpenAI chat messages with tool calls."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from smartsearch._base.columns import Row
from smartsearch._base.text import drop_half_characters, normalize_words
from smartsearch.agent import _tags as tags
from smartsearch.llm._chat import split_thought
from smartsearch.logs._passages import passages_by_query
from smartsearch.records import Observation, ToolCall, Turn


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


def text_of(message: Row) -> str:
    content = message.get("content") or ""
    if isinstance(content, list) and all("type" in part for part in content):
        return "\n".join(part.get("text", "") for part in content)
    return content if isinstance(content, str) else json.dumps(content)


def read_messages(messages: Sequence[Row], names: ToolNames) -> dict[int, Turn]:
    """The assistant's turns, by their place among the messages."""
    replies: dict[object, deque[str]] = defaultdict(deque)
    for message in messages:
        if message["role"] == "tool":
            replies[message.get("tool_call_id")].append(text_of(message))
    turns = {}
    for place, message in enumerate(messages):
        if message["role"] != "assistant":
            continue
        thought, text = split_thought(text_of(message))
        thought = thought or message.get("reasoning_content") or ""
        if calls := message.get("tool_calls"):
            # Some logs give no ids. Their replies come in the order of the calls.
            waiting = (replies[call.get("id")] or replies[None] for call in calls)
            answers = [queue.popleft() if queue else None for queue in waiting]
            turns[place] = _searches(text.strip() or thought, calls, answers, names)
        elif place == len(messages) - 1:
            tagged = tags.read_turn(text)
            said = tagged.thought if tagged.answer else ""
            turns[place] = Turn(said or thought, answer=tagged.answer or text.strip() or None)
    return turns


def _searches(
    thought: str, calls: Sequence[Row], replies: Sequence[str | None], names: ToolNames
) -> Turn:
    """A turn that also used another tool cannot be imitated, so it is not well formed."""
    searched: list[ToolCall] = []
    never_run: list[ToolCall] = []
    observations: list[Observation] = []
    only_searches = True
    for call, reply in zip(calls, replies, strict=True):
        function = call.get("function", call)
        if not names.is_search(str(function["name"])):
            only_searches = False
            continue
        queries = _queries(function["arguments"], names)
        if reply is None:
            never_run += map(ToolCall.search, queries)
            continue
        found = passages_by_query(reply, len(queries))
        if found is None:  # Results that are not kept apart can only be judged together.
            queries, found = [" | ".join(queries)], passages_by_query(reply, 1) or []
        searched += map(ToolCall.search, queries)
        observations += map(Observation, found)
    return Turn(
        thought, (*searched, *never_run), None, tuple(observations), well_formed=only_searches
    )


def _queries(arguments: str | Row, names: ToolNames) -> list[str]:
    """An agent may botch its arguments. They then stand as its query."""
    try:
        fields = dict(
            json.loads(drop_half_characters(arguments)) if isinstance(arguments, str) else arguments
        )
    except (ValueError, TypeError):
        return [str(arguments)]
    for name in names.arguments:
        if value := fields.get(name):
            return [str(query) for query in (value if isinstance(value, list) else [value])]
    raise ValueError(
        f"a search has no query among its arguments {list(fields)}: set query_arguments="
    )
