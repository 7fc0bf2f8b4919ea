"""Rewrites a bad query, really searches it, and lets the policy go on from there."""

import asyncio
from dataclasses import dataclass

from msgspec.structs import replace

from judge._grader import Grader
from rewriter._rewrite import Rewriter, reason_to_discard
from smartsearch._agent.loop import Agent
from smartsearch._agent.protocol import TagProtocol
from smartsearch._records.question import Question
from smartsearch._records.repair import Repair, Repaired
from smartsearch._records.trajectory import Trajectory, Turn
from smartsearch._records.verdict import Graded


@dataclass(frozen=True)
class Replayer:
    agent: Agent
    protocol: TagProtocol
    grader: Grader
    rewriter: Rewriter

    async def roll_out(
        self, question: Question, start: Trajectory, branches: int | None = None
    ) -> Repaired:
        """A fresh rollout, with a branch at each bad round or at the earliest `branches`."""
        original = await self.grader.grade(question, await self.agent.run(start))
        bad = [n for n, v in enumerate(original.verdicts) if not v.good and not v.unjudged]
        wanted = len(bad) if branches is None else branches
        repairs: list[Repair] = []
        # A discarded rewrite passes its place on to the next bad round.
        while due := bad[len(repairs) :][: wanted - sum(r.branch is not None for r in repairs)]:
            repairs += await asyncio.gather(*(self.repair(question, original, n) for n in due))
        return Repaired(original, tuple(repairs))

    async def repair(self, question: Question, parent: Graded, bad_round: int) -> Repair:
        trajectory = parent.trajectory
        rounds = trajectory.rounds[: bad_round + 1]
        explanation = await self.grader.explain(question, rounds, parent.verdicts[bad_round])
        query = (await self.rewriter.rewrite(trajectory, bad_round, explanation)).strip()
        repair = Repair(trajectory.id, bad_round, explanation, query)
        if reason := reason_to_discard(query, question, rounds):
            return replace(repair, discarded=reason)
        branch = await self.agent.run(self._fork(trajectory, rounds[-1].step, query))
        graded = await self.grader.grade(question, branch, parent.verdicts[:bad_round])
        return replace(repair, branch=graded)

    def _fork(self, parent: Trajectory, step: int, query: str) -> Trajectory:
        turn = parent.steps[step]
        assert isinstance(turn, Turn)
        opens_context = not replace(parent, steps=parent.steps[:step]).context.turns
        return replace(
            parent,
            id=f"{parent.id}/fork{step}",
            steps=(*parent.steps[:step], self.protocol.with_query(turn, query, opens_context)),
            stop=None,
            parent_id=parent.id,
            fork=step,
        )
