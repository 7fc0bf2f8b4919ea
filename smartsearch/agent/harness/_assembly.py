"""Puts the harness's rules and wrappers around an agent."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent._chat_policy import (
    DIRECT_INSTRUCTIONS,
    ChatPolicy,
    DirectPolicy,
    HarnessTerms,
)
from smartsearch.agent._loop import Agent, Rule, Solver, Watcher, unwatched
from smartsearch.agent._model import Model
from smartsearch.agent._policy import Limits, Policy, TokenPolicy
from smartsearch.agent._tools import Tool
from smartsearch.agent.harness import _context as context
from smartsearch.agent.harness import _endings as endings
from smartsearch.agent.harness import _limits as guards
from smartsearch.agent.harness._best_of_n import BestOfN
from smartsearch.agent.harness._settings import GuardSettings, HarnessSettings
from smartsearch.base._text import mentions
from smartsearch.llm import CachedChat
from smartsearch.records import Trajectory

_FIRST_PASS = f"{DIRECT_INSTRUCTIONS} If the passages do not state the answer, reply: not enough."


@dataclass(frozen=True)
class FirstPass:
    """A solver that answers from one search if a passage holds the answer, and else runs `loop`."""

    loop: Solver
    quick_agent: Agent

    async def run(self, trajectory: Trajectory, watch: Watcher = unwatched) -> Trajectory:
        quick = await self.quick_agent.run(trajectory, watch)
        answer = quick.answer or ""
        is_supported = any(mentions(passage.contents, answer) for passage in quick.shown)
        if is_supported and not endings.is_evasive(answer):
            return quick
        after_search = replace(quick, steps=quick.steps[:1], stop=None)
        return await self.loop.run(after_search, watch)


def training_agent(
    policy: Policy, tools: Sequence[Tool], limits: Limits, student: Model | None = None
) -> Agent:
    """Return the agent of training, with no harness but the rule for a context that fills up.

    A teacher with no tokens of its own has its context measured as its `student` will see it.
    """
    if limits.context == "keep":
        return Agent(policy, tools, limits.max_searches)
    if isinstance(policy, TokenPolicy):
        meter = policy
    else:
        assert student is not None
        meter = student.policy(limits)
    rule = context.CarryNote if limits.context == "notes" else context.DiscardAll
    return Agent(policy, tools, limits.max_searches, [rule(meter.room, meter.response_tokens)])


def with_harness(plain: Agent, settings: HarnessSettings, chat: CachedChat, window: int) -> Solver:
    """Put the harness around an agent whose context holds `window` tokens.

    `chat` is the policy's own model, which also picks an answer and makes the first pass.
    """
    assert isinstance(plain.policy, ChatPolicy | TokenPolicy)
    assert plain.max_searches is not None
    answer_tokens = min(settings.answer_tokens, window // 4)
    turn_tokens = min(plain.policy.turn_tokens, window // 4)
    is_greedy = settings.samples == 1
    policy = dataclasses.replace(
        plain.policy,
        temperature=0.0 if is_greedy else settings.temperature,
        top_p=1.0 if is_greedy else settings.top_p,
    )
    if isinstance(policy, ChatPolicy):
        requires_tag = settings.termination or settings.review  # A review is prose, and no answer.
        terms = HarnessTerms(window, answer_tokens, requires_tag)
        policy = dataclasses.replace(policy, turn_tokens=turn_tokens, harness=terms)

    limits_parallel_calls = settings.termination or settings.evidence
    call_limit = guards.CallLimit(
        per_attempt=plain.max_searches,
        in_all=settings.guards.calls,
        per_turn=settings.parallel_calls if limits_parallel_calls else plain.max_searches,
        is_eager=settings.termination,
    )
    reserve = context.ReserveForAnswer(policy.room, answer_tokens, turn_tokens)
    rules = tuple(_rules(settings, call_limit, reserve, window))
    solver: Solver = Agent(policy, plain.tools, None, rules, gate=call_limit.refusals)
    if not is_greedy:
        solver = BestOfN(solver, settings.samples, chat)
    if settings.first_pass:
        direct = DirectPolicy(
            chat, retrieves=True, turn_tokens=plain.policy.turn_tokens, instructions=_FIRST_PASS
        )
        quick_agent = Agent(direct, plain.tools, max_searches=1, gate=call_limit.refusals)
        solver = FirstPass(solver, quick_agent)
    return solver


def _rules(
    settings: HarnessSettings,
    call_limit: guards.CallLimit,
    reserve: context.ReserveForAnswer,
    window: int,
) -> Iterator[Rule]:
    """Yield the rules that may stop a trajectory, and then the rules that may reopen it."""
    is_guarded = settings.guards != GuardSettings()
    yield endings.conclude
    yield call_limit
    if is_guarded:
        yield guards.Guards(settings.guards)
    if settings.termination:
        yield guards.stop_repeating
    if settings.notes:
        yield context.CarryNote(reserve.room, window)
    elif settings.discard_all:
        yield context.DiscardAll(reserve.room, window)
    if settings.termination or is_guarded:
        yield reserve
    if settings.review:
        yield endings.review
    yield endings.AskForAnswer(at_every_stop=settings.termination, after_prose=settings.review)
    if settings.rescue:
        yield endings.ask_for_best_guess
    if settings.retries:
        yield context.Retry(settings.retries)
