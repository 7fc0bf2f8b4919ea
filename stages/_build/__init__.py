"""A config in, an object out. Each function also takes the `Loaded` of what is already loaded."""

from stages._build.agents import agent, agent_under_test, baseline, teacher, teacher_key
from stages._build.judges import (
    answer_judge,
    grader,
    judge_name,
    large_chat,
    prepare_to_judge,
    require_hops,
    rollout_key,
    student,
)
from stages._build.models import chat, greet_endpoints, model, role_model
from stages._build.rewards import advantage, own_advantage, reward
from stages._build.rewriters import best_rewrite, repair_key, replayer, rewriter
from stages._build.search import corpus_key, index, live_retriever, retriever, serve_index
from stages._build.sources import data, logs
from stages._build.toolbox import (
    prepare_search,
    results_key,
    sampling_key,
    search_key,
    search_tool,
    tool_specs,
    tools,
)

__all__ = [
    "advantage",
    "agent",
    "agent_under_test",
    "answer_judge",
    "baseline",
    "best_rewrite",
    "chat",
    "corpus_key",
    "data",
    "grader",
    "greet_endpoints",
    "index",
    "judge_name",
    "large_chat",
    "live_retriever",
    "logs",
    "model",
    "own_advantage",
    "prepare_search",
    "prepare_to_judge",
    "repair_key",
    "replayer",
    "require_hops",
    "results_key",
    "retriever",
    "reward",
    "rewriter",
    "role_model",
    "rollout_key",
    "sampling_key",
    "search_key",
    "search_tool",
    "serve_index",
    "student",
    "teacher",
    "teacher_key",
    "tool_specs",
    "tools",
]
