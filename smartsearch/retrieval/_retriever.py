"""The interface to anything that can be searched."""

from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

from smartsearch.base._settings import Count, Natural, Settings
from smartsearch.records import Passage

MAX_QUERY_CHARACTERS = 2000


class Hit(Struct, frozen=True):
    passage: Passage
    score: float


class Retriever(Protocol):
    async def search(self, query: str, k: int) -> list[Hit]:
        """Return up to `k` hits, the best first.

        Raises `OutageError` where a service does not answer, and `RefusedQueryError` where it
        turns down this one query.
        """


class IndexSettings(Settings, frozen=True, kw_only=True):
    """The settings of a local index. `conf/common.yaml` explains each, under `retriever`."""

    kind: Literal["e5", "bm25", "hybrid", "http", "mcp", "custom"] = "e5"
    encoder: str = "intfloat/e5-base-v2"
    query_prefix: str = "query: "
    passage_prefix: str = "passage: "
    max_tokens: Count = 512
    index: str | None = None
    prebuilt: tuple[str, ...] = ()
    compress_above: Natural = 100_000
    probe_share: Annotated[float, Meta(gt=0, le=1)] = 0.25
    candidates: Count = 400
    depth: Count = 20


class ServerLimits(Settings, frozen=True):
    """The most that one request may ask of the retrieval server."""

    max_body_kb: Count = 8192
    max_queries: Count = 4096
    max_k: Count = 100
