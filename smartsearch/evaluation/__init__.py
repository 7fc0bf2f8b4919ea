"""Scores an agent, another tool's answers or a retriever on a set of questions."""

from smartsearch.evaluation._evaluate import evaluate
from smartsearch.evaluation._summary import Scores

__all__ = ["Scores", "evaluate"]
