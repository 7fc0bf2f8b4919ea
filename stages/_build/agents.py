"""Builds the teacher, and the agents that are put to the test."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from rewriter import WordingRewriter, WordingTeacher
from smartsearch.agent import (
    INSTRUCTIONS,
    TOOL_INSTRUCTIONS,
    Agent,
    ChatPolicy,
    DirectPolicy,
    GuidedPolicy,
    GuidedTeacher,
    Model,
    ModelTeacher,
    Policy,
    Searcher,
    Solver,
    TokenPolicy,
    Tool,
    with_refusal,
)
from smartsearch.agent.harness import NOTE_TOOL, HarnessSearchTool, HarnessSettings, with_harness
from smartsearch.evaluation import AgentUnderTest, Exam
from smartsearch.lab import ScriptedTeacher
from smartsearch.llm import SMALL_MODEL, CachedChat, LocalChat
from smartsearch.records import Question
from smartsearch.retrieval import CrossEncoder
from stages._build.models import chat, role_model
from stages._build.sources import meets_unanswerable
from stages._build.toolbox import handover, labels, reading_tools, search_tool, tools
from stages._config import AgentConfig
from stages._loaded import Loaded
from stages._sections import PolicyConfig, TeacherConfig

Teacher = ScriptedTeacher | WordingTeacher | ModelTeacher | GuidedTeacher


def teacher(config: AgentConfig, loaded: Loaded, questions: Mapping[str, Question]) -> Teacher:
    """Build the teacher. The scripted one reads the gold hops of `questions`."""
    settings = config.teacher
    if settings.kind == "scripted":
        return ScriptedTeacher(
            questions,
            careless_rate=settings.careless_rate,
            fault_rate=settings.fault_rate,
            reasons=settings.reasons,
            unskilled_rate=settings.unskilled_rate,
        )
    if settings.kind == "wordings":
        rewriter = WordingRewriter(questions, search_tool(config, loaded))
        return WordingTeacher(rewriter, answers=not config.searcher.enabled)
    model_chat = chat(config, loaded, "teacher", settings.kind)
    if settings.guided:
        return GuidedTeacher(GuidedPolicy(model_chat), settings.temperature)
    is_local = settings.kind == "local"
    refuses = any(question.is_unanswerable for question in questions.values())
    return ModelTeacher(
        model_chat,
        _instructions(settings, refuses),
        settings.native_tools,
        settings.temperature,
        settings.top_p,
        local=role_model(config, loaded, str(settings.model), "teacher") if is_local else None,
    )


def stand_in_teacher(
    config: AgentConfig, loaded: Loaded, questions: Mapping[str, Question]
) -> WordingTeacher | None:
    """Build the teacher that demonstrates from gold data where the first fails, if there is one."""
    if not config.teacher.stand_in:
        return None
    rewriter = WordingRewriter(questions, search_tool(config, loaded), question_first=True)
    return WordingTeacher(rewriter, answers=not config.searcher.enabled)


def _instructions(settings: TeacherConfig | PolicyConfig, refuses: bool) -> str:
    has_tools = settings.native_tools and settings.kind == "endpoint"
    usual = TOOL_INSTRUCTIONS if has_tools else INSTRUCTIONS["smartsearch"]
    return settings.instructions or (with_refusal(usual) if refuses else usual)


def teacher_baselines(
    config: AgentConfig, loaded: Loaded, questions: Mapping[str, Question]
) -> dict[str, AgentUnderTest]:
    """Build a model teacher as a greedy agent, and as the reader of one plain search."""
    taught = teacher(config, loaded, questions)
    assert isinstance(taught, ModelTeacher | GuidedTeacher)
    searches, tokens = config.eval.max_searches, config.eval.response_tokens
    limits = replace(config.agent, max_searches=searches, response_tokens=tokens)
    greedy = dataclasses.replace(taught, temperature=0.0)
    model_chat = chat(config, loaded, "teacher", config.teacher.kind)
    plain = GuidedPolicy(model_chat, searches=1, writes_queries=False)

    def tested(key: object, policy: Callable[[], Policy]) -> AgentUnderTest:
        def agent() -> Agent:
            return Agent(policy(), tools(config, loaded), searches)

        return AgentUnderTest(key, agent, name=Path(str(config.teacher.model)).name)

    return {
        "plain": tested(plain, lambda: plain),
        "teacher": tested(greedy, lambda: greedy.policy(limits, config.seed)),
    }


def small_agent(config: AgentConfig, loaded: Loaded) -> AgentUnderTest:
    """Build the agent that needs no training: `policy.model`, or else the small model, guided."""
    name = config.policy.model or SMALL_MODEL
    guided = GuidedTeacher(GuidedPolicy(chat(config, loaded, "policy", "local")), temperature=0.0)
    searches = config.eval.max_searches
    policy = guided.policy(replace(config.agent, max_searches=searches), config.seed)
    agent = partial(Agent, policy, [search_tool(config, loaded)], searches)
    return AgentUnderTest(policy, agent, model=role_model(config, loaded, name, "judge"), name=name)


def exam(config: AgentConfig, loaded: Loaded) -> Exam:
    limits = config.eval
    return Exam(
        tools(config, loaded),
        limits.max_searches,
        limits.response_tokens,
        config.agent.turn_tokens,
        handover(config, loaded, with_reader=True),
    )


def agent_under_test(
    config: AgentConfig, loaded: Loaded, model: Model | None, harness: HarnessSettings | None = None
) -> AgentUnderTest:
    """Build the agent of a local `model`, or of the endpoint. `harness` replaces the config's."""
    harness = harness or config.harness
    settings, turn_tokens = config.policy, config.agent.turn_tokens
    if model:
        model_chat = CachedChat(LocalChat(model, model.cache_key), None, settings.thinking_tokens)
        name = "/".join(Path(model.path).absolute().parts[-2:])
        window = config.eval.response_tokens
    else:
        model_chat = chat(config, loaded, "policy", "endpoint")
        name = str(settings.model)
        window = settings.context_tokens
    instructions = _instructions(settings, not model and meets_unanswerable(config, loaded))
    endpoint = ChatPolicy(
        model_chat, instructions, settings.native_tools, turn_tokens, seed=config.seed
    )
    # A model that writes tags is given only the tools that it was taught.
    untaught = _harness_reads(config, harness) if settings.native_tools and not model else []
    can_open = bool(untaught or config.agent.reads)
    handing = handover(config, loaded, with_reader=True)

    @cache
    def solver() -> Solver:
        policy: Policy = endpoint
        if model:
            policy = TokenPolicy(model, model.renderer, window, turn_tokens, seed=config.seed)
        if handing:
            return Searcher(policy, tools(config, loaded), max_searches=None, handover=handing)
        if harness.is_plain:
            return Agent(policy, tools(config, loaded), config.eval.max_searches)
        offered: list[Tool] = [
            _harness_search(config, loaded, harness, bool(model), can_open),
            *reading_tools(config, loaded, untaught, model_chat),
            *tools(config, loaded)[1:],
        ]
        if harness.notes and NOTE_TOOL not in offered:
            offered.append(NOTE_TOOL)
        plain = Agent(policy, offered, config.eval.max_searches)
        return with_harness(plain, harness, model_chat, window)

    return AgentUnderTest(
        model or endpoint,
        solver,
        harness=None if harness.is_plain else harness,
        context_tokens=None if harness.is_plain else settings.context_tokens,
        model=model,
        chat=model_chat,
        name=name,
        can_open=can_open,
    )


