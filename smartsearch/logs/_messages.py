"""Reads the turns of a conversation with tool calls."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

from smartsearch.agent import _tags as tags
from smartsearch.base._text import normalize_words
from smartsearch.llm._chat import split_thought
from smartsearch.logs._account import Gap
from smartsearch.logs._conversations import Call, Message
from smartsearch.logs._react import awaits_observation
from smartsearch.logs._replies import is_masked, read_reply, split_by_query
from smartsearch.logs._transcripts import has_tags
from smartsearch.logs._values import decoded
from smartsearch.records import Observation, ToolCall, Turn

TOOL_NAMES = ("search", "web_search", "retrieve")
QUERY_ARGUMENTS = ("query_list", "queries", "query", "q")
_SEARCHING = re.compile("search|retriev|look.?up", re.IGNORECASE)
# Tracers record a call's arguments under one of these, beside fields of their own.
_AROUND_ARGUMENTS = ("inputs", "input", "tool_input", "arguments", "kwargs", "args", "input_str")


@dataclass(frozen=True)
class ToolNames:
    """What a log calls its search tools, and the argument that holds a query or a list of them."""

    tools: Sequence[str]
    arguments: Sequence[str]

    def is_search(self, tool: str) -> bool:
        tools = [self.tools] if isinstance(self.tools, str) else self.tools
        return normalize_words(tool) in map(normalize_words, tools)


class Exchange(NamedTuple):
    """A call, with its reply if the log has one."""

    call: Call
    reply: Message | None


def guess_search_tools(calls: Sequence[Call], arguments: Sequence[str]) -> list[str]:
    """Return the tools whose names suggest a search, or else those that were given a query."""
    named = [call.name for call in calls if _SEARCHING.search(call.name)]
    return named or [call.name for call in calls if set(text_arguments(call)) & set(arguments)]


def text_arguments(call: Call) -> list[str]:
    """Return the names of the call's arguments that could hold a query."""
    fields = decoded(call.arguments)
    if not isinstance(fields, dict):
        return []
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
    """Whether the user's message only brings a written search's results, or a trainer's notice."""
    if awaits_observation(assistant.text):
        return True
    return "</answer>" not in assistant.text and (has_tags(assistant.text) or has_tags(user.text))


def pair_replies(messages: Sequence[Message]) -> tuple[list[list[Exchange]], list[Message]]:
    """Return each message's calls with their replies, and the replies that answer no call.

    A reply is known by its id. Where ids are missing, it answers the first call that still waits
    in the latest turn, so that one lost reply does not shift all later ones.
    """
    replies: dict[tuple[int, int], Message] = {}  # By the places of the message and of its call.
    by_id: dict[str, deque[tuple[int, int]]] = defaultdict(deque)
    latest: deque[tuple[int, int]] = deque()
    strays = []
    for number, message in enumerate(messages):
        if message.calls and not (number and messages[number - 1].calls):
            latest.clear()
        for place, call in enumerate(message.calls):
            if call.id is not None and not latest:
                by_id[call.id].clear()  # Some servers number each turn's calls from 0.
            latest.append((number, place))
            if call.id is not None:
                by_id[call.id].append((number, place))
        if message.role != "tool":
            continue
        waiting = by_id.get(message.call_id or "") or latest
        while waiting and waiting[0] in replies:
            waiting.popleft()
        if waiting and _may_answer(message, messages[waiting[0][0]].calls[waiting[0][1]]):
            replies[waiting.popleft()] = message
        else:
            strays.append(message)
    exchanges = [
        [Exchange(call, replies.get((number, place))) for place, call in enumerate(message.calls)]
        for number, message in enumerate(messages)
    ]
    return exchanges, strays


def _may_answer(reply: Message, call: Call) -> bool:
    return reply.call_id is None or call.id is None or reply.call_id == call.id


def read_messages(
    messages: Sequence[Message], names: ToolNames, gaps: list[Gap]
) -> list[tuple[int, Turn]]:
    """Return the assistant's turns, each with its message's position. Add all else to `gaps`."""
    messages = _with_cited_text(messages)
    exchanges, strays = pair_replies(messages)
    gaps += (Gap("stray_reply", str(stray.reply)) for stray in strays)
    turns = []
    for message, calls in zip(messages, exchanges, strict=True):
        if message.role != "assistant":
            continue
        thought, text = split_thought(message.text)
        thought = thought or message.thought
        if calls:
            turn = _search_turn(text.strip() or thought, calls, names, gaps)
            turns.append((message.position, turn))
        elif message is messages[-1]:
            turns.append((message.position, _answer_turn(thought, text)))
    return turns


