"""A run's index and search tool."""

from functools import cached_property
from pathlib import Path

from smartsearch.agent.search_tool import SearchTool
from smartsearch.llm.checkpoints import model_identity
from smartsearch.retrieval.dense import DenseRetriever, write_vectors
from smartsearch.retrieval.encoder import Encoder
from smartsearch.retrieval.index_cache import ensure_index
from smartsearch.retrieval.retriever import Retriever
from stages.wiring.config import Config
from stages.wiring.data import Data


class Search:
    def __init__(self, config: Config, data: Data) -> None:
        self._config = settings = config.retriever
        self._cache = Path(config.cache_dir)
        self._data = data
        self._encoder = Encoder(
            settings.encoder,
            settings.query_prefix,
            settings.passage_prefix,
            settings.max_tokens,
            config.hardware.device,
        )

    @cached_property
    def index(self) -> Path:
        """The index's folder. It is built on first need."""
        if self._config.kind == "bm25":
            from smartsearch.retrieval.bm25 import write_bm25

            return ensure_index(self._cache, self._data.corpus, {"kind": "bm25"}, write_bm25)
        encoder = self._encoder
        settings = {
            "kind": "e5",
            "encoder": model_identity(encoder.model),
            "query_prefix": encoder.query_prefix,
            "passage_prefix": encoder.passage_prefix,
            "max_tokens": encoder.max_tokens,
        }
        return ensure_index(
            self._cache,
            self._data.corpus,
            settings,
            lambda folder, store: write_vectors(folder, store, encoder),
        )

    @property
    def identity(self) -> object:
        return self.index.name, self._config.top_k, self._config.passage_words

    @cached_property
    def tool(self) -> SearchTool:
        return SearchTool(self._retriever(), self._config.top_k, self._config.passage_words)

    def _retriever(self) -> Retriever:
        if self._config.kind == "bm25":
            from smartsearch.retrieval.bm25 import Bm25Retriever

            return Bm25Retriever(self.index)
        return DenseRetriever(self.index, self._encoder)
