"""Turns the folder of a run or of an audit into one HTML file, which opens offline."""

from reporting._page import write_report

__all__ = ["write_report"]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from reporting._page import runs_to_compare
from reporting._settings import TrainingSettings
