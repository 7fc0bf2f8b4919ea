"""A run's retriever: where its hits come from, and the wrappers around that."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import msgspec

from smartsearch._agent.search_tool import SearchTool
from smartsearch._console import say
from smartsearch._data.files import locate, reading
from smartsearch._errors import SmartSearchError
from smartsearch._hashing import digest
from smartsearch._keys import check_url, read_key
from smartsearch._llm.checkpoints import model_identity
from smartsearch._llm.spending import Budget
from smartsearch._retrieval import guards
from smartsearch._retrieval.blocking import Blocked, BlockList
from smartsearch._retrieval.cross_encoder import CrossEncoder
from smartsearch._retrieval.http_api import HttpApi
from smartsearch._retrieval.http_client import HttpRetriever
from smartsearch._retrieval.ranking import Hybrid, Reranked
from smartsearch._retrieval.retriever import Retriever, ServerLimits
from smartsearch._runs.cache import DiskStore
from smartsearch._runs.outages import OutageMeter
from smartsearch._text import WORDS_VERSION
from stages._wiring.config.root import Config
from stages._wiring.data import Data
from stages._wiring.indexing import Indexing
from stages._wiring.plugins import build_plugin, plugin_identity

_SHARED_URL, _SHARED_TOKEN = "SMARTSEARCH_SHARED_URL", "SMARTSEARCH_SHARED_TOKEN"
_SHARED_API = HttpApi({"query": "{query}", "top_n": "{k}"}, "@", route="/search")
_SERVICE_SECONDS = 24 * 3600
_SHARED_TIMEOUT = 3600  # It is our own parent, which may be slow and cannot be gone.


class Search:
    def __init__(self, config: Config, data: Data, run_cache: Path | None) -> None:
        self._run_cache = run_cache
        self._config = config
        self._settings = config.retriever
        self._data = data
        self.is_local = config.retriever.kind not in ("http", "custom")
        self.matches_words = config.retriever.kind in ("bm25", "hybrid")
        self.indexing = Indexing(config, data)

    @property
    def is_configured(self) -> bool:
        return bool(not self.is_local or self._settings.index or self._data.has_corpus)

    def prepare(self) -> None:
        """Builds the index, or finds what is wrong with a service's settings."""
        if not self.is_local:
            _ = self.retriever
            return
        self.indexing.build()
        if (k := self._settings.top_k) > (size := len(self.indexing.store)):
            say(f"retriever.top_k={k} is above the corpus's {size} passages, so all are shown.")

    @property
    def identity(self) -> object:
        settings = self._settings
        return self._ranking_identity, settings.block, settings.top_k, settings.passage_words

    @property
    def results_identity(self) -> object:
        """For scores. `identity` leaves out BM25's words, which are no cause to train again."""
        return (self.identity, WORDS_VERSION) if self.matches_words else self.identity

    @property
    def corpus(self) -> str:
        """A hash of what is searched. A service is known by its address and its revision."""
        return digest(self.indexing.corpus if self.is_local else self._ranking_identity[1])

    @cached_property
    def tool(self) -> SearchTool:
        refusals = OutageMeter("the retriever", self._config.max_outage_rate)
        return SearchTool(
            self.retriever, self._settings.top_k, self._settings.passage_words, refusals
        )

    @cached_property
    def retriever(self) -> Retriever:
        """A cached search is free and unpaced, and a block list costs nothing."""
        settings, found = self._settings, self.live
        is_known = self.is_local or settings.revision
        folder = Path(self._config.cache_dir) if is_known else self._run_cache
        if settings.cache and folder:
            store = DiskStore(folder / "searches", None if is_known else _SERVICE_SECONDS)
            words = [WORDS_VERSION] * self.matches_words
            found = guards.Cached(found, store, (*self._ranking_identity, *words))
        return (
            Blocked(found, BlockList(settings.block), settings.top_k) if settings.block else found
        )

    @cached_property
    def live(self) -> Retriever:
        """With no cache. Each retry is paced."""
        settings, cache = self._settings, Path(self._config.cache_dir)
        service = self._url if settings.kind == "http" else "the index"
        found = self._shared() or self._source
        if rate := settings.requests_per_minute:
            found = guards.Paced(found, rate, DiskStore(cache / "pace"), service)
        found = guards.Patient(found, settings.patience)
        if settings.price:
            ledger = Path(self._config.run_dir) / "spending.json"
            budget = Budget(ledger, f"Searching {service}", settings.max_cost)
            found = guards.Metered(found, budget, settings.price / 1000)
        return found

    @contextmanager
    def share(self) -> Iterator[dict[str, str]]:
        """Serves the index to child processes that have the yielded variables."""
        if not self.is_local:
            yield {}
            return
        from smartsearch._retrieval.hosting import serving
        from smartsearch._retrieval.server import make_app

        k, token = self._settings.top_k, secrets.token_urlsafe()
        limits = ServerLimits(max_body_kb=64, max_queries=1, max_k=2 * k)
        with serving(make_app(self._source, limits, k, token=token)) as url:
            yield {_SHARED_URL: url, _SHARED_TOKEN: token}

    def _shared(self) -> Retriever | None:
        if not (url := os.environ.get(_SHARED_URL)):
            return None
        return HttpRetriever(_SHARED_API, url, os.environ[_SHARED_TOKEN], _SHARED_TIMEOUT)

    @cached_property
    def _source(self) -> Retriever:
        settings, index = self._settings, self.indexing
        found: Retriever
        if settings.kind == "http":
            key = read_key(settings.api_key_env, "retriever.api_key_env")
            found = HttpRetriever(self._api, self._url, key, settings.timeout, settings.concurrency)
        elif settings.kind == "custom":
            found = build_plugin("retriever", settings.custom, "search")
        elif settings.kind == "hybrid":
            found = Hybrid((index.dense(), index.keywords()), settings.depth)
        else:
            found = index.dense() if settings.kind == "e5" else index.keywords()
        if not settings.reranker:
            return found
        model = CrossEncoder(settings.reranker, self._config.hardware.device)
        return Reranked(found, model, settings.depth)

    @property
    def _ranking_identity(self) -> tuple[object, ...]:
        settings = self._settings
        if settings.kind == "custom":
            source = plugin_identity("retriever", settings.custom)
        else:
            source = self.indexing.identity if self.is_local else (self._url, self._api)
        source = (source, settings.revision) if settings.revision else source
        reranker = settings.reranker and model_identity(settings.reranker)
        depth = (reranker or settings.kind == "hybrid") and settings.depth
        return settings.kind, source, reranker, depth

    @cached_property
    def _api(self) -> HttpApi:
        api = self._settings.api
        if api is None:
            raise SmartSearchError(
                "retriever=http needs retriever.api=, a YAML file of its fields."
            )
        if isinstance(api, HttpApi):
            return api
        with reading(api):
            return msgspec.yaml.decode(locate(api).read_bytes(), type=HttpApi)

    @property
    def _url(self) -> str:
        if not (url := self._settings.url or self._api.url):
            raise SmartSearchError("This retriever needs retriever.url=.")
        with reading("retriever.api"):
            check_url(url, "url")
        return url
