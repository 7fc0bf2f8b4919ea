"""Passes on the reader of a climb's rounds."""

from smartsearch.runs._climb_rounds import read_rounds

__all__ = ["read_rounds"]
