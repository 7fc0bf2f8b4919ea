"""Passes on the command."""

from stages._distilling import distil

__all__ = ["distil"]
