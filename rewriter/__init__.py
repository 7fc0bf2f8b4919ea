"""Repair of bad queries: rewriting, replay, preference pairs and rollout groups."""
