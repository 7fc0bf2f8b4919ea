"""Puts the harness's rules and wrappers around an agent."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent._chat_policy import DIRECT_INSTRUCTIONS, ChatPolicy, DirectPolicy, Harnessed
from smartsearch.agent._loop import Agent, Rule, Solver, Watcher, unwatched
from smartsearch.agent._model import Model
from smartsearch.agent._policy import Limits, Policy, TokenPolicy
from smartsearch.agent._tools import Tool
from smartsearch.agent.harness import _context as context
from smartsearch.agent.harness import _endings as endings
from smartsearch.agent.harness import _limits as guards
from smartsearch.agent.harness._best_of_n import BestOfN
from smartsearch.agent.harness._endings import is_evasive
from smartsearch.agent.harness._settings import GuardSettings, HarnessSettings
from smartsearch.base._text import mentions
from smartsearch.llm import CachedChat
from smartsearch.records import Trajectory

_FIRST_PASS = f"{DIRECT_INSTRUCTIONS} If the passages do not state the answer, reply: not enough."


@dataclass(frozen=True)
class FirstPass:
    """Answers from one search, if a passage holds the answer. Otherwise the loop goes on."""

    loop: Solver
    chat: CachedChat
    agent: Agent
    turn_tokens: int

    async def run(self, trajectory: Trajectory, watch: Watcher = unwatched) -> Trajectory:
        policy = DirectPolicy(self.chat, True, self.turn_tokens, _FIRST_PASS)
        quick = await Agent(policy, self.agent.tools, 1, gate=self.agent.gate).run(
            trajectory, watch
        )
        answer = quick.answer or ""
        if not is_evasive(answer) and any(mentions(p.contents, answer) for p in quick.shown):
            return quick
        return await self.loop.run(replace(quick, steps=quick.steps[:1], stop=None), watch)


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


def harnessed(plain: Agent, settings: HarnessSettings, chat: CachedChat, window: int) -> Solver:
    """`chat` is the policy's own model, which also picks an answer and makes the first pass."""
    policy, searches = plain.policy, plain.max_searches
    assert isinstance(policy, ChatPolicy | TokenPolicy)
    assert searches is not None
    whole_turn = policy.turn_tokens
    answer_tokens, turn_tokens = (min(n, window // 4) for n in (settings.answer_tokens, whole_turn))
    temperature, top_p = (
        (settings.temperature, settings.top_p) if settings.samples > 1 else (0.0, 1.0)
    )
    if isinstance(policy, TokenPolicy):
        policy = dataclasses.replace(policy, temperature=temperature, top_p=top_p)
    else:
        requires_tag = settings.termination or settings.review  # A review is prose, and no answer.
        told = Harnessed(window, answer_tokens, requires_tag, top_p)
        policy = dataclasses.replace(
            policy, temperature=temperature, turn_tokens=turn_tokens, harness=told
        )

    parallel = settings.parallel_calls if settings.termination or settings.evidence else searches
    limit = guards.CallLimit(searches, settings.guards.calls, parallel, settings.termination)
    rules = tuple(_rules(settings, limit, policy.room, window, answer_tokens, turn_tokens))
    agent = Agent(policy, plain.tools, None, rules, limit.refusals)
    solver: Solver = BestOfN(agent, settings.samples, chat) if settings.samples > 1 else agent
    return FirstPass(solver, chat, agent, whole_turn) if settings.first_pass else solver


def _rules(
    settings: HarnessSettings,
    limit: guards.CallLimit,
    room: context.Room,
    window: int,
    *reserved: int,
) -> Iterator[Rule]:
    """First those that stop a trajectory, and then those that may reopen it."""
    is_guarded = settings.guards != GuardSettings()
    yield endings.conclude
    yield limit
    if is_guarded:
        yield guards.Guards(settings.guards)
    if settings.termination:
        yield guards.stop_repeating
    if settings.notes or settings.discard_all:
        yield (context.CarryNote if settings.notes else context.DiscardAll)(room, window)
    if settings.termination or is_guarded:
        yield context.Window(room, *reserved)
    if settings.review:
        yield endings.review
    yield endings.AskForAnswer(settings.termination)
    if settings.rescue:
        yield endings.rescue
    if settings.retries:
        yield context.Retry(settings.retries)
