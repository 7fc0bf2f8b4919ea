"""Reads any agent's logs as trajectories."""

from smartsearch.logs._formats import LogReader, Trace
from smartsearch.logs._reader import Logs, read_logs

__all__ = ["LogReader", "Logs", "Trace", "read_logs"]
