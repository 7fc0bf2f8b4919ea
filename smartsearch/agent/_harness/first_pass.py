"""Answers a simple question from one search, and hands any other to the loop."""

from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch._base.text import mentions
from smartsearch.agent._direct_policy import INSTRUCTIONS, DirectPolicy
from smartsearch.agent._harness.endings import is_evasive
from smartsearch.agent._loop import Agent, Solver, Watcher, unwatched
from smartsearch.llm import CachedChat
from smartsearch.records import Trajectory

_INSTRUCTIONS = f"{INSTRUCTIONS} If the passages do not state the answer, reply: not enough."


@dataclass(frozen=True)
class FirstPass:
    """An answer stands only if a passage holds it. Otherwise the loop goes on from that search."""

    loop: Solver
    chat: CachedChat
    agent: Agent
    turn_tokens: int

    async def run(self, trajectory: Trajectory, watch: Watcher = unwatched) -> Trajectory:
        policy = DirectPolicy(self.chat, True, self.turn_tokens, _INSTRUCTIONS)
        quick = await Agent(policy, self.agent.tools, 1, gate=self.agent.gate).run(
            trajectory, watch
        )
        answer = quick.answer or ""
        if not is_evasive(answer) and any(mentions(p.contents, answer) for p in quick.shown):
            return quick
        return await self.loop.run(replace(quick, steps=quick.steps[:1], stop=None), watch)
