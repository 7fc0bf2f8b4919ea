"""The agent of `smartsearch ask`, for use from Python."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path

from smartsearch.agent import Watcher, unwatched
from smartsearch.agent.harness import supporting_passages
from smartsearch.base import in_background
from smartsearch.data import asked
from smartsearch.records import Passage, Trajectory
from smartsearch.runs import Run
from stages import _build as build
from stages._cli.loading import load_run_config
from stages._config import AgentConfig
from stages._experiment import Experiment


class SearchAgent(AbstractContextManager["SearchAgent"]):
    """A run's agent with its search. It takes the same overrides as `smartsearch ask`."""

    def __init__(self, *overrides: str) -> None:
        config: AgentConfig = load_run_config("ask", overrides)
        run = Run(Path(config.run_dir))
        self._experiment = Experiment("ask", config, overrides, run, stores=False)
        tested = self._experiment.agent_to_ask()
        build.prepare_search(config, self._experiment.loaded)
        self._solver = tested.agent()

    def ask(self, question: str, history: Sequence[object] = ()) -> Trajectory:
        """Return the agent's trajectory. Its `answer` may be None, and `stop` says why it ended.

        `history` holds the earlier turns, as alternating texts or as chat messages.
        """
        return self._start(question, history).result()

    async def ask_async(self, question: str, history: Sequence[object] = ()) -> Trajectory:
        """Do the same as `ask`, from any event loop."""
        return await asyncio.wrap_future(self._start(question, history))

    async def run(self, trajectory: Trajectory, watch: Watcher = unwatched) -> Trajectory:
        """Continue a trajectory as an `Agent` does, so that `evaluate` can score this agent."""
        return await asyncio.wrap_future(in_background(self._solver.run(trajectory, watch)))

    def _start(self, question: str, history: Sequence[object]) -> Future[Trajectory]:
        start = Trajectory.start(asked(question, history), "ask")
        return in_background(self._solver.run(start))

    @staticmethod
    def evidence(trajectory: Trajectory) -> list[Passage]:
        """Return the passages that support the answer, or those that a searcher handed over."""
        return supporting_passages(trajectory)

    def __exit__(self, *_: object) -> None:
        self._experiment.close()
