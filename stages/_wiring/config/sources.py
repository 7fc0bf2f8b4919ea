"""The questions, the corpus and the retriever."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from smartsearch._keys import VariableName, check_url
from smartsearch._retrieval.http_api import HttpApi
from smartsearch._retrieval.retriever import ServerLimits
from stages._wiring.config.fields import Count, Natural, Positive, Section, Share


class WorldConfig(Section, frozen=True):
    seed: int
    train: Count
    eval: Count
    hops: Annotated[int, Meta(ge=2)]
    namesake_share: Share
    namesakes: Annotated[int, Meta(ge=0, le=15)]


class DataConfig(Section, frozen=True):
    train: str | None
    valid: str | None
    eval: str | None
    sets: dict[Annotated[str, Meta(pattern=r"^\w[\w-]*$")], str]
    corpus: str | None
    columns: dict[Literal["id", "question", "answer", "title", "text", "prediction"], str | None]
    cut_words: Count
    cut_rows: bool
    qrels: str | None
    pages: str | None
    facts: tuple[str, ...]
    limit: Count | None
    valid_share: Share
    overlap: Literal["refuse", "drop", "allow"]
    world: WorldConfig | None


class RetrieverConfig(Section, frozen=True):
    kind: Literal["e5", "bm25", "hybrid", "http", "custom"]
    custom: dict[str, Any] | None
    top_k: Count
    passage_words: Count | None
    encoder: str
    query_prefix: str
    passage_prefix: str
    max_tokens: Count
    index: str | None
    prebuilt: tuple[str, ...]
    compress_above: Natural
    probe_share: Annotated[float, Meta(gt=0, le=1)]
    candidates: Count
    reranker: str | None
    depth: Count
    url: str | None
    revision: str | int | None
    api: HttpApi | str | None
    api_key_env: VariableName | None
    concurrency: Count
    timeout: Positive
    patience: Annotated[float, Meta(ge=0)]
    cache: bool
    requests_per_minute: Positive | None
    price: Annotated[float, Meta(ge=0)]
    max_cost: Annotated[float, Meta(ge=0)] | None
    block: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.max_cost is not None and not self.price:
            raise ValueError("max_cost needs price")
        if self.url is not None:
            check_url(self.url, "url")
            if self.kind != "http":
                raise ValueError("url needs retriever=search_r1, smartsearch, serper or http")


class ServeConfig(ServerLimits, frozen=True):
    token_env: VariableName | None
    cached_queries: Natural


class SynthesisConfig(Section, frozen=True):
    hops: Annotated[int, Meta(ge=2, le=12)]
    questions: Count | None
    candidates: Count | None
    eval_share: Share
    wave: Count
    pages: Count
    links: Count
    reply_tokens: Count
