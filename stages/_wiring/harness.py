"""Puts the harness's tools, rules and wrappers around a policy."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from smartsearch._agent import tool_specs
from smartsearch._agent.chat_policy import ChatPolicy, Harnessed
from smartsearch._agent.loop import Agent, Rule, Solver
from smartsearch._agent.policy import TokenPolicy
from smartsearch._harness import context, endings, limits
from smartsearch._harness.first_pass import FirstPass
from smartsearch._harness.reading import Reader
from smartsearch._harness.searching import Searcher
from smartsearch._harness.settings import GuardSettings, HarnessSettings
from smartsearch._harness.several import Several
from smartsearch._harness.toolbox import Toolbox
from smartsearch._llm.asker import Asker
from smartsearch._retrieval.blocking import BlockList
from smartsearch._retrieval.cross_encoder import CrossEncoder
from smartsearch._retrieval.library import Library
from smartsearch._retrieval.scraping import WebLibrary
from stages._wiring.parts import Parts
from stages._wiring.search import Search

Harnessable = ChatPolicy | TokenPolicy


class Harness:
    """`asker` is the policy's model, which also picks, sums up and makes the first pass."""

    def __init__(
        self, parts: Parts, settings: HarnessSettings, policy: Harnessable, asker: Asker
    ) -> None:
        self._parts = parts
        self._config = config = parts.config
        self._settings = settings
        self._asker = asker
        self._policy = policy
        # A model that writes tags knows `search` alone, one call at a time.
        self._has_tools = isinstance(policy, ChatPolicy) and policy.native_tools
        self._is_trained = isinstance(policy, TokenPolicy)
        self._window = (
            config.eval.response_tokens if self._is_trained else config.policy.context_tokens
        )
        self._turn_tokens = min(config.agent.turn_tokens, self._window // 4)
        self._answer_tokens = min(settings.answer_tokens, self._window // 4)

    def solver(self) -> Solver:
        settings, config = self._settings, self._config
        if settings.is_plain:
            return Agent(self._policy, self._parts.search.tool, config.eval.max_searches)
        policy = self._adapted_policy()
        toolbox = Toolbox(self._specs, self._limit, self._searcher(), self._reader)
        solver: Solver = Agent(policy, toolbox, None, tuple(self._rules(policy.room)))
        if settings.samples > 1:
            solver = Several(solver, settings.samples, self._asker)
        if settings.first_pass:
            solver = FirstPass(solver, self._asker, toolbox, config.agent.turn_tokens)
        return solver

    def _adapted_policy(self) -> Harnessable:
        settings, policy = self._settings, self._policy
        temperature, top_p = (settings.temperature, settings.top_p)
        if settings.samples == 1:
            temperature, top_p = 0.0, 1.0
        if isinstance(policy, TokenPolicy):
            seed = self._config.seed
            return dataclasses.replace(policy, temperature=temperature, top_p=top_p, seed=seed)
        requires_tag = settings.termination or settings.review  # A review is prose, and no answer.
        told = Harnessed(self._specs, self._window, self._answer_tokens, requires_tag, top_p)
        return dataclasses.replace(
            policy, temperature=temperature, turn_tokens=self._turn_tokens, harness=told
        )

    def _rules(self, room: context.Room) -> Iterator[Rule]:
        """First those that stop a trajectory, and then those that may reopen it."""
        settings = self._settings
        is_guarded = settings.guards != GuardSettings()
        yield endings.conclude
        yield self._limit
        if is_guarded:
            yield limits.Guards(settings.guards)
        if settings.termination:
            yield limits.stop_repeating
        if settings.discard_all:
            yield context.DiscardAll(room, self._window)
        if settings.termination or is_guarded:
            yield context.Window(room, self._answer_tokens, self._turn_tokens)
        if settings.review:
            yield endings.review
        yield endings.AskForAnswer(settings.termination)
        if settings.rescue:
            yield endings.rescue
        if settings.retries:
            yield context.Retry(settings.retries)

    @property
    def _limit(self) -> limits.CallLimit:
        settings, searches = self._settings, self._config.eval.max_searches
        parallel = (
            settings.parallel_calls if settings.termination or settings.evidence else searches
        )
        return limits.CallLimit(searches, settings.guards.calls, parallel, settings.termination)

    @property
    def _specs(self) -> tuple[tool_specs.ToolSpec, ...]:
        settings, search = self._settings, tool_specs.SEARCH_TOOL
        if settings.paging:
            search = dataclasses.replace(search, description=search.description + tool_specs.PAGING)
        reading = (tool_specs.OPEN_TOOL, tool_specs.FIND_TOOL) * settings.evidence
        scraping = (tool_specs.SCRAPE_TOOL,) * settings.scrape.enabled
        return (search, *reading, *scraping) if self._reader else (search,)

    def _searcher(self) -> Searcher:
        settings, config, search = self._settings, self._config, self._parts.search
        reasoning = search
        if settings.dual and settings.dual_encoder:
            own = replace(config.retriever, kind="e5", encoder=settings.dual_encoder)
            own = replace(own, index=None, prebuilt=())
            reasoning = Search(replace(config, retriever=own), self._parts.data, None)
        reranker = None
        if settings.evidence and settings.reranker:
            reranker = CrossEncoder(settings.reranker, config.hardware.device)
        return Searcher(settings, search.tool, reasoning.tool, reranker, self._is_trained)

    @cached_property
    def _reader(self) -> Reader | None:
        settings, search, scrape = self._settings, self._parts.search, self._settings.scrape
        if not (self._has_tools and can_open(settings, search)):
            return None
        block_list = BlockList(self._config.retriever.block)
        library: Library | None = None
        if settings.evidence and search.is_local:
            library = search.indexing.library(block_list)
        if scrape.enabled:
            library = WebLibrary(block_list, int(scrape.max_mb * 2**20), scrape.seconds, library)
        summariser = self._asker if scrape.summary else None
        return Reader(library, settings.window_words, summariser) if library else None


def can_open(settings: HarnessSettings, search: Search) -> bool:
    """Whether a policy with native tools gets one that reads a whole document."""
    return settings.scrape.enabled or (settings.evidence and search.is_local)
