"""A run's screened trajectories and its pairs, in TRL's and OpenAI's fine-tuning layouts."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from rewriter._pairs import candidates, rank
from smartsearch.agent import _messages as chat
from smartsearch.agent._tags import TOOL_INSTRUCTIONS, escape_tags
from smartsearch.base import say
from smartsearch.llm._chat_wire import write_tool
from smartsearch.records import Graded, Pair, Repaired, Trajectory, Turn
from smartsearch.runs._record_step import stored_records
from smartsearch.runs._stored import our_path, write_json_lines
from stages._config import DpoConfig
from stages._selection import Decisions, is_screened, stored_demonstrations

_Row = dict[str, Any]
_Screened = tuple[Trajectory, list[int]]
_MARK = ".smartsearch"


def export_data(run: Path, settings: DpoConfig) -> Iterator[tuple[Path, int]]:
    """Each file, and how many rows it has."""
    layouts: dict[str, Callable[[], Iterable[_Row]]] = {}
    demonstrations = stored_demonstrations(run)
    if demonstrations and not is_screened(run):
        say(
            "The SFT data is left out, because its screening did not finish. Run the training "
            "command again, and it resumes.",
            "yellow",
        )
    elif demonstrations:
        screened = partial(_screened, demonstrations, Decisions.load(run))
        layouts["sft.trl"] = lambda: chain.from_iterable(map(_trl_sft, screened()))
        layouts["sft.openai"] = lambda: chain.from_iterable(map(_openai_sft, screened()))
    rollouts = stored_records(run / "dpo/rollouts", list[Repaired])
    if rollouts:
        pairs = partial(_pairs, rollouts, settings)
        layouts["dpo.trl"] = lambda: chain.from_iterable(map(_trl_dpo, pairs()))
        layouts["dpo.openai"] = lambda: chain.from_iterable(map(_openai_dpo, pairs()))
    folder = our_path(run / "export", lambda path: (path / _MARK).exists())
    for name, rows in layouts.items():
        folder.mkdir(exist_ok=True)
        (folder / _MARK).touch()
        write_json_lines(path := folder / f"{name}.jsonl", rows())
        with path.open("rb") as written:
            yield path, sum(1 for _ in written)


def _screened(demonstrations: Iterable[Graded], decisions: Decisions) -> Iterator[_Screened]:
    for trajectory in (graded.trajectory for graded in demonstrations):
        if trajectory.id not in decisions.dropped:
            yield trajectory, decisions.masked.get(trajectory.id, [])


def _pairs(rollouts: Iterable[list[Repaired]], settings: DpoConfig) -> Iterator[Pair]:
    for first, second in candidates(rollouts, settings.rewrite):
        if pair := rank(first, second, settings.rank_by_queries, settings.at_fork):
            yield pair


def _opening(trajectory: Trajectory) -> list[chat.Message]:
    return chat.opening(TOOL_INSTRUCTIONS, escape_tags(trajectory.question))


def _tools(trajectory: Trajectory) -> list[dict[str, Any]]:
    return list(map(write_tool, trajectory.tools))


def _trl_sft(screened: _Screened) -> Iterator[_Row]:
    """TRL has no weight for a message, so each trained turn is a row's whole completion."""
    trajectory, masked = screened
    for context in chat.by_context(trajectory, as_objects=True):
        prompt = _opening(trajectory)
        for position, messages in context.items():
            if messages[0]["role"] == "assistant" and position not in masked:
                yield {"prompt": prompt, "completion": messages[:1], "tools": _tools(trajectory)}
            prompt = [*prompt, *messages]


def _openai_sft(screened: _Screened) -> Iterator[_Row]:
    """A row for each context. It ends with a turn, so the reply to a note is left off."""
    trajectory, masked = screened
    for context in chat.by_context(trajectory):
        messages = _opening(trajectory)
        for position, (first, *replies) in context.items():
            weight = {"weight": int(position not in masked)} if first["role"] == "assistant" else {}
            messages += [first | weight, *replies]
        while messages[-1]["role"] == "tool":
            messages.pop()
        if any(message.get("weight") for message in messages):
            yield {"messages": messages, "tools": _tools(trajectory)}


def _parting(pair: Pair, as_objects: bool) -> Iterator[tuple[list[chat.Message], ...]]:
    """What both sides saw, and the first turns in which they do something else.

    Neither layout can mask a result inside a reply, so a pair ends there.
    """
    sides = (pair.chosen.trajectory, pair.rejected.trajectory)
    for ours, theirs in zip(*(chat.by_context(side, as_objects) for side in sides), strict=False):
        prompt = _opening(sides[0])
        for position in sorted(ours.keys() & theirs.keys()):
            first, second = (side.steps[position] for side in sides)
            if _action(first) != _action(second):
                yield prompt, ours[position][:1], theirs[position][:1]
                return
            prompt = [*prompt, *ours[position]]


def _action(step: object) -> object:
    return (step.calls, step.answer) if isinstance(step, Turn) else None


def _trl_dpo(pair: Pair) -> Iterator[_Row]:
    for prompt, chosen, rejected in _parting(pair, as_objects=True):
        tools = _tools(pair.chosen.trajectory)
        yield {"prompt": prompt, "chosen": chosen, "rejected": rejected, "tools": tools}


def _openai_dpo(pair: Pair) -> Iterator[_Row]:
    for prompt, chosen, rejected in _parting(pair, as_objects=False):
        given = {"messages": prompt, "tools": _tools(pair.chosen.trajectory)}
        yield {"input": given, "preferred_output": chosen, "non_preferred_output": rejected}
