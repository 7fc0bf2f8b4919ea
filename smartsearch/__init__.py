"""The types that a user's program, retriever, tool, judge or reward works with."""

from smartsearch.base import OutageError, SmartSearchError
from smartsearch.base._errors import ToolError
from smartsearch.records import Graded, Passage, Question, Reward, Round, Trajectory, Verdict
from smartsearch.retrieval import Hit, Retriever

__all__ = [
    "Graded",
    "Hit",
    "OutageError",
    "Passage",
    "Question",
    "Retriever",
    "Reward",
    "Round",
    "SmartSearchError",
    "ToolError",
    "Trajectory",
    "Verdict",
]
