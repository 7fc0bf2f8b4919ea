"""Reads any agent's logs as trajectories."""

from smartsearch.logs._formats import LogReader, Trace
from smartsearch.logs._reader import Logs, read_logs

__all__ = ["LogReader", "Logs", "Trace", "read_logs"]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.logs._reader import spool_logs
