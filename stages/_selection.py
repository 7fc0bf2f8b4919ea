"""Passes on what stage 1 stored of its screening."""

from judge._decisions import Decisions, is_screened, stored_demonstrations

__all__ = ["Decisions", "is_screened", "stored_demonstrations"]
