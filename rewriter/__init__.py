"""Repair of bad queries: rewriting, replay, preference pairs and rollout groups."""

from rewriter._replay import GroupBuilder, Replayer, rank
from rewriter._rewriters import EvidenceRewriter, ModelRewriter, Rewriter

__all__ = ["EvidenceRewriter", "GroupBuilder", "ModelRewriter", "Replayer", "Rewriter", "rank"]
