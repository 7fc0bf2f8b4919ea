"""The agent of `stages.ask`, for use from Python."""

import asyncio
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path

from smartsearch.agent.harness._best_of_n import supporting_passages
from smartsearch.base._batching import in_background
from smartsearch.records import Passage, Question, Trajectory
from smartsearch.runs._run import Run
from stages import _build as build
from stages._cli import run_info
from stages._cli.loading import load_config
from stages._experiment import Experiment


class SearchAgent(AbstractContextManager["SearchAgent"]):
    """It takes the overrides that `stages.ask` does."""

    def __init__(self, *overrides: str) -> None:
        kept = run_info.inherited(load_config("ask", overrides), overrides)
        config = load_config("ask", [*kept, *overrides])
        self._experiment = Experiment("ask", config, overrides, Run(Path(config.run_dir)), False)
        loaded, model = self._experiment.loaded, self._experiment.latest_policy()
        build.prepare_search(config, loaded)
        self._solver = build.agent_under_test(config, loaded, model).agent()

    def ask(self, question: str) -> Trajectory:
        """Its `answer` is None where there is none, and its `stop` says why it ended."""
        return self._start(question).result()

    async def ask_async(self, question: str) -> Trajectory:
        return await asyncio.wrap_future(self._start(question))

    def _start(self, question: str) -> Future[Trajectory]:
        return in_background(self._solver.run(Trajectory.start(Question("ask", question), "ask")))

    @staticmethod
    def evidence(trajectory: Trajectory) -> list[Passage]:
        return supporting_passages(trajectory)

    def __exit__(self, *_: object) -> None:
        self._experiment.close()
