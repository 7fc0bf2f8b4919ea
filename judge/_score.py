"""Grades one conversation from any agent or trainer, and gives its reward."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache

from msgspec import Struct

from judge._grader import Grader
from judge._reader import ReaderJudge
from judge._reward import RewardRule
from smartsearch.base import SmartSearchError
from smartsearch.base._batching import in_background
from smartsearch.base._columns import Row
from smartsearch.base._files import reading
from smartsearch.logs import read_logs
from smartsearch.logs._conversations import Message, conversation, in_text
from smartsearch.logs._messages import (
    QUERY_ARGUMENTS,
    TOOL_NAMES,
    guess_search_tools,
    text_arguments,
)
from smartsearch.logs._passages import observations
from smartsearch.logs._transcripts import split_prompt
from smartsearch.records import Graded, Question, Reward, Stop, Trajectory

Log = Trajectory | str | Sequence[Row]
_default_judge = cache(ReaderJudge)
_PASSAGE_WORDS = 5  # A shorter reply, such as a calculator's, is no search result.


class Score(Struct, frozen=True):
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
    trajectory = log if isinstance(log, Trajectory) else _read(log, tool_names, query_arguments)
    gold = (answers,) if isinstance(answers, str) else tuple(map(str, answers))
    asked = Question(trajectory.question_id, question or trajectory.question, gold)
    grading = (grader or Grader(_default_judge())).grade(asked, trajectory)
    graded = await asyncio.wrap_future(in_background(grading))
    return Score(graded, (reward or RewardRule())(graded))


def _read(
    log: str | Sequence[Row], tool_names: Sequence[str] | None, query_arguments: Sequence[str]
) -> Trajectory:
    if not isinstance(log, str) and not all(isinstance(m, Mapping) and "role" in m for m in log):
        raise SmartSearchError("score takes a transcript, or messages that each have a role.")
    row: Row = (
        {"transcript": log} if isinstance(log, str) else {"messages": list(log), "question": ""}
    )
    messages: list[Message] = []
    with suppress(SmartSearchError), reading("the log"):  # It then earns 0, below.
        messages = (
            list(in_text(split_prompt(log)[1])) if isinstance(log, str) else conversation(row) or []
        )
    calls = [call for message in messages for call in message.calls if text_arguments(call)]
    if tool_names is None:
        guessed = guess_search_tools(calls, query_arguments)
        tool_names = [*TOOL_NAMES, *guessed]
        if calls and not guessed and any(map(_holds_passages, messages)):
            raise SmartSearchError(
                f"score cannot tell whether any of {sorted({call.name for call in calls})} is a "
                "search. Name your search tools in tool_names=[...]."
            )
    own = [name for call in calls if call.name in tool_names for name in text_arguments(call)[:1]]
    logs = read_logs(row, tool_names=tool_names, query_arguments=[*query_arguments, *own])
    return logs.traces[0].trajectory if logs.traces else Trajectory("", "", "", (), Stop.MALFORMED)


def _holds_passages(message: Message) -> bool:
    replies = observations(message.reply, 1, message.failed) or []
    return any(len(p.text.split()) >= _PASSAGE_WORDS for reply in replies for p in reply.passages)
