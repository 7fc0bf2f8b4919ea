"""The agent of `stages.ask`, for use from Python."""

from contextlib import AbstractContextManager
from pathlib import Path

from smartsearch._harness.several import evidence_for
from smartsearch._records.question import Passage, Question
from smartsearch._records.trajectory import Trajectory
from smartsearch._runs.run import Run
from stages._wiring import run_info
from stages._wiring.examinees import Examinee
from stages._wiring.loading import load_config
from stages._wiring.workspace import Workspace


class SearchAgent(AbstractContextManager["SearchAgent"]):
    """It takes the overrides that `stages.ask` does. Use either `ask` or `ask_async`, not both."""

    def __init__(self, *overrides: str) -> None:
        kept = run_info.inherited(load_config("ask", overrides), overrides)
        config = load_config("ask", [*kept, *overrides])
        self._workspace = Workspace("ask", config, overrides, Run(Path(config.run_dir)), False)
        self._workspace.parts.search.prepare()
        self._solver = Examinee.of(self._workspace.parts, self._workspace.latest_policy()).agent()

    def ask(self, question: str) -> Trajectory:
        """Its `answer` is None where there is none, and its `stop` says why it ended."""
        return self._workspace.run.wait(self.ask_async(question))

    async def ask_async(self, question: str) -> Trajectory:
        return await self._solver.run(Trajectory.start(Question("ask", question), "ask"))

    @staticmethod
    def evidence(trajectory: Trajectory) -> list[Passage]:
        return evidence_for(trajectory)

    def __exit__(self, *_: object) -> None:
        self._workspace.close()
        self._workspace.run.close()
