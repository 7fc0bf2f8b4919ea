"""Retrievers, indexes and the server."""

from smartsearch.retrieval._retriever import Hit, Retriever, open_index

__all__ = ["Hit", "Retriever", "open_index"]
