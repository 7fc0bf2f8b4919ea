"""The interface to anything that can be searched."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

import msgspec
from msgspec import Meta, Struct

from smartsearch.base._settings import Count, Natural, Settings
from smartsearch.records import Passage

MAX_QUERY_CHARACTERS = 2000


class Hit(Struct, frozen=True):
    passage: Passage
    score: float


class Retriever(Protocol):
    async def search(self, query: str, k: int) -> list[Hit]:
        """Up to `k` hits, the best first.

        Raises `OutageError` where a service does not answer, and `RefusedQueryError` where it
        turns down this one query.
        """


class IndexSettings(Settings, frozen=True, kw_only=True):
    """`conf/common.yaml` says what each key means, under `retriever`."""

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
    max_body_kb: Count = 8192
    max_queries: Count = 4096
    max_k: Count = 100


def open_index(folder: str | Path, corpus: str | None = None, **keys: Any) -> Retriever:
    """The index in `folder`, by the `keys` of `retriever`. Given a `corpus`, it is built there."""
    from smartsearch.retrieval._corpus import Corpus
    from smartsearch.retrieval._index import Index
    from smartsearch.retrieval._index_folder import IndexFolder

    own = IndexFolder(Path(folder)).settings
    settings = msgspec.convert({"index": str(folder), **own, **keys}, IndexSettings)
    read = partial(Corpus.from_source, corpus, cache=Path(folder, ".cache")) if corpus else None
    index = Index(settings, Path(folder), read, names_corpus=bool(corpus))
    (index.update if corpus else index.build)()
    return index
