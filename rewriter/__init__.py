"""Repair of bad queries: rewriting, replay, preference pairs and rollout groups."""

from rewriter._groups import GroupBuilder
from rewriter._method import Method
from rewriter._pairs import pair_sequences, rank
from rewriter._replay import Replayer
from rewriter._rewriters import BestRewrite, EvidenceRewriter, ModelRewriter, Rewriter

__all__ = [
    "BestRewrite",
    "EvidenceRewriter",
    "GroupBuilder",
    "Method",
    "ModelRewriter",
    "Replayer",
    "Rewriter",
    "pair_sequences",
    "rank",
]
