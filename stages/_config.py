"""The shape of the config. `conf/common.yaml` has the values, and says what each key means."""

from pathlib import Path
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, field

from judge import RewardRule
from judge._faults import LimitedShare
from judge._distillation.parts import DistillSettings
from judge._fine_filter import FineFilterSettings
from rewriter._method import RepairSettings
from smartsearch.agent import Limits
from smartsearch.agent._tags import ProtocolName
from smartsearch.agent.harness._settings import HarnessSettings
from smartsearch.base._api_keys import VariableName, check_url
from smartsearch.base._settings import Count, Natural, NonNegative, Positive, Settings, Share
from smartsearch.data._sources import DataSettings
from smartsearch.lab._pretraining import PretrainConfig
from smartsearch.llm import Hardware
from smartsearch.llm._endpoint import LlmSettings
from smartsearch.retrieval._http import HttpApi
from smartsearch.retrieval._retriever import IndexSettings, ServerLimits
from smartsearch.synthesis._synthesizer import SynthesisConfig
from smartsearch.train import GrpoSettings, TrainSettings
from smartsearch.train._jobs import MonitoringSettings

LabellingKind = Literal[
    "evidence", "reader", "cross_encoder", "local", "endpoint", "teacher", "custom"
]
JudgeKind = Literal[LabellingKind, "student"]
Stage = Literal["sft", "dpo", "rl"]
STAGES: Final[tuple[Stage, ...]] = ("sft", "dpo", "rl")


class ModelConfig(Settings, frozen=True):
    path: str
    instructions: str
    protocol: ProtocolName | None
    prompt: str | None


class PolicyConfig(LlmSettings, frozen=True):
    kind: Literal["local", "endpoint"]
    instructions: str | None
    native_tools: bool
    context_tokens: Annotated[int, Meta(ge=64)]


class TeacherConfig(LlmSettings, frozen=True):
    kind: Literal["scripted", "local", "endpoint"]
    instructions: str | None
    native_tools: bool
    temperature: NonNegative | None
    top_p: Annotated[float, Meta(gt=0, le=1)]
    careless_rate: Share
    fault_rate: Share
    reasons: bool
    unskilled_rate: Share


class JudgeConfig(LlmSettings, frozen=True):
    kind: JudgeKind
    custom: dict[str, Any] | None
    rounds: bool
    max_repeated: Natural
    show_answer: bool
    instructions: str | None
    max_tokens: Count
    reply_tokens: Count
    threshold: Share | None
    calibration: str | None
    cross_encoder: str
    reader: str
    path: str | None
    teacher: LabellingKind | None


class RewriterConfig(LlmSettings, frozen=True):
    kind: Literal["judge", "teacher", "evidence", "local", "endpoint", "custom"]
    custom: dict[str, Any] | None
    candidates: Count


class RewardConfig(RewardRule, frozen=True):
    custom: dict[str, Any] = field(default_factory=dict)


class WriterConfig(LlmSettings, frozen=True):
    kind: Literal["facts", "teacher", "local", "endpoint"]


class ReferenceConfig(LlmSettings, frozen=True):
    kind: Literal["writer", "teacher", "local", "endpoint"]


class SummariserConfig(LlmSettings, frozen=True):
    kind: Literal["teacher", "local", "endpoint"] | None


class EvalConfig(Settings, frozen=True):
    split: Literal["eval", "valid"]
    max_searches: Count
    response_tokens: Count
    baselines: tuple[Literal["closed_book", "retrieve_once"], ...]
    slice_by: tuple[str, ...]
    write_runs: bool


class WorldConfig(Settings, frozen=True):
    seed: int
    train: Count
    eval: Count
    hops: Annotated[int, Meta(ge=2)]
    namesake_share: Share
    namesakes: Annotated[int, Meta(ge=0, le=15)]
    most_hops: Annotated[int, Meta(ge=2)] | None = None
    disputed_share: Share = 0.0
    planted_share: Share = 0.0
    long_share: Share = 0.0


class DataConfig(DataSettings, frozen=True):
    pages: str | None
    facts: tuple[str, ...]
    world: WorldConfig | None


class RetrieverConfig(IndexSettings, frozen=True):
    custom: dict[str, Any] | None
    top_k: Count
    passage_words: Count | None
    extracts: bool
    shows: tuple[Literal["source", "date", "author"], ...]
    reranker: str | None
    url: str | None
    command: tuple[str, ...]
    tool: str
    revision: str | int | None
    api: HttpApi | str | None
    api_key_env: VariableName | None
    concurrency: Count
    timeout: Positive
    patience: NonNegative
    cache: bool
    requests_per_minute: Positive | None
    price: NonNegative
    max_cost: NonNegative | None
    block: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.max_cost is not None and not self.price:
            raise ValueError("max_cost needs price")
        if self.url is not None:
            check_url(self.url, "url")
            if self.kind not in ("http", "mcp"):
                raise ValueError("url needs retriever=search_r1, smartsearch, serper, http or mcp")
        if self.command and (self.kind != "mcp" or self.url):
            raise ValueError("command needs retriever=mcp, and no url")

    @property
    def is_local(self) -> bool:
        return self.kind not in ("http", "mcp", "custom")

    @property
    def matches_words(self) -> bool:
        return self.kind in ("bm25", "hybrid")


