"""Question files, their splits and their gold evidence."""

from smartsearch.data._questions import read_questions

__all__ = ["read_questions"]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.data._history import asked
from smartsearch.data._marking import has_sentence_answers
from smartsearch.data._questions import as_row
from smartsearch.data._reasoning import ScriptedThoughts
from smartsearch.data._sources import Data, DataSettings
from smartsearch.data._splits import Splits, split_by_overlap
