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
from smartsearch.base._parts import Part
from smartsearch.llm._usage import Usage, counting_usage
from smartsearch.records import Observation, Stop, ToolCall, Trajectory, Turn

# After each step, a rule may stop the trajectory, or add a note or a reset and let it go on.
Rule = Callable[[Trajectory, Usage], Trajectory]
Watcher = Callable[[Trajectory], None]
# For each call of the last turn, a gate gives the reason to refuse it, or None to let it run.
Gate = Callable[[Trajectory], Iterable[str | None]]


class Solver(Protocol):
    """An agent, or something that runs agents."""

    async def run(self, trajectory: Trajectory, watch: Watcher = ...) -> Trajectory: ...


def unwatched(_: Trajectory) -> None:
    """The watcher that does nothing."""


def final_turn(trajectory: Trajectory) -> Turn | None:
    """Return the trajectory's last step, if that is a turn."""
    last = trajectory.steps[-1] if trajectory.steps else None
    return last if isinstance(last, Turn) else None


def awaits_tools(trajectory: Trajectory) -> bool:
    """Return whether the last step is a turn whose calls have no replies yet."""
    turn = final_turn(trajectory)
    return turn is not None and turn.awaits_tools


@dataclass(frozen=True)
class StopAfter(Part):
    """The rule that stops a trajectory once it has this many turns, and their results."""

    turns: int

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        if trajectory.stop or awaits_tools(trajectory) or len(trajectory.turns) < self.turns:
            return trajectory
        return replace(trajectory, stop=Stop.SEARCHED)


def refuse_broken_calls(trajectory: Trajectory) -> Iterator[str | None]:
    """The default gate, which refuses a call to an unknown tool or with a missing argument."""
    specs = {spec.name: spec for spec in trajectory.tools}
    for call in trajectory.turns[-1].calls:
        spec = specs.get(call.name)
        if spec is None:
            yield f"There is no such tool. There are: {', '.join(specs)}."
        elif not spec.accepts(call):
            yield f"{spec.name} needs a JSON object with text in: {', '.join(spec.required)}."
        else:
            yield None


@dataclass(frozen=True)
class Agent(Part):
    """A policy and its tools. `max_searches` limits all calls. If it is None, a rule must."""

    policy: Policy
    tools: Sequence[Tool]
    max_searches: int | None = 10
    rules: Sequence[Rule] = ()
    gate: Gate = refuse_broken_calls

    def __post_init__(self) -> None:
        names = [tool.spec.name for tool in self.tools]
        if len(set(names)) < len(names):
            raise SmartSearchError(f"Two of the tools {names} have one name. Rename one of them.")

    async def run(self, trajectory: Trajectory, watch: Watcher = unwatched) -> Trajectory:
        """Continue the trajectory until it stops. `watch` is shown it after each step."""
        specs = tuple(tool.spec for tool in self.tools)
        if specs != trajectory.tools:  # An equal copy of the default would be stored, and hashed.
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
        if awaits_tools(trajectory):
            return await self._run_tools(trajectory)
        try:
            turn = await self.policy.next_turn(trajectory)
        except TooLongError:
            turn = None
        if turn is None:
            return replace(trajectory, stop=Stop.TOKEN_LIMIT)
        return replace(trajectory.then(turn), stop=stop_reason_after(turn))

    async def _run_tools(self, trajectory: Trajectory) -> Trajectory:
        call_count = sum(len(turn.calls) for turn in trajectory.turns)
        if self.max_searches is not None and call_count > self.max_searches:
            return replace(trajectory, stop=Stop.SEARCH_LIMIT)
        tools = {tool.spec.name: tool for tool in self.tools}

        async def reply(call: ToolCall, refusal: str | None) -> Observation:
            if refusal:
                return Observation(message=refusal, refused=True)
            return await tools[call.name](call, trajectory.context)

        calls = trajectory.turns[-1].calls
        replies = await asyncio.gather(*map(reply, calls, self.gate(trajectory)))
        return trajectory.observing(replies)


def stop_reason_after(turn: Turn) -> Stop | None:
    """Return why a trajectory ends with this turn, or None if it goes on."""
    if turn.calls:
        return None
    if turn.answer is not None:
        return Stop.ANSWERED
    return Stop.TOKEN_LIMIT if turn.truncated else Stop.MALFORMED
