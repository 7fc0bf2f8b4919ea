"""Builds the agent, the judges and the rewriter from a config, in a command or in RL's trainer."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from judge._grader import Grader
from rewriter._groups import GroupBuilder
from rewriter._replay import Replayer
from smartsearch._agent.loop import Agent
from smartsearch._agent.policy import TokenPolicy
from smartsearch._llm.sampler import Sampler
from smartsearch._records.question import Question
from smartsearch._records.repair import Reward
from smartsearch._records.verdict import Graded
from smartsearch._runs.outages import OutageMeter
from stages._wiring.askers import Askers
from stages._wiring.config.roles import JudgeKind
from stages._wiring.config.root import Config
from stages._wiring.data import Data
from stages._wiring.judging import Judging
from stages._wiring.models import Model
from stages._wiring.plugins import build_plugin, plugin_identity
from stages._wiring.search import Search
from stages._wiring.teaching import Teaching
from stages._wiring.traces import Traces, read_traces


class Parts:
    """A command that stores nothing in its run folder caches no service's replies."""

    def __init__(self, config: Config, stores: bool = True) -> None:
        self.config = config
        run_cache = Path(config.run_dir, ".smartsearch-cache") if stores else None
        self.data = Data(config.data, config.seed, Path(config.cache_dir), config.predictions)
        self.search = Search(config, self.data, run_cache)
        self.askers = Askers(config, run_cache)
        self.teaching = Teaching(config, self.askers)
        self.judging = self.judging_by(config.judge.kind)
        self.rollout_outages = OutageMeter("RL's rollouts", config.max_outage_rate)

    def judging_by(self, kind: JudgeKind) -> Judging:
        return Judging(self.config, self.askers, kind)

    @property
    def grader(self) -> Grader:
        return self.judging.grader

    @cached_property
    def reward(self) -> Callable[[Graded], Reward]:
        rule = self.config.reward
        return build_plugin("reward", rule.custom, "__call__") if rule.custom else rule

    @property
    def reward_identity(self) -> object:
        rule = self.config.reward
        return plugin_identity("reward", rule.custom) if rule.custom else rule

    @cached_property
    def traces(self) -> Traces:
        return read_traces(self.config, self.data)

    @property
    def sampling_identity(self) -> object:
        """All that shapes a rollout, besides its model and its question."""
        return self.search.identity, self.config.agent, self.config.seed

    @property
    def identity(self) -> object:
        """The same for a graded rollout."""
        return self.sampling_identity, self.judging.identity

    def unload(self) -> None:
        """Frees the local teachers and judges, before a trainer needs the memory."""
        self.askers.unload()

    def teacher(self, questions: Mapping[str, Question], fault_rate: float | None = None) -> Agent:
        policy = self.teaching.policy(questions, fault_rate)
        return Agent(policy, self.search.tool, self.config.agent.max_searches)

    def exploring_agent(self, model: Model, sampler: Sampler | None = None) -> Agent:
        """The model as it samples in training. verl brings a `sampler` of its own."""
        limits = self.config.agent
        policy = TokenPolicy(
            sampler or model,
            model.protocol,
            limits.response_tokens,
            limits.turn_tokens,
            limits.temperature,
            seed=self.config.seed,
        )
        return Agent(policy, self.search.tool, limits.max_searches)

    def greedy_policy(self, model: Model, sampler: Sampler | None = None) -> TokenPolicy:
        budget = (self.config.eval.response_tokens, self.config.agent.turn_tokens)
        return TokenPolicy(sampler or model, model.protocol, *budget)

    def greedy_agent(self, model: Model, sampler: Sampler | None = None) -> Agent:
        policy = self.greedy_policy(model, sampler)
        return Agent(policy, self.search.tool, self.config.eval.max_searches)

    def replayer(self, model: Model, sampler: Sampler | None = None) -> Replayer:
        rewriter = self.judging.rewriter(self.data.splits.train_by_id)
        return Replayer(self.exploring_agent(model, sampler), model.protocol, self.grader, rewriter)

    def group_builder(self, model: Model, sampler: Sampler) -> GroupBuilder:
        config = self.config
        return GroupBuilder(
            self.replayer(model, sampler),
            self.reward,
            config.rl.group_size,
            config.rl.branches,
            self.rollout_outages,
        )
