"""What every part needs: errors, hashes, text, the console, and readers of files and rows."""

from smartsearch._base.console import heading, progress, say, show_table
from smartsearch._base.errors import OutageError, SmartSearchError, UnreadableError
from smartsearch._base.hashing import derive_seed, digest, seeded_sample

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