class ServeConfig(ServerLimits, frozen=True):
    """`stages.serve` and `stages.serve_agent` each show the keys that they read."""

    token_env: VariableName | None = None
    cached_queries: Natural = 0
    name: str = "smartsearch"
    log: str | None = None
    max_question_characters: Count = 4000
    max_requests: Count = 256
    max_seconds: Positive = 600


class AuditConfig(Settings, frozen=True):
    rewrites: Natural = 200
    slice_by: tuple[str, ...] = ()
    at_most: dict[LimitedShare, Share | None] = field(default_factory=dict)


class SftConfig(Settings, frozen=True):
    questions: Count | None
    samples: Count
    screen_queries: bool
    screen_turns: bool
    drop_loops: bool
    drop_duplicates: bool
    least_calls: Natural
    fine_filter: FineFilterSettings
    headroom_questions: Natural
    lora_rank: Natural
    train: TrainSettings


class DpoConfig(Settings, frozen=True):
    questions: Count | None
    samples: Count
    rewrite: bool
    rank_by_queries: bool
    at_fork: bool
    likelihood: NonNegative
    beta: Positive
    lora_rank: Count
    train: TrainSettings


class RlConfig(GrpoSettings, frozen=True, forbid_unknown_fields=True):
    questions: Count
    attempts: Natural
    wave: Count
    branches: Natural
    valid_questions: Natural
    advantage: dict[str, Any] = field(default_factory=dict)
    credit: Literal["auto", "trajectory", "verdict", "information_gain"] = "trajectory"
    likelihood: NonNegative = 0.0
    draws: Literal["uniform", "pass_rate"] = "uniform"

    def __post_init__(self) -> None:
        if self.credit == "information_gain" and self.partial_rollouts:
            raise ValueError(
                "credit=information_gain needs oversample=1, so that one model scores every turn"
            )


class ClimbConfig(Settings, frozen=True):
    rounds: Count
    most_pass_rate: Share
    least_calls: Natural
    least_pool: Count
    harder: Natural
    train: TrainSettings


class PublishedScores(Settings, frozen=True):
    em: float
    f1: float


class ArmConfig(Settings, frozen=True):
    """It is scored after `stage`, and compared with the arms that it is `against`."""

    stage: Stage
    against: tuple[str, ...] = ()
    published: PublishedScores | None = None
    skips: tuple[Stage, ...] = ()

    @property
    def stages(self) -> list[Stage]:
        earlier = STAGES[: STAGES.index(self.stage)]
        return [*(stage for stage in earlier if stage not in self.skips), self.stage]


class Config(Settings, frozen=True):
    name: str
    run_dir: str
    from_run: str | None
    method: Literal["best", "paper"]
    seed: Annotated[int, Meta(ge=0, lt=2**32)]
    cache_dir: str
    max_outage_rate: Annotated[float, Meta(ge=0, lt=1)]
    model: ModelConfig
    data: DataConfig
    retriever: RetrieverConfig
    agent: Limits
    tools: dict[str, dict[str, Any]]
    policy: PolicyConfig
    teacher: TeacherConfig
    judge: JudgeConfig
    rewriter: RewriterConfig
    repair: RepairSettings
    fresh_questions: bool
    writer: WriterConfig
    reference: ReferenceConfig
    summariser: SummariserConfig
    synthesis: SynthesisConfig
    correctness: Literal["f1", "judge"]
    correct_f1: Annotated[float, Meta(gt=0, le=1)]
    reward: RewardConfig
    traces: str | tuple[str, ...] | None
    tool_names: tuple[str, ...]
    query_arguments: tuple[str, ...]
    pretrain: PretrainConfig | None
    distill: DistillSettings
    sft: SftConfig
    dpo: DpoConfig
    rl: RlConfig
    climb: ClimbConfig
    eval: EvalConfig
    harness: HarnessSettings
    report_size: Count
    report_sealed: bool
    watch: MonitoringSettings
    hardware: Hardware
    # Keys that single commands add.
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1)] = STAGES
    question: str | None = None
    predictions: str | None = None
    retriever_only: bool = False
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8000
    serve: ServeConfig | None = None
    audit: AuditConfig = field(default_factory=AuditConfig)
    runs: tuple[str, ...] = ()
    sheets: tuple[str, ...] = ()
    raters: tuple[Literal[JudgeKind, "novelty"], ...] | None = None
    min_kappa: Annotated[float, Meta(ge=-1, le=1)] | None = None
    sheet_size: Count = 100
    arm: ArmConfig | None = None

    @property
    def pretraining(self) -> PretrainConfig | None:
        """It gives way as soon as `model.path` names another model."""
        is_own = Path(self.model.path) == Path(self.run_dir, "base/model")
        return self.pretrain if is_own else None

    @property
    def needs_provenance(self) -> bool:
        return bool(self.retriever.shows or self.reward.trust or self.reward.freshness)

    @property
    def student(self) -> Path | None:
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
        return self.judge.teacher or ("evidence" if self.teacher.kind == "scripted" else "teacher")
