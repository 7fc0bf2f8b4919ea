"""What every part needs: errors, hashes, text, the console, and readers of files and rows."""

from smartsearch.base._console import heading, progress, say, show_table
from smartsearch.base._errors import OutageError, SmartSearchError, UnreadableError
from smartsearch.base._hashing import derive_seed, digest, seeded_sample
from smartsearch.base._refusals import NOT_FOUND, is_refusal

__all__ = [
    "NOT_FOUND",
    "OutageError",
    "SmartSearchError",
    "UnreadableError",
    "derive_seed",
    "digest",
    "heading",
    "is_refusal",
    "progress",
    "say",
    "seeded_sample",
    "show_table",
]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.base._api_keys import VariableName, check_url, read_key
from smartsearch.base._batching import in_background
from smartsearch.base._console import aside, use_terminal
from smartsearch.base._downloads import keep_downloads_in
from smartsearch.base._errors import NothingToTrainOnError
from smartsearch.base._files import locate, read_document, reading
from smartsearch.base._hashing import file_digest
from smartsearch.base._parts import Part
from smartsearch.base._settings import Count, Natural, NonNegative, Positive, Settings, Share
from smartsearch.base._spool import Spool
from smartsearch.base._text import normalize_words
