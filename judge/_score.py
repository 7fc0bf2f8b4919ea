"""Grades one conversation from any agent or trainer, and gives its reward."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from judge._grader import Grader
from judge._reader import default_judge
from judge._reward import RewardRule
from smartsearch.base import SmartSearchError, digest
from smartsearch.base._batching import in_background
from smartsearch.base._columns import Row
from smartsearch.base._files import reading
from smartsearch.logs._conversations import Message, conversation, in_text, is_message
from smartsearch.logs._formats import LogRow, read_row
from smartsearch.logs._messages import (
    QUERY_ARGUMENTS,
    TOOL_NAMES,
    ToolNames,
    guess_search_tools,
    text_arguments,
)
from smartsearch.logs._replies import read_reply
from smartsearch.logs._transcripts import split_prompt
from smartsearch.records import Graded, Question, Reward, Stop, Trajectory

Log = Trajectory | str | Sequence[Row]
_PASSAGE_WORDS = 5  # A shorter reply, such as a calculator's, is no search result.


class Score(Struct, frozen=True):
    """A conversation's verdicts, and the reward that they earn."""

    graded: Graded
    reward: Reward


def score(
    log: Log,
    answers: str | Sequence[str] = (),
    question: str = "",
    grader: Grader | None = None,
    reward: Callable[[Graded], Reward] | None = None,
    *,
    tool_names: Sequence[str] | None = None,
    query_arguments: Sequence[str] = QUERY_ARGUMENTS,
) -> Score:
    """Grade chat messages or a tagged transcript. `question` is for one that lacks its prompt.

    Without `tool_names`, a search tool is known by its name or by its query. Text with no whole
    search or answer earns 0, since a model in training may write anything.
    """
    scoring = score_async(
        log,
        answers,
        question,
        grader,
        reward,
        tool_names=tool_names,
        query_arguments=query_arguments,
    )
    return in_background(scoring).result()


async def score_async(
    log: Log,
    answers: str | Sequence[str] = (),
    question: str = "",
    grader: Grader | None = None,
    reward: Callable[[Graded], Reward] | None = None,
    *,
    tool_names: Sequence[str] | None = None,
    query_arguments: Sequence[str] = QUERY_ARGUMENTS,
) -> Score:
    """Do as `score` does, without blocking the caller's event loop."""
    trajectory = log if isinstance(log, Trajectory) else _read(log, tool_names, query_arguments)
    gold = (answers,) if isinstance(answers, str) else tuple(map(str, answers))
    text = question or trajectory.question
    asked = Question(trajectory.question_id, text, gold, history=trajectory.history)
    grading = (grader or Grader(default_judge())).grade(asked, trajectory)
    graded = await asyncio.wrap_future(in_background(grading))
    return Score(graded, (reward or RewardRule())(graded))


def _read(
    log: str | Sequence[Row], tool_names: Sequence[str] | None, query_arguments: Sequence[str]
) -> Trajectory:
    """Read a conversation as a trajectory. One that cannot be read is empty, and so earns 0."""
    if not isinstance(log, str) and not all(isinstance(m, Mapping) and is_message(m) for m in log):
        raise SmartSearchError("score takes a transcript, or messages that each have a role.")
    names = _search_tools(_messages_of(log), tool_names, query_arguments)
    # With a `question`, the messages are one trajectory, however often the user speaks.
    row: Row = {"transcript": log}
    if not isinstance(log, str):
        row = {"messages": list(map(_as_seen, log)), "question": ""}
    traces = []
    with suppress(SmartSearchError), reading("the log"):
        traces = read_row(LogRow(row, names))
    if not traces:
        return Trajectory("", "", "", (), Stop.MALFORMED)
    trajectory = traces[0].trajectory
    return replace(trajectory, id="row", question_id=trajectory.question_id or digest("row"))


def _as_seen(message: Row) -> Row:
    """Mark a blank reply as no results. In a log it may have been blanked, but not in a trainer."""
    is_blank = message.get("role") == "tool" and not str(message.get("content") or "").strip()
    return {**message, "content": "[]"} if is_blank else message


def _messages_of(log: str | Sequence[Row]) -> list[Message]:
    with suppress(SmartSearchError), reading("the log"):
        if isinstance(log, str):
            _, after_prompt = split_prompt(log)
            return list(in_text(after_prompt))
        return conversation({"messages": list(log)}) or []
    return []


def _search_tools(
    messages: Sequence[Message], tool_names: Sequence[str] | None, query_arguments: Sequence[str]
) -> ToolNames:
    """Return the names of the search tools, guessed if need be, and of their query arguments."""
    calls = [call for message in messages for call in message.calls if text_arguments(call)]
    if tool_names is None:
        guessed = guess_search_tools(calls, query_arguments)
        tool_names = [*TOOL_NAMES, *guessed]
        if calls and not guessed and any(map(_holds_passages, messages)):
            raise SmartSearchError(
                f"score cannot tell whether any of {sorted({call.name for call in calls})} is a "
                "search. Name your search tools in tool_names=[...]."
            )
    # Where a search has no argument of a known name, its first text is its query.
    first_texts = [text_arguments(call)[0] for call in calls if call.name in tool_names]
    return ToolNames(tool_names, [*query_arguments, *first_texts])


def _holds_passages(message: Message) -> bool:
    found = read_reply(message.reply, message.failed).observation
    return found is not None and any(len(p.text.split()) >= _PASSAGE_WORDS for p in found.passages)
