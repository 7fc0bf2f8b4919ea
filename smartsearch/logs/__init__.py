"""Reads any agent's logs as trajectories."""

from smartsearch.logs._account import Logs, Unread
from smartsearch.logs._layout import LogFields
from smartsearch.logs._reader import read_logs
from smartsearch.logs._trace import LogReader, Trace

__all__ = ["LogFields", "LogReader", "Logs", "Trace", "Unread", "read_logs"]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.logs._account import require_searches, say_what_was_read
from smartsearch.logs._reader import spool_logs
