"""Builds the retriever, and the wrappers around it."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from smartsearch.base import SmartSearchError, check_url, locate, read_key, reading
from smartsearch.llm import Budget
from smartsearch.retrieval import (
    Blocked,
    BlockList,
    Budgeted,
    Cached,
    CrossEncoder,
    HttpApi,
    HttpRetriever,
    Index,
    RateLimited,
    Reranked,
    Retriever,
    Retrying,
    Revised,
    Runs,
)
from smartsearch.runs import DiskStore
from stages import _run_info as run_info
from stages._build.plugins import build_plugin
from stages._build.sources import data
from stages._config import SearchConfig
from stages._loaded import Loaded, shared

_SERVICE_SECONDS = 24 * 3600


@shared
def index(config: SearchConfig, loaded: Loaded) -> Index:
    sources = data(config, loaded)
    find_corpus = (lambda: sources.corpus) if sources.has_corpus else None
    run = Path(config.run_dir).resolve()
    runs = Runs(run if loaded.run_cache else None, partial(_trained_on, run.parent))
    return Index(
        config.retriever,
        Path(config.cache_dir),
        find_corpus,
        sources.names_corpus,
        config.hardware.device,
        runs,
    )


def _trained_on(runs: Path, corpus: str) -> list[str]:
    """Return the run folders in `runs` whose last training searched this corpus."""
    found = []
    for folder in runs.glob("*/"):
        with suppress(OSError, SmartSearchError):  # It need not be ours.
            info = run_info.read(folder)
            if info and info.inputs.get("corpus") == corpus:
                found.append(str(folder))
    return found


@shared
def retriever(config: SearchConfig, loaded: Loaded) -> Retriever:
    """Build the whole retriever. The cache is outside the limits, so a cached search is free."""
    settings = config.retriever
    found = live_retriever(config, loaded)
    is_known = settings.is_local or settings.revision
    folder = Path(config.cache_dir) if is_known else loaded.run_cache
    # Stored searches would keep the text that is later deleted from a folder of documents.
    if (
        settings.cache
        and folder
        and not (settings.is_local and index(config, loaded).follows_folder)
    ):
        store = DiskStore(folder / "searches", None if is_known else _SERVICE_SECONDS)
        found = Cached(found, store, config.needs_provenance)
    return Blocked(found, BlockList(settings.block), settings.top_k) if settings.block else found


def live_retriever(config: SearchConfig, loaded: Loaded) -> Retriever:
    """Build the retriever without its cache and block list. Its rate limit also covers retries."""
    settings = config.retriever
    service = _api(config)[0] if settings.kind == "http" else settings.url
    service = service or " ".join(settings.command) or "the index"
    found = source(config, loaded)
    if settings.reranker:
        reranker = CrossEncoder(settings.reranker, config.hardware.device)
        found = Reranked(found, reranker, settings.depth)
    if settings.requests_per_minute:
        clock = DiskStore(Path(config.cache_dir, "pace"))
        found = RateLimited(found, settings.requests_per_minute, clock, service)
    found = Retrying(found, settings.patience)
    if settings.price:
        ledger = Path(config.run_dir) / "spending.json"
        budget = Budget(ledger, f"Searching {service}", settings.max_cost)
        found = Budgeted(found, budget, settings.price / 1000)
    return found


@shared
def source(config: SearchConfig, loaded: Loaded) -> Retriever:
    """Build the index or the service itself, under the `revision` that the user gave it."""
    found = _index_or_service(config, loaded)
    return Revised(found, config.retriever.revision) if config.retriever.revision else found


def _index_or_service(config: SearchConfig, loaded: Loaded) -> Retriever:
    settings = config.retriever
    if settings.is_local:
        return index(config, loaded)
    if settings.kind == "custom":
        custom: Retriever = build_plugin("retriever.custom", settings.custom, "search")
        return custom
    key = read_key(settings.api_key_env, "retriever.api_key_env")
    if settings.kind == "http":
        url, api = _api(config)
        return HttpRetriever(api, url, key, settings.timeout, settings.concurrency)
    from smartsearch.retrieval.mcp import McpRetriever

    server = settings.url or settings.command
    if not server:
        raise SmartSearchError("retriever=mcp needs retriever.url= or retriever.command=.")
    return McpRetriever(
        server,
        settings.tool,
        _fields(config),
        key,
        settings.api_key_env,
        settings.timeout,
        settings.concurrency,
    )


def _fields(config: SearchConfig) -> HttpApi | None:
    """Return `retriever.api`, which the config holds itself or names a YAML file for."""
    api = config.retriever.api
    if not isinstance(api, str):
        return api
    with reading(api):
        return msgspec.yaml.decode(locate(api).read_bytes(), type=HttpApi)


def _api(config: SearchConfig) -> tuple[str, HttpApi]:
    api = _fields(config)
    if api is None:
        raise SmartSearchError("retriever=http needs retriever.api=, a YAML file of its fields.")
    url = config.retriever.url or api.url
    if not url:
        raise SmartSearchError("This retriever needs retriever.url=.")
    with reading("retriever.api"):
        check_url(url, "url")
    return url, api
