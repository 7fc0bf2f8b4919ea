"""Question files, their splits and their gold evidence."""

from smartsearch.data._questions import read_questions

__all__ = ["read_questions"]
