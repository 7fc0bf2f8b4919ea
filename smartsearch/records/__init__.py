"""Immutable values that are passed between stages and stored in run folders."""

from smartsearch.records._question import Hop, Passage, Question
from smartsearch.records._trajectory import (
    Author,
    ContextReset,
    Note,
    Observation,
    Round,
    Stop,
    Tokens,
    ToolCall,
    ToolSpec,
    Trajectory,
    Turn,
)
from smartsearch.records._verdict import (
    Aspect,
    Discard,
    Graded,
    Group,
    Pair,
    Repair,
    Repaired,
    Reward,
    Verdict,
)

__all__ = [
    "Aspect",
    "Author",
    "ContextReset",
    "Discard",
    "Graded",
    "Group",
    "Hop",
    "Note",
    "Observation",
    "Pair",
    "Passage",
    "Question",
    "Repair",
    "Repaired",
    "Reward",
    "Round",
    "Stop",
    "Tokens",
    "ToolCall",
    "ToolSpec",
    "Trajectory",
    "Turn",
    "Verdict",
]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.records._trajectory import SEARCH, Step
from smartsearch.records._verdict import EvaluationResult
