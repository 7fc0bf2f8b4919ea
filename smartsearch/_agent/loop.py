"""The one agent loop. A rollout, a replay and a resume are `run` on different prefixes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from smartsearch._agent.policy import Policy
from smartsearch._errors import FilteredError, TooLongError
from smartsearch._llm.usage import Usage, counting_usage
from smartsearch._records.trajectory import Observation, Stop, Trajectory, Turn

# After each step, a rule may stop the trajectory, or add a note or a reset and let it go on.
Rule = Callable[[Trajectory, Usage], Trajectory]
Watcher = Callable[[Trajectory], None]


class Tools(Protocol):
    async def answer(self, trajectory: Trajectory) -> Sequence[Observation]:
        """One reply for each call of the last turn."""


class Solver(Protocol):
    """An agent, or something that runs agents."""

    async def run(self, trajectory: Trajectory, watch: Watcher = ...) -> Trajectory: ...


def unwatched(_: Trajectory) -> None:
    pass


@dataclass(frozen=True)
class Agent:
    """With no `max_searches`, it is for the `rules` to end a trajectory that keeps searching."""

    policy: Policy
    tools: Tools
    max_searches: int | None
    rules: Sequence[Rule] = ()

    async def run(self, trajectory: Trajectory, watch: Watcher = unwatched) -> Trajectory:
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
        return replace(trajectory.then(turn), stop=_stop_after(turn))

    async def _run_tools(self, trajectory: Trajectory, turn: Turn) -> Trajectory:
        searches = len(trajectory.rounds) + len(turn.calls)
        if self.max_searches is not None and searches > self.max_searches:
            return replace(trajectory, stop=Stop.SEARCH_LIMIT)
        return trajectory.observing(await self.tools.answer(trajectory))


def _stop_after(turn: Turn) -> Stop | None:
    if turn.calls:
        return None
    if turn.answer is not None:
        return Stop.ANSWERED
    return Stop.TOKEN_LIMIT if turn.truncated else Stop.MALFORMED
