"""Tries a judge on cases whose right verdict is known, before a run relies on it."""
