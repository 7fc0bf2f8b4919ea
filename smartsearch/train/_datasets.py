"""Writes training data for other trainers, in TRL's and OpenAI's fine-tuning layouts."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from smartsearch.agent import _messages as chat
from smartsearch.agent._tags import TOOL_INSTRUCTIONS, escape_tags
from smartsearch.llm._chat_wire import write_tool
from smartsearch.records import Pair, Trajectory, Turn
from smartsearch.runs._stored import our_path, write_json_lines

Layout = Literal["trl", "openai"]
LAYOUTS: tuple[Layout, ...] = ("trl", "openai")
_Row = dict[str, Any]
_Messages = list[chat.Message]
_MARK = ".smartsearch"  # This file tells our `export/` folder from one of the user's.


def export_trajectories(
    run: Path, layout: Layout, screened: Iterable[tuple[Trajectory, Collection[int]]]
) -> tuple[Path, int]:
    """Write SFT data into the run's `export/`, and return the file and its number of rows.

    Each trajectory comes with the positions of its steps that must not be trained.
    """
    rows_of = _trl_sft if layout == "trl" else _openai_sft
    rows = (row for trajectory, masked in screened for row in rows_of(trajectory, masked))
    return _write(run, f"sft.{layout}.jsonl", rows)


def export_pairs(run: Path, layout: Layout, pairs: Iterable[Pair]) -> tuple[Path, int]:
    """Write DPO data into the run's `export/`, and return the file and its number of rows."""
    rows = (_dpo_row(pair, layout) for pair in pairs)
    return _write(run, f"dpo.{layout}.jsonl", filter(None, rows))


def _write(run: Path, name: str, rows: Iterable[_Row]) -> tuple[Path, int]:
    folder = our_path(run / "export", lambda path: (path / _MARK).exists())
    folder.mkdir(exist_ok=True)
    (folder / _MARK).touch()
    path = folder / name
    write_json_lines(path, rows)
    with path.open("rb") as written:
        return path, sum(1 for _ in written)


def _opening(trajectory: Trajectory) -> _Messages:
    return chat.opening(TOOL_INSTRUCTIONS, escape_tags(trajectory.prompt))


def _tools(trajectory: Trajectory) -> list[dict[str, Any]]:
    return [write_tool(tool) for tool in trajectory.tools]


def _trl_sft(trajectory: Trajectory, masked: Collection[int]) -> Iterator[_Row]:
    """Yield a row for each trained turn, because TRL cannot give a message a weight of 0."""
    for context in chat.by_context(trajectory, as_objects=True):
        prompt = _opening(trajectory)
        for position, messages in context.items():
            if messages[0]["role"] == "assistant" and position not in masked:
                yield {"prompt": prompt, "completion": messages[:1], "tools": _tools(trajectory)}
            prompt = [*prompt, *messages]


def _openai_sft(trajectory: Trajectory, masked: Collection[int]) -> Iterator[_Row]:
    """Yield a row for each context that has a trained turn. A masked turn has a weight of 0."""
    for context in chat.by_context(trajectory):
        messages = _opening(trajectory)
        for position, (first, *replies) in context.items():
            if first["role"] == "assistant":
                first["weight"] = 0 if position in masked else 1
            messages += [first, *replies]
        while messages[-1]["role"] == "tool":  # A row may not end with a tool's reply.
            messages.pop()
        if any(message.get("weight") for message in messages):
            yield {"messages": messages, "tools": _tools(trajectory)}


def _dpo_row(pair: Pair, layout: Layout) -> _Row | None:
    difference = _first_difference(pair, as_objects=layout == "trl")
    if difference is None:
        return None
    prompt, chosen, rejected = difference
    tools = _tools(pair.chosen.trajectory)
    if layout == "trl":
        return {"prompt": prompt, "chosen": chosen, "rejected": rejected, "tools": tools}
    return {
        "input": {"messages": prompt, "tools": tools},
        "preferred_output": chosen,
        "non_preferred_output": rejected,
    }


def _first_difference(
    pair: Pair, as_objects: bool
) -> tuple[_Messages, _Messages, _Messages] | None:
    """Return what both sides saw, and the chosen and rejected turns where they first act apart.

    Neither layout can keep search results out of the loss, so an exported pair ends there.
    """
    chosen, rejected = pair.chosen.trajectory, pair.rejected.trajectory
    for chosen_context, rejected_context in zip(
        chat.by_context(chosen, as_objects), chat.by_context(rejected, as_objects), strict=False
    ):
        prompt = _opening(chosen)
        for position in sorted(chosen_context.keys() & rejected_context.keys()):
            if _action(chosen.steps[position]) != _action(rejected.steps[position]):
                return prompt, chosen_context[position][:1], rejected_context[position][:1]
            prompt += chosen_context[position]
    return None


def _action(step: object) -> object:
    """Return what a turn did, whatever it thought: its calls and its answer."""
    return (step.calls, step.answer) if isinstance(step, Turn) else None
