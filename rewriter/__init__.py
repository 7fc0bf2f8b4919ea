"""Repair of bad queries: rewriting, replay, preference pairs and rollout groups."""

from rewriter._groups import GroupBuilder
from rewriter._method import Method, RepairSettings
from rewriter._pairs import candidates, pair_sequences, rank
from rewriter._replay import Replayer
from rewriter._rewriters import BestRewrite, EvidenceRewriter, ModelRewriter, Rewriter

__all__ = [
    "BestRewrite",
    "EvidenceRewriter",
    "GroupBuilder",
    "Method",
    "ModelRewriter",
    "RepairSettings",
    "Replayer",
    "Rewriter",
    "candidates",
    "pair_sequences",
    "rank",
]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from rewriter._groups import MixedGroups
from rewriter._headroom import measure_headroom
from rewriter._query_groups import query_pair
from rewriter._rewriters import reason_to_discard
from rewriter._wordings import WordingRewriter, WordingTeacher
