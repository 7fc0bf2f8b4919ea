"""Builds the retriever, and the wrappers around it."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from smartsearch.base import SmartSearchError
from smartsearch.base._api_keys import check_url, read_key
from smartsearch.base._files import locate, reading
from smartsearch.llm._usage import Budget
from smartsearch.retrieval import Retriever
from smartsearch.retrieval import _guards as guards
from smartsearch.retrieval._blocking import Blocked, BlockList
from smartsearch.retrieval._cached_indexes import Runs
from smartsearch.retrieval._http import HttpApi, HttpRetriever
from smartsearch.retrieval._index import Index
from smartsearch.retrieval._ranking import CrossEncoder, Reranked
from smartsearch.runs._cache import DiskStore
from stages._build.plugins import build_plugin
from stages._build.sources import data
from stages._cli import run_info
from stages._config import Config
from stages._loaded import Loaded, shared

_SERVICE_SECONDS = 24 * 3600


@shared
def index(config: Config, loaded: Loaded) -> Index:
    given = data(config, loaded)
    find_corpus = (lambda: given.corpus) if given.has_corpus else None
    cache, device = Path(config.cache_dir), config.hardware.device
    run = Path(config.run_dir).resolve()
    runs = Runs(run if loaded.run_cache else None, partial(_trained_on, run.parent))
    return Index(config.retriever, cache, find_corpus, given.names_corpus, device, runs)


def _trained_on(runs: Path, corpus: str) -> list[str]:
    """The run folders in `runs` whose last training searched this corpus."""
    found = []
    for folder in runs.glob("*/"):
        with suppress(OSError, SmartSearchError):  # It need not be ours.
            info = run_info.read(folder)
            if info and info.inputs.get("corpus") == corpus:
                found.append(str(folder))
    return found


@shared
def retriever(config: Config, loaded: Loaded) -> Retriever:
    """A cached search is free and unpaced, and a block list costs nothing."""
    settings, found = config.retriever, live_retriever(config, loaded)
    is_known = settings.is_local or settings.revision
    folder = Path(config.cache_dir) if is_known else loaded.run_cache
    if settings.cache and folder:
        store = DiskStore(folder / "searches", None if is_known else _SERVICE_SECONDS)
        found = guards.Cached(found, store, config.needs_provenance)
    return Blocked(found, BlockList(settings.block), settings.top_k) if settings.block else found


def live_retriever(config: Config, loaded: Loaded) -> Retriever:
    """With no cache. Each retry is paced."""
    settings = config.retriever
    service = _api(config)[0] if settings.kind == "http" else settings.url
    service = service or " ".join(settings.command) or "the index"
    found = source(config, loaded)
    if settings.reranker:
        reranker = CrossEncoder(settings.reranker, config.hardware.device)
        found = Reranked(found, reranker, settings.depth)
    if rate := settings.requests_per_minute:
        found = guards.RateLimited(found, rate, DiskStore(Path(config.cache_dir, "pace")), service)
    found = guards.Retrying(found, settings.patience)
    if settings.price:
        ledger = Path(config.run_dir) / "spending.json"
        budget = Budget(ledger, f"Searching {service}", settings.max_cost)
        found = guards.Budgeted(found, budget, settings.price / 1000)
    return found


@shared
def source(config: Config, loaded: Loaded) -> Retriever:
    """Build the index or the service itself, under the `revision` that the user gave it."""
    found = _index_or_service(config, loaded)
    return guards.Revised(found, config.retriever.revision) if config.retriever.revision else found


def _index_or_service(config: Config, loaded: Loaded) -> Retriever:
    if (settings := config.retriever).is_local:
        return index(config, loaded)
    if settings.kind == "custom":
        own: Retriever = build_plugin("retriever.custom", settings.custom, "search")
        return own
    key = read_key(settings.api_key_env, "retriever.api_key_env")
    limits = (settings.timeout, settings.concurrency)
    if settings.kind == "http":
        url, api = _api(config)
        return HttpRetriever(api, url, key, *limits)
    from smartsearch.retrieval._mcp import McpRetriever

    if not (server := settings.url or settings.command):
        raise SmartSearchError("retriever=mcp needs retriever.url= or retriever.command=.")
    return McpRetriever(server, settings.tool, _fields(config), key, settings.api_key_env, *limits)


def _fields(config: Config) -> HttpApi | None:
    if not isinstance(api := config.retriever.api, str):
        return api
    with reading(api):
        return msgspec.yaml.decode(locate(api).read_bytes(), type=HttpApi)


def _api(config: Config) -> tuple[str, HttpApi]:
    if (api := _fields(config)) is None:
        raise SmartSearchError("retriever=http needs retriever.api=, a YAML file of its fields.")
    if not (url := config.retriever.url or api.url):
        raise SmartSearchError("This retriever needs retriever.url=.")
    with reading("retriever.api"):
        check_url(url, "url")
    return url, api
