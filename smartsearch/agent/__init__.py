"""The agent loop, its policies and tools, and how its steps become tokens."""

from smartsearch.agent._chat_policy import ChatPolicy
from smartsearch.agent._loop import Agent
from smartsearch.agent._model import Model
from smartsearch.agent._policy import Limits, Policy, TokenPolicy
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
    "TokenPolicy",
    "TokenSequence",
    "Tool",
]

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.agent._chat_policy import DirectPolicy
from smartsearch.agent._extracts import best_extract
from smartsearch.agent._guided import GuidedPolicy
from smartsearch.agent._loop import Solver, Watcher, unwatched
from smartsearch.agent._model import Serving, Use, make_renderer
from smartsearch.agent._native import NativeRenderer
from smartsearch.agent._searcher import Handover, Searcher, SearcherSettings
from smartsearch.agent._tags import (
    INSTRUCTIONS,
    TOOL_INSTRUCTIONS,
    ProtocolName,
    ProtocolSpec,
    Tools,
    stops,
)
from smartsearch.agent._teacher import GuidedTeacher, ModelTeacher, with_refusal
from smartsearch.agent._template_check import template_faults
