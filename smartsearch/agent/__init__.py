"""The agent loop, its policies and tools, and how its steps become tokens."""

from smartsearch.agent._chat_policy import ChatPolicy
from smartsearch.agent._loop import Agent
from smartsearch.agent._model import Model
from smartsearch.agent._policy import Limits, Policy
from smartsearch.agent._renderer import Renderer, TagRenderer, TokenSequence
from smartsearch.agent._tools import SearchTool, Tool

__all__ = [
    "Agent",
    "ChatPolicy",
    "Limits",
    "Model",
    "Policy",
    "Renderer",
    "SearchTool",
    "TagRenderer",
    "TokenSequence",
    "Tool",
]