def baseline(
    config: AgentConfig, loaded: Loaded, tested: AgentUnderTest, kind: str
) -> AgentUnderTest:
    """Build the baseline `closed_book` or `retrieve_once` on the model of `tested`."""
    assert tested.chat is not None
    policy = DirectPolicy(tested.chat, kind == "retrieve_once", config.agent.turn_tokens)
    agent = partial(Agent, policy, [search_tool(config, loaded)], max_searches=1)
    return AgentUnderTest(policy, agent, model=tested.model, chat=tested.chat, name=tested.name)


def _harness_search(
    config: AgentConfig, loaded: Loaded, harness: HarnessSettings, is_trained: bool, can_open: bool
) -> HarnessSearchTool:
    reasoning_config = config
    if harness.dual and harness.dual_encoder:
        retriever = replace(
            config.retriever,
            kind="e5",
            encoder=harness.dual_encoder,
            url=None,
            index=None,
            prebuilt=(),
        )
        reasoning_config = replace(config, retriever=retriever)
    reranker = None
    if harness.evidence and harness.reranker:
        reranker = CrossEncoder(harness.reranker, config.hardware.device)
    tool = dataclasses.replace(search_tool(config, loaded), shows=labels(config, can_open))
    return HarnessSearchTool(
        harness, tool, search_tool(reasoning_config, loaded), reranker, is_trained
    )


def _harness_reads(config: AgentConfig, harness: HarnessSettings) -> list[str]:
    """Return the reading tools that the harness adds to those of training."""
    names = []
    if harness.evidence and (harness.scrape.enabled or config.retriever.is_local):
        names += ["open", "find"]
    if harness.scrape.enabled:
        names.append("scrape")
    return [name for name in names if name not in config.agent.reads]