def _with_cited_text(messages: Sequence[Message]) -> Sequence[Message]:
    """Give results that hide their text the words that the assistant cites from them.

    Only the first search to find a page gets them, or a later one would seem to be a repeat.
    """
    cited: dict[str, dict[str, None]] = defaultdict(dict)  # Each page's quotes, as an ordered set.
    for message in messages:
        for url, text in message.citations:
            cited[url][text] = None

    def completed(result: Any) -> Any:
        if not isinstance(result, dict) or str(result.get("url")) not in cited:
            return result
        return {**result, "cited_text": "\n".join(cited.pop(result["url"]))}

    return [
        replace(message, reply=list(map(completed, message.reply)))
        if cited and isinstance(message.reply, list)
        else message
        for message in messages
    ]


def _answer_turn(thought: str, text: str) -> Turn:
    tagged = tags.read_turn(text)
    if tagged.answer:
        return Turn(tagged.thought or thought, answer=tagged.answer)
    return Turn(thought, answer=text.strip() or None)


def _search_turn(
    thought: str, exchanges: Sequence[Exchange], names: ToolNames, gaps: list[Gap]
) -> Turn:
    """Make a turn of the searches among these calls. Those with no results in the log come last.

    A turn cannot be imitated, and so is not well formed, if it also made another call, or if the
    log lacks some of what it was shown.
    """
    searched: list[ToolCall] = []
    without_results: list[ToolCall] = []
    observed: list[Observation] = []
    first_gap = len(gaps)
    for call, reply in exchanges:
        is_search = call.is_search or names.is_search(call.name)
        queries = queries_of(call, names) if is_search else []
        if not queries:
            gaps.append(Gap("no_query" if is_search else "other_tool", call.name))
        for query, observation in _observations(queries, reply, gaps):
            if observation is None:
                without_results.append(ToolCall.search(query))
            else:
                searched.append(ToolCall.search(query))
                observed.append(observation)
    calls = (*searched, *without_results)
    is_whole = all(gap.kind in ("text", "no_reply") for gap in gaps[first_gap:])
    return Turn(thought, calls, None, tuple(observed), well_formed=is_whole)


def _observations(
    queries: list[str], reply: Message | None, gaps: list[Gap]
) -> Iterator[tuple[str, Observation | None]]:
    """Yield each query of one call with what it found, or with None if the log does not show it."""
    if not queries or reply is None:
        gaps += (Gap("no_reply", query) for query in queries)
        yield from ((query, None) for query in queries)
        return
    parts = split_by_query(reply.reply, queries) if len(queries) > 1 else None
    if parts is None:
        whole = read_reply(reply.reply, reply.failed)
        if whole.observation and whole.observation.passages:
            # Results that are not kept apart can only be judged together.
            queries = [" | ".join(queries)]
        replies = [whole for _ in queries]
    else:
        replies = [read_reply(part, reply.failed) for part in parts]
    for query, (observation, left_out) in zip(queries, replies, strict=True):
        gaps += (Gap(gap.kind, gap.what or query) for gap in left_out)
        yield query, observation


def queries_of(call: Call, names: ToolNames) -> list[str]:
    """Return a search's queries, or none if the log lacks them.

    Arguments that are plain text, or that the agent botched, count as the query.
    """
    known = ("query",) if call.is_search else ()
    queries = _queries(call.arguments, (*names.arguments, *known))
    return [query for query in queries if query.strip() and not is_masked(query)]


def _queries(arguments: Any, query_names: Sequence[str]) -> list[str]:
    # Quotes around a whole query are a search for that phrase.
    is_phrase = isinstance(arguments, str) and not arguments.startswith(('"{', '"['))
    value = decoded(arguments)
    if isinstance(value, list):  # The arguments were given by position.
        return [item for item in value if isinstance(item, str)][:1]
    if not isinstance(value, dict):
        return [] if value is None else [str(arguments if is_phrase else value)]
    for name in query_names:
        if value.get(name):
            found = value[name]
            return list(map(str, found)) if isinstance(found, list) else [str(found)]
    for name in _AROUND_ARGUMENTS:
        queries = _queries(value.get(name), query_names)
        if queries:
            return queries
    texts = [item for item in value.values() if item and isinstance(item, str | list | dict)]
    if len(texts) == 1 and not value.keys() & {*query_names, *_AROUND_ARGUMENTS}:
        sole = texts[0]  # A sole argument is the query, or the request that holds it.
        return _queries(
            sole if isinstance(sole, dict) else {"query": sole}, (*query_names, "query")
        )
    if texts and not value.keys() & {*query_names, *_AROUND_ARGUMENTS}:
        raise ValueError(
            f"a search has no query among its arguments {list(value)}: set query_arguments="
        )
    return []
