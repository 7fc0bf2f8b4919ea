"""Retrievers, indexes and the server."""

from smartsearch.retrieval._opening import open_index
from smartsearch.retrieval._retriever import Hit, Retriever

__all__ = ["Hit", "Retriever", "open_index"]
