"""The sections of the config that each command has."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from judge import DistillSettings
from rewriter import RepairSettings
from smartsearch.agent import Limits, SearcherSettings
from smartsearch.agent.harness import HarnessSettings
from smartsearch.base import (
    Count,
    Natural,
    Settings,
)
from smartsearch.lab import ArmConfig, PretrainConfig
from smartsearch.llm import Hardware
from smartsearch.logs import LogFields
from smartsearch.runs import Stage
from smartsearch.synthesis import SynthesisConfig
from smartsearch.train import PROMPT_TOKENS, MonitoringSettings
from stages._sections import (
    AuditConfig,
    ClimbConfig,
    DataConfig,
    DpoConfig,
    EvalConfig,
    JudgeConfig,
    JudgeKind,
    ModelConfig,
    PolicyConfig,
    Port,
    ReaderConfig,
    ReferenceConfig,
    RetrieverConfig,
    RewardConfig,
    RewriterConfig,
    RlConfig,
    ServeAgentConfig,
    ServeConfig,
    SftConfig,
    SummariserConfig,
    TeacherConfig,
    WriterConfig,
)


class SearchConfig(Settings, frozen=True):
    """The sections that every command has: the run, its data and its retriever."""

    name: str
    run_dir: str
    from_run: str | None
    method: Literal["best", "paper"]
    seed: Annotated[int, Meta(ge=0, lt=2**32)]
    cache_dir: str
    max_outage_rate: Annotated[float, Meta(ge=0, lt=1)]
    hardware: Hardware
    data: DataConfig
    retriever: RetrieverConfig

    @property
    def needs_provenance(self) -> bool:
        """Whether passages must carry their source, date and author."""
        return bool(self.retriever.shows)


class JudgingConfig(SearchConfig, frozen=True):
    """The sections of a command that judges searches or answers."""

    model: ModelConfig
    teacher: TeacherConfig
    judge: JudgeConfig
    rewriter: RewriterConfig
    correctness: Literal["auto", "f1", "judge"]
    correct_f1: Annotated[float, Meta(gt=0, le=1)]
    traces: str | tuple[str, ...] | None
    tool_names: tuple[str, ...]
    query_arguments: tuple[str, ...]
    log_fields: LogFields

    @property
    def student(self) -> Path | None:
        """The folder of the distilled judge, if there is one."""
        if self.judge.path:
            return Path(self.judge.path)
        folders = (Path(run) / "judge/model" for run in (self.run_dir, self.from_run) if run)
        return next((folder for folder in folders if folder.is_dir()), None)

    @property
    def lacks_student(self) -> bool:
        return self.judge.kind == "student" and self.student is None

    @property
    def labeller(self) -> JudgeKind:
        """The judge that a student learns from."""
        if self.judge.kind != "student":
            return self.judge.kind
        by_teacher: dict[str, JudgeKind] = {"scripted": "evidence", "wordings": "gold"}
        return self.judge.teacher or by_teacher.get(self.teacher.kind, "teacher")

    @property
    def longest_context(self) -> int:
        """The most tokens that a served model must hold."""
        return self.judge.max_tokens + self.judge.reply_tokens + self.judge.thinking_tokens


class AgentConfig(JudgingConfig, frozen=True):
    """The sections of a command that runs an agent."""

    agent: Limits
    tools: dict[str, dict[str, Any]]
    policy: PolicyConfig
    summariser: SummariserConfig
    harness: HarnessSettings
    searcher: SearcherSettings
    reader: ReaderConfig
    eval: EvalConfig

    def __post_init__(self) -> None:
        if self.searcher.enabled and not (self.harness.is_plain and self.agent.context == "keep"):
            raise ValueError("searcher.enabled needs harness=plain and agent.context=keep")

    @property
    def longest_context(self) -> int:
        response = max(self.agent.response_tokens, self.eval.response_tokens)
        return max(PROMPT_TOKENS + response, super().longest_context)


class TrainingConfig(AgentConfig, frozen=True):
    """The sections of a command that trains, or that shows what was trained."""

    writer: WriterConfig
    reference: ReferenceConfig
    synthesis: SynthesisConfig
    fresh_questions: bool
    repair: RepairSettings
    reward: RewardConfig
    pretrain: PretrainConfig | None
    distill: DistillSettings
    sft: SftConfig
    dpo: DpoConfig
    rl: RlConfig
    watch: MonitoringSettings
    report_size: Count
    report_sealed: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rl.query_groups < 1:
            return
        if self.reward.custom:
            raise ValueError(
                "reward.custom scores whole rollouts, and with rl.query_groups=1 there are none. "
                "To score queries in your own way, use rl.advantage"
            )
        if self.rl.draws == "pass_rate" and not self.searcher.enabled:
            raise ValueError("rl.draws=pass_rate needs whole rollouts, so lower rl.query_groups")

    @property
    def pretraining(self) -> PretrainConfig | None:
        """The settings that pretrain the base model, unless `model.path` names another one."""
        is_pretrained_here = Path(self.model.path) == Path(self.run_dir, "base/model")
        return self.pretrain if is_pretrained_here else None

    @property
    def needs_provenance(self) -> bool:
        return super().needs_provenance or bool(self.reward.trust or self.reward.freshness)


class ServeCommand(SearchConfig, frozen=True):
    host: str
    port: Port
    serve: ServeConfig


class GradeCommand(JudgingConfig, frozen=True):
    audit: AuditConfig
    report_size: Count
    report_sealed: bool


class CalibrateCommand(JudgingConfig, frozen=True):
    sheets: tuple[str, ...]


class AgreementCommand(CalibrateCommand, frozen=True):
    raters: tuple[Literal[JudgeKind, "novelty"], ...] | None
    min_kappa: Annotated[float, Meta(ge=-1, le=1)] | None
    sheet_size: Count


class SynthesizeCommand(JudgingConfig, frozen=True):
    writer: WriterConfig
    reference: ReferenceConfig
    synthesis: SynthesisConfig


class EvaluateCommand(AgentConfig, frozen=True):
    predictions: str | None
    retriever_only: bool


class AskCommand(AgentConfig, frozen=True):
    question: str | None
    history: tuple[object, ...]


class ServeAgentCommand(AgentConfig, frozen=True):
    host: str
    port: Port
    serve: ServeAgentConfig


class CheckCommand(TrainingConfig, frozen=True):
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1)]
    planted: Natural


class ClimbCommand(TrainingConfig, frozen=True):
    climb: ClimbConfig

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.searcher.enabled or self.rl.query_groups == 1:
            raise ValueError("a climb harvests whole rollouts that end in an answer")


class AblateCommand(TrainingConfig, frozen=True):
    arm: ArmConfig | None = None  # The sweep gives each job its own.


class ReportCommand(TrainingConfig, frozen=True):
    runs: tuple[str, ...]


CONFIG_OF_COMMAND: dict[str, type[SearchConfig]] = {
    "index": SearchConfig,
    "serve": ServeCommand,
    "grade": GradeCommand,
    "agreement": AgreementCommand,
    "calibrate": CalibrateCommand,
    "synthesize": SynthesizeCommand,
    "evaluate": EvaluateCommand,
    "ladder": AgentConfig,
    "ask": AskCommand,
    "serve_agent": ServeAgentCommand,
    "check": CheckCommand,
    "climb": ClimbCommand,
    "ablate": AblateCommand,
    "report": ReportCommand,
    **dict.fromkeys(("pipeline", "sft", "dpo", "rl", "distill", "export"), TrainingConfig),
}
