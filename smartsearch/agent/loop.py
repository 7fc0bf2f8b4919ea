"""The one agent loop. A rollout, a replay and a resume are `run` on different prefixes."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent.policy import Policy
from smartsearch.agent.search_tool import SearchTool
from smartsearch.records.trajectory import Stop, Trajectory, Turn


@dataclass(frozen=True)
class Agent:
    policy: Policy
    search: SearchTool
    max_searches: int

    async def run(self, trajectory: Trajectory) -> Trajectory:
        while trajectory.stop is None:
            trajectory = await self._advance(trajectory)
        return trajectory

    async def stream(self, trajectory: Trajectory) -> AsyncIterator[Trajectory]:
        """Like `run`, but yields the trajectory after each turn and each set of results."""
        while trajectory.stop is None:
            trajectory = await self._advance(trajectory)
            yield trajectory

    async def _advance(self, trajectory: Trajectory) -> Trajectory:
        last = trajectory.steps[-1] if trajectory.steps else None
        if isinstance(last, Turn) and last.awaits_tools:
            return await self._run_tools(trajectory, last)
        turn = await self.policy.next_turn(trajectory)
        if turn is None:
            return replace(trajectory, stop=Stop.TOKEN_LIMIT)
        return replace(trajectory.then(turn), stop=_stop_after(turn))

    async def _run_tools(self, trajectory: Trajectory, turn: Turn) -> Trajectory:
        if len(trajectory.rounds) + len(turn.calls) > self.max_searches:
            return replace(trajectory, stop=Stop.SEARCH_LIMIT)
        observations = await asyncio.gather(*map(self.search, turn.calls))
        answered = replace(turn, observations=tuple(observations))
        return replace(trajectory, steps=(*trajectory.steps[:-1], answered))


def _stop_after(turn: Turn) -> Stop | None:
    if turn.calls:
        return None
    if turn.answer is not None:
        return Stop.ANSWERED
    return Stop.TOKEN_LIMIT if turn.truncated else Stop.MALFORMED
