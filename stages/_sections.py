"""The types of the config's sections.

`conf/common.yaml` has the values, and says what each key means.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from judge import FineFilterSettings, LimitedShare, RewardRule
from smartsearch.agent import ProtocolName
from smartsearch.base import (
    Count,
    Natural,
    NonNegative,
    Positive,
    Settings,
    Share,
    VariableName,
    check_url,
)
from smartsearch.data import DataSettings
from smartsearch.llm import LlmSettings
from smartsearch.retrieval import HttpApi, IndexSettings, ServerLimits
from smartsearch.train import GrpoSettings, TrainSettings

LabellingKind = Literal[
    "evidence", "gold", "reader", "cross_encoder", "local", "endpoint", "teacher", "custom"
]
JudgeKind = Literal[LabellingKind, "student"]
Port = Annotated[int, Meta(ge=0, le=65535)]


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
    kind: Literal["scripted", "wordings", "local", "endpoint"]
    instructions: str | None
    native_tools: bool
    temperature: NonNegative | None
    top_p: Annotated[float, Meta(gt=0, le=1)]
    careless_rate: Share
    fault_rate: Share
    reasons: bool
    unskilled_rate: Share
    guided: bool = False
    stand_in: bool = False

    @property
    def is_model(self) -> bool:
        return self.kind in ("local", "endpoint")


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
    second_opinion: Literal["local", "endpoint"] | None = None
    guided: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.second_opinion and self.kind not in ("reader", "cross_encoder", "custom"):
            raise ValueError("second_opinion is for judge=reader, cross_encoder or custom")


class RewriterConfig(LlmSettings, frozen=True):
    kind: Literal["judge", "teacher", "evidence", "wordings", "local", "endpoint", "custom"]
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


class ReaderConfig(LlmSettings, frozen=True):
    kind: Literal["local", "endpoint"] | None


class EvalConfig(Settings, frozen=True):
    split: Literal["eval", "valid"]
    max_searches: Count
    response_tokens: Count
    baselines: tuple[Literal["closed_book", "retrieve_once"], ...]
    slice_by: tuple[str, ...]
    support: bool
    write_runs: bool
    teacher: bool = False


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
    synthesize: bool = False

    @property
    def synthesizes(self) -> bool:
        """Whether the run writes its own training questions."""
        return self.synthesize and bool(self.corpus) and not self.train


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


class ServeConfig(ServerLimits, frozen=True, kw_only=True):
    token_env: VariableName | None
    cached_queries: Natural
    max_seconds: Positive


class ServeAgentConfig(Settings, frozen=True):
    name: str
    token_env: VariableName | None
    log: str | None
    cite: bool
    link_base: str | None
    link_suffix: str | None
    max_body_kb: Count
    max_question_characters: Count
    max_requests: Count
    max_seconds: Positive
    max_k: Count
    max_queries: Count

    def __post_init__(self) -> None:
        if self.link_base:
            check_url(self.link_base, "serve.link_base")
        elif self.link_suffix is not None:
            raise ValueError("link_suffix needs serve.link_base")


class AuditConfig(Settings, frozen=True):
    rewrites: Natural = 200
    slice_by: tuple[str, ...] = ()
    allow_empty_questions: bool = False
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
    query_groups: Natural
    rank_by_queries: bool
    at_fork: bool
    likelihood: NonNegative
    beta: Positive
    lora_rank: Count
    train: TrainSettings

    def __post_init__(self) -> None:
        if self.query_groups == 1:
            raise ValueError("query_groups is a group's size here, and a pair needs two queries")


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
    query_groups: Share = 0.0

    @property
    def replays(self) -> bool:
        """Whether some groups hold branches, which need a rewriter."""
        return self.branches > 0 and self.query_groups < 1

    def __post_init__(self) -> None:
        if self.credit == "information_gain" and self.partial_rollouts:
            raise ValueError(
                "credit=information_gain needs oversample=1, so that one model scores every turn"
            )
        if self.query_groups and self.uses_verls_advantage:
            raise ValueError("query_groups have their own advantage, so verl's cannot be chosen")


class ClimbConfig(Settings, frozen=True):
    rounds: Count
    most_pass_rate: Share
    least_calls: Natural
    least_pool: Count
    harder: Natural
    train: TrainSettings
