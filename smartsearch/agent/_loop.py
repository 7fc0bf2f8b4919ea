"""The one agent loop. A rollout, a replay and a resume are `run` on different prefixes."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from smartsearch.agent._policy import Policy
from smartsearch.agent._tools import Tool
from smartsearch.base import SmartSearchError
from smartsearch.base._errors import FilteredError, TooLongError
from smartsearch.llm._usage import Usage, counting_usage
from smartsearch.records import Observation, Stop, ToolCall, Trajectory, Turn

# After each step, a rule may stop the trajectory, or add a note or a reset and let it go on.
Rule = Callable[[Trajectory, Usage], Trajectory]
Watcher = Callable[[Trajectory], None]
# For each call of the last turn: why it does not run, or None.
Gate = Callable[[Trajectory], Iterable[str | None]]


class Solver(Protocol):
    """An agent, or something that runs agents."""

    async def run(self, trajectory: Trajectory, watch: Watcher = ...) -> Trajectory: ...


def unwatched(_: Trajectory) -> None:
    pass


def refuse_broken_calls(trajectory: Trajectory) -> Iterator[str | None]:
    specs = {spec.name: spec for spec in trajectory.tools}
    for call in trajectory.turns[-1].calls:
        if (spec := specs.get(call.name)) is None:
            yield f"There is no such tool. There are: {', '.join(specs)}."
        else:
            fault = f"{spec.name} needs a JSON object with text in: {', '.join(spec.required)}."
            yield None if spec.accepts(call) else fault


@dataclass(frozen=True)
class Agent:
    """A policy and its tools. `max_searches` bounds all calls: if None, the `rules` must."""

    policy: Policy
    tools: Sequence[Tool]
    max_searches: int | None = 10
    rules: Sequence[Rule] = ()
    gate: Gate = refuse_broken_calls

    def __post_init__(self) -> None:
        if len(set(names := [tool.spec.name for tool in self.tools])) < len(names):
            raise SmartSearchError(f"Two of the tools {names} have one name.")

    async def run(self, trajectory: Trajectory, watch: Watcher = unwatched) -> Trajectory:
        if (specs := tuple(tool.spec for tool in self.tools)) != trajectory.tools:
            trajectory = replace(trajectory, tools=specs)
        with counting_usage() as usage:
            while trajectory.stop is None:
                try:
                    trajectory = await self._advance(trajectory)
                except FilteredError:
                    return replace(trajectory, stop=Stop.CONTENT_FILTER)
                for rule in self.rules:
                    trajectory = rule(trajectory, usage)
                watch(trajectory)
        return trajectory

    async def _advance(self, trajectory: Trajectory) -> Trajectory:
        last = trajectory.steps[-1] if trajectory.steps else None
        if isinstance(last, Turn) and last.awaits_tools:
            return await self._run_tools(trajectory, last)
        try:
            turn = await self.policy.next_turn(trajectory)
        except TooLongError:
            turn = None
        if turn is None:
            return replace(trajectory, stop=Stop.TOKEN_LIMIT)
        return replace(trajectory.then(turn), stop=stop_after(turn))

    async def _run_tools(self, trajectory: Trajectory, turn: Turn) -> Trajectory:
        calls = sum(len(past.calls) for past in trajectory.turns)
        if self.max_searches is not None and calls > self.max_searches:
            return replace(trajectory, stop=Stop.SEARCH_LIMIT)
        tools = {tool.spec.name: tool for tool in self.tools}

        async def reply(call: ToolCall, refusal: str | None) -> Observation:
            if refusal:
                return Observation(message=refusal, refused=True)
            return await tools[call.name](call, trajectory.context)

        replies = await asyncio.gather(*map(reply, turn.calls, self.gate(trajectory)))
        return trajectory.observing(replies)


def stop_after(turn: Turn) -> Stop | None:
    if turn.calls:
        return None
    if turn.answer is not None:
        return Stop.ANSWERED
    return Stop.TOKEN_LIMIT if turn.truncated else Stop.MALFORMED
