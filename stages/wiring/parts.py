"""Builds the agent, the judges and the rewriter from a config, in a command or a Ray worker."""

from functools import cached_property

from judge.evidence import EvidenceJudge
from judge.grader import Grader
from judge.novelty import NoveltyRule
from rewriter.evidence import EvidenceRewriter
from rewriter.groups import GroupBuilder
from rewriter.replay import Replayer
from smartsearch.agent.loop import Agent
from smartsearch.agent.policy import TokenPolicy
from smartsearch.agent.scripted_teacher import ScriptedTeacher
from smartsearch.errors import SmartSearchError
from smartsearch.evaluation.answers import F1Threshold
from smartsearch.llm.sampler import Sampler
from smartsearch.runs.outages import OutageMeter
from stages.wiring.config import Config
from stages.wiring.data import Data
from stages.wiring.models import Model
from stages.wiring.search import Search


class Parts:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.data = Data(config.data, config.seed)
        self.search = Search(config, self.data)

    def check_training_data(self) -> None:
        train = self.data.splits.require("train")
        if bare := [question.id for question in train if not question.hops]:
            raise SmartSearchError(
                f"{len(bare)} of {len(train)} training questions have no gold hops (the first is "
                f"{bare[0]!r}), which the evidence judge and the scripted teacher need. "
                "2WikiMultihopQA and MuSiQue have them."
            )

    @property
    def identity(self) -> object:
        """All that shapes a graded rollout, besides its model and its question."""
        config = self.config
        return self.search.identity, config.agent, config.judge, config.correct_f1, config.seed

    @cached_property
    def grader(self) -> Grader:
        config = self.config
        return Grader(
            NoveltyRule(config.judge.max_repeated),
            EvidenceJudge(),
            F1Threshold(config.correct_f1),
            OutageMeter("the judge", config.max_outage_rate),
        )

    def teacher(self) -> Agent:
        config = self.config
        policy = ScriptedTeacher(
            self.data.splits.train_by_id,
            config.teacher.careless_rate,
            config.teacher.fault_rate,
            config.seed,
        )
        return Agent(policy, self.search.tool, config.agent.max_searches)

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

    def greedy_agent(self, model: Model) -> Agent:
        limits, turn_tokens = self.config.eval, self.config.agent.turn_tokens
        policy = TokenPolicy(model, model.protocol, limits.response_tokens, turn_tokens)
        return Agent(policy, self.search.tool, limits.max_searches)

    def replayer(self, model: Model, sampler: Sampler | None = None) -> Replayer:
        rewriter = EvidenceRewriter(self.data.splits.train_by_id)
        return Replayer(self.exploring_agent(model, sampler), model.protocol, self.grader, rewriter)

    def group_builder(self, model: Model, sampler: Sampler) -> GroupBuilder:
        config = self.config
        return GroupBuilder(
            self.replayer(model, sampler),
            config.reward,
            config.rl.group_size,
            config.rl.branches,
            OutageMeter("RL's rollouts", config.max_outage_rate),
        )
