"""Builds the agents: the one that is trained, its teacher, and whatever is put to the test."""

import dataclasses
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from smartsearch.agent import Agent, ChatPolicy, Model, Policy, Tool
from smartsearch.agent._chat_policy import DIRECT_INSTRUCTIONS, DirectPolicy
from smartsearch.agent._loop import Rule, Solver
from smartsearch.agent._model import renderer_of
from smartsearch.agent._policy import TokenPolicy
from smartsearch.agent._tags import INSTRUCTIONS, TOOL_INSTRUCTIONS, ProtocolSpec
from smartsearch.agent.harness._assembly import harnessed
from smartsearch.agent.harness._context import CarryNote, DiscardAll, note
from smartsearch.agent.harness._searching import Searcher
from smartsearch.agent.harness._settings import HarnessSettings
from smartsearch.evaluation._outcomes import AgentUnderTest
from smartsearch.lab._scripted_teacher import ScriptedTeacher
from smartsearch.llm import CachedChat
from smartsearch.llm._chat import LocalChat
from smartsearch.records import Question
from smartsearch.retrieval._ranking import CrossEncoder
from stages._build.models import chat, role_model
from stages._build.models import model as build_model
from stages._build.toolbox import labels, reading_tools, search_tool, tools
from stages._config import Config, PolicyConfig, TeacherConfig
from stages._loaded import Loaded


def agent(config: Config, loaded: Loaded, policy: Policy) -> Agent:
    """With the limits of training, and its management of the context."""
    limits, rules = config.agent, list[Rule]()
    if limits.context != "keep":
        # A teacher's context is measured as its student will see it.
        meter = policy if isinstance(policy, TokenPolicy) else _student(config, loaded)
        rule = CarryNote if limits.context == "notes" else DiscardAll
        rules.append(rule(meter.room, meter.response_tokens))
    return Agent(policy, tools(config, loaded), limits.max_searches, rules)


def _student(config: Config, loaded: Loaded) -> TokenPolicy:
    return build_model(config, loaded, config.model.path).policy(config.agent)


def teacher(
    config: Config,
    loaded: Loaded,
    questions: Mapping[str, Question],
    fault_rate: float | None = None,
) -> Agent:
    """`questions` and `fault_rate` are for the scripted teacher."""
    settings, limits, seed = config.teacher, config.agent, config.seed
    instructions, top_p = _instructions(settings), settings.top_p
    temperature = limits.temperature if settings.temperature is None else settings.temperature
    policy: Policy
    if settings.kind == "scripted":
        rate = settings.fault_rate if fault_rate is None else fault_rate
        policy = ScriptedTeacher(
            questions, settings.careless_rate, rate, seed, settings.reasons, settings.unskilled_rate
        )
    elif settings.kind == "endpoint":
        model, native = chat(config, loaded, "teacher", "endpoint"), settings.native_tools
        policy = ChatPolicy(
            model, instructions, native, limits.turn_tokens, temperature, seed, top_p=top_p
        )
    else:  # A model that SmartSearch trained keeps its own instructions.
        local = role_model(config, loaded, str(settings.model), "teacher")
        spec = ProtocolSpec.saved_with(Path(local.path)) or ProtocolSpec(instructions)
        renderer = renderer_of(local.tokenizer, spec)
        policy = dataclasses.replace(
            local.policy(limits, seed), renderer=renderer, temperature=temperature, top_p=top_p
        )
    return agent(config, loaded, policy)


def teacher_key(config: Config, loaded: Loaded) -> object:
    if (settings := config.teacher).kind == "scripted":
        rates = (settings.careless_rate, settings.fault_rate)
        manner = (settings.reasons, settings.unskilled_rate)
        return (*rates, *manner) if any(manner) else rates
    model = chat(config, loaded, "teacher", settings.kind)
    draws = [(settings.temperature, settings.top_p)] * (
        settings.temperature is not None or settings.top_p < 1
    )
    return model.cache_key, _instructions(settings), settings.native_tools, *draws


def _instructions(settings: TeacherConfig | PolicyConfig) -> str:
    has_tools = settings.native_tools and settings.kind == "endpoint"
    usual = TOOL_INSTRUCTIONS if has_tools else INSTRUCTIONS["smartsearch"]
    return settings.instructions or usual


def agent_under_test(
    config: Config, loaded: Loaded, model: Model | None, harness: HarnessSettings | None = None
) -> AgentUnderTest:
    """With no `model` it is the endpoint, and with no `harness` it has the config's."""
    harness = harness or config.harness
    settings, turn_tokens = config.policy, config.agent.turn_tokens
    told, native = _instructions(settings), settings.native_tools
    if model:
        words = CachedChat(LocalChat(model, model.cache_key), None, settings.thinking_tokens)
        name, window = "/".join(Path(model.path).absolute().parts[-2:]), config.eval.response_tokens
    else:
        words = chat(config, loaded, "policy", "endpoint")
        name, window = str(settings.model), settings.context_tokens
    # A model that writes tags is given only the tools that it was taught.
    untaught = _harness_reads(config, harness) if native and not model else []
    can_open = bool(untaught or config.agent.reads)

    @cache
    def solver() -> Solver:
        policy: Policy = ChatPolicy(words, told, native, turn_tokens, seed=config.seed)
        if model:
            policy = TokenPolicy(model, model.renderer, window, turn_tokens, seed=config.seed)
        if harness.is_plain:
            return Agent(policy, tools(config, loaded), config.eval.max_searches)
        lacks_note = harness.notes and config.agent.context != "notes"
        offered = (
            _searcher(config, loaded, harness, bool(model), can_open),
            *reading_tools(config, loaded, untaught, words),
            *tools(config, loaded)[1:],
            *([Tool(note)] if lacks_note else []),
        )
        return harnessed(Agent(policy, offered, config.eval.max_searches), harness, words, window)

    key: object = model.cache_key if model else (words.cache_key, told, native)
    key = key if harness.is_plain else (key, harness.cache_key, settings.context_tokens)
    return AgentUnderTest(key, solver, model, words, harness.samples, name, can_open)


def baseline(config: Config, loaded: Loaded, tested: AgentUnderTest, kind: str) -> AgentUnderTest:
    assert tested.chat is not None
    policy = DirectPolicy(tested.chat, kind == "retrieve_once", config.agent.turn_tokens)
    key = (tested.chat.cache_key, kind, DIRECT_INSTRUCTIONS)
    plain = partial(Agent, policy, tools(config, loaded)[:1], 1)
    return AgentUnderTest(key, plain, tested.model, tested.chat, name=tested.name)


def _searcher(
    config: Config, loaded: Loaded, harness: HarnessSettings, is_trained: bool, can_open: bool
) -> Searcher:
    reasoning, reranker = config, None
    if harness.dual and harness.dual_encoder:
        own = replace(config.retriever, kind="e5", encoder=harness.dual_encoder, url=None)
        reasoning = replace(config, retriever=replace(own, index=None, prebuilt=()))
    if harness.evidence and harness.reranker:
        reranker = CrossEncoder(harness.reranker, config.hardware.device)
    tool = dataclasses.replace(search_tool(config, loaded), shows=labels(config, can_open))
    return Searcher(harness, tool, search_tool(reasoning, loaded), reranker, is_trained)


def _harness_reads(config: Config, harness: HarnessSettings) -> list[str]:
    scrapes = harness.scrape.enabled
    names = ["open", "find"] * (harness.evidence and (scrapes or config.retriever.is_local))
    return [name for name in names + ["scrape"] * scrapes if name not in config.agent.reads]
