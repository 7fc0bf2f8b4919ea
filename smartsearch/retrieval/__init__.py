"""Retrievers, indexes and the server."""

from smartsearch.retrieval._opening import open_index
from smartsearch.retrieval._retriever import Hit, Retriever

__all__ = ["Hit", "Retriever", "open_index"]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.retrieval._blocking import Blocked, BlockList
from smartsearch.retrieval._cached_indexes import Runs
from smartsearch.retrieval._corpus import PASSAGE_COLUMNS
from smartsearch.retrieval._guards import Budgeted, Cached, RateLimited, Retrying, Revised
from smartsearch.retrieval._http import HttpApi, HttpRetriever
from smartsearch.retrieval._index import Index
from smartsearch.retrieval._index_folder import ENCODING, IndexFolder
from smartsearch.retrieval._ranking import CrossEncoder, Reranked
from smartsearch.retrieval._retriever import IndexSettings, ServerLimits
