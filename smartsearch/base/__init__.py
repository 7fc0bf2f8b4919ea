"""What every part needs: errors, hashes, text, the console, and readers of files and rows."""

from smartsearch.base._console import heading, progress, say, show_table
from smartsearch.base._errors import OutageError, SmartSearchError, UnreadableError
from smartsearch.base._hashing import derive_seed, digest, seeded_sample

__all__ = [
    "OutageError",
    "SmartSearchError",
    "UnreadableError",
    "derive_seed",
    "digest",
    "heading",
    "progress",
    "say",
    "seeded_sample",
    "show_table",
]
