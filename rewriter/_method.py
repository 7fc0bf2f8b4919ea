"""A stage's parts as one value, which is also the cache key of the stage's work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from judge import Grader
from rewriter._query_groups import QueryGroups
from rewriter._replay import Replayer
from rewriter._rewriters import Rewriter
from smartsearch.agent import Agent, Limits, Model, Policy, SearchTool, Tool
from smartsearch.agent._policy import TokenPolicy
from smartsearch.agent._searcher import Handover, Searcher
from smartsearch.agent.harness._assembly import training_agent
from smartsearch.base._parts import Part, held_by
from smartsearch.base._settings import Settings
from smartsearch.records import Trajectory
from smartsearch.retrieval._index import Index


class RepairSettings(Settings, frozen=True):
    """How bad rounds are repaired. `conf/common.yaml` explains each key, under `repair`."""

    seen_names: bool
    whole_turns: bool
    tries_wordings: bool


@dataclass(frozen=True)
class Method(Part):
    """The parts with which a stage samples trajectories, grades them and repairs them.

    With no `rewriter` it repairs nothing. `think` writes the thought of a repaired turn.
    With a `handover`, the agent is a searcher.
    It can be pickled, so a trainer's process gets the very parts that the stage's key describes.
    """

    tools: Sequence[Tool]
    limits: Limits
    grader: Grader
    seed: int = 0
    rewriter: Rewriter | None = None
    repair: RepairSettings | None = None
    think: Callable[[Trajectory], str] | None = None
    handover: Handover | None = None

    def policy(self, model: Model) -> TokenPolicy:
        """Return the model as it samples in training."""
        return model.policy(self.limits, self.seed)

    def agent(self, policy: Policy, student: Model | None = None) -> Agent:
        """Return the policy with its tools.

        A teacher with no tokens of its own has its context counted in those of its `student`.
        """
        if self.handover:
            return Searcher(policy, self.tools, max_searches=None, handover=self.handover)
        return training_agent(policy, self.tools, self.limits, student)

    def replayer(self, policy: Policy) -> Replayer:
        """Return what samples the policy's trajectories, grades them and repairs them."""
        return Replayer(
            self.agent(policy),
            self.grader,
            self.rewriter,
            seen_names=bool(self.repair and self.repair.seen_names),
            whole_turns=bool(self.repair and self.repair.whole_turns and not self.handover),
            think=self.think,
        )

    def query_groups(self, policy: Policy, size: int) -> QueryGroups:
        """Return what samples and scores groups of `size` queries."""
        search = next(tool for tool in self.tools if isinstance(tool, SearchTool))
        return QueryGroups(self.agent(policy), search, self.grader, size)

    async def load(self) -> None:
        """Load the local models and the index, before a sampler takes the free GPU memory."""
        for model in held_by(self, Model):
            await model.load()
        for index in held_by(self, Index):
            await index.search("Loads the encoder", 1)  # Any query would do.
