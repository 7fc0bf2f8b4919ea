"""Passes on what has moved to `judge` and to `stages._distilling`."""
