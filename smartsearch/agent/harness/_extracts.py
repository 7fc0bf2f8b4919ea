"""The former home of `smartsearch.agent._extracts`, until its importers name the new one."""

from smartsearch.agent._extracts import best_extract, lead_and_extract, places_of, words_of

__all__ = ["best_extract", "lead_and_extract", "places_of", "words_of"]
