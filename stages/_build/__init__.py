"""A config in, an object out. Each function also takes what this process has already `Loaded`."""

from stages._build.agents import (
    Teacher,
    agent_under_test,
    baseline,
    exam,
    small_agent,
    stand_in_teacher,
    teacher,
    teacher_baselines,
)
from stages._build.judges import (
    answer_judge,
    examining_grader,
    grader,
    judge_name,
    large_chat,
    needs_answer_model,
    prepare_to_judge,
    require_hops,
    student,
)
from stages._build.methods import best_rewrite, method, repairing_method, rewriter
from stages._build.models import chat, greet_endpoints, model, role_model
from stages._build.plugins import optional_plugin
from stages._build.questions import questions_from_passages
from stages._build.search import index, live_retriever, retriever, source
from stages._build.sources import data, logs
from stages._build.toolbox import handover, prepare_search, search_tool, tool_specs, tools
