"""Rewrites a bad query, really searches it, and lets the policy go on: for a pair, or a group."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from judge import Grader, RewardRule
from judge._usefulness import NEEDLESS
from rewriter._rewriters import Rewriter, reason_to_discard
from smartsearch.agent import Agent
from smartsearch.agent._loop import stop_after
from smartsearch.agent._policy import ANSWER_LEAD, TokenPolicy
from smartsearch.records import (
    Discard,
    Graded,
    Group,
    Observation,
    Question,
    Repair,
    Repaired,
    Reward,
    ToolCall,
    Trajectory,
    Turn,
    Verdict,
)
from smartsearch.runs._outages import OutageMeter

_SEARCH_ON = "Something is still missing."
_USELESS = Verdict(novel=True, repeated=0, useful=False)


@dataclass(frozen=True)
class Replayer:
    """Rolls out, grades, and repairs the bad rounds. With no `rewriter` it repairs none.

    `seen_names` discards a rewrite with a name that its branch has not seen. With `whole_turns` a
    fork may change the thought too, stop a needless search, or search on from a wrong answer.
    `think` then writes its thought, given the steps before it.
    """

    agent: Agent
    grader: Grader
    rewriter: Rewriter | None
    seen_names: bool = False
    whole_turns: bool = False
    think: Callable[[Trajectory], str] | None = None

    async def roll_out(
        self, question: Question, start: Trajectory, branches: int | None = None
    ) -> Repaired:
        """A fresh rollout, with a branch at each bad round or at the earliest `branches`."""
        original = await self.grader.grade(question, await self.agent.run(start))
        bad = self._faults(original)
        wanted = len(bad) if branches is None else branches
        repairs: list[Repair] = []
        # A discarded rewrite passes its place on to the next bad round.
        while self.rewriter and (
            due := bad[len(repairs) :][: wanted - sum(r.branch is not None for r in repairs)]
        ):
            repairs += await asyncio.gather(*(self.repair(question, original, n) for n in due))
        return Repaired(original, tuple(repairs))

    async def mend(self, question: Question, graded: Graded) -> Graded:
        """With each fault repaired as it happens, the later ones in the branch."""
        done = -1
        while due := [n for n in self._faults(graded) if n > done]:
            done = due[0]
            graded = (await self.repair(question, graded, done)).branch or graded
        return graded

    def _faults(self, graded: Graded) -> list[int]:
        bad = [n for n, v in enumerate(graded.verdicts) if not v.good and not v.unjudged]
        last = graded.trajectory.steps[-1] if graded.trajectory.steps else None
        ends_badly = isinstance(last, Turn) and not last.calls and not graded.correct
        # After a bad query the answer is not the cause, and forks there teach never to stop.
        if self._turn_writer and ends_badly and not graded.bad_rounds:
            bad.append(len(graded.verdicts))
        return bad

    @property
    def _turn_writer(self) -> TokenPolicy | None:
        policy = self.agent.policy
        return policy if self.whole_turns and isinstance(policy, TokenPolicy) else None

    async def repair(self, question: Question, parent: Graded, bad_round: int) -> Repair:
        assert self.rewriter is not None
        trajectory, verdicts = parent.trajectory, parent.verdicts
        if is_answer := bad_round == len(verdicts):
            trajectory, verdicts = _as_failed_search(trajectory), (*verdicts, _USELESS)
        step = trajectory.rounds[bad_round].step
        known = trajectory.remembered(step)  # A rewrite may use nothing that a reset took away.
        place = bad_round - (len(verdicts) - len(known.rounds))
        rounds = known.rounds[: place + 1]
        explanation = await self.grader.explain(question, rounds, verdicts[bad_round])
        query = (await self.rewriter.rewrite(known, place, explanation)).strip()
        is_needless = False
        if self._turn_writer:
            verdict = verdicts[bad_round]
            if is_answer or not verdict.novel:  # No judge has assessed this round yet.
                verdict = await self.grader.verdict(question, rounds, even_repeats=True)
            # A language model says it only in its explanation.
            is_needless = NEEDLESS in explanation if verdict.needed is None else not verdict.needed
        is_done = is_needless and not any(verdict.good for verdict in verdicts[bad_round:])
        stops = is_done and (parent.correct or is_answer or not query)
        repair = Repair(trajectory.id, bad_round, explanation, "" if stops else query)
        if not stops and (reason := reason_to_discard(query, question, rounds, self.seen_names)):
            return replace(repair, discarded=reason)
        start = await self._fork(parent.trajectory, step, repair.query, is_needless)
        if start is None:
            return replace(repair, discarded=Discard.UNCHANGED)
        branch = await self.grader.grade(
            question, await self.agent.run(start), verdicts[:bad_round]
        )
        return replace(repair, branch=branch)

    async def _fork(
        self, parent: Trajectory, step: int, query: str, is_needless: bool
    ) -> Trajectory | None:
        """The parent up to that step, and then the query or, with none, an answer."""
        old, policy, writer = parent.steps[step], self.agent.policy, self._turn_writer
        assert isinstance(old, Turn)
        before = replace(parent, steps=parent.steps[:step], stop=None)
        thought = old.thought
        if writer and self.think:
            thought = self.think(before.remembered())
        elif writer and (query or old.calls) and (is_needless or not old.calls):
            thought = _SEARCH_ON if query else ANSWER_LEAD  # The old one would contradict it.

        new: Turn | None = None
        if writer and not query:
            if thought != old.thought or old.calls:
                new = await writer.answer_after(before, thought)
        elif writer and (thought != old.thought or not old.calls):
            new = writer.dictate(before, Turn(thought, (ToolCall.search(query),)))
            if old.calls and new.thought == old.thought:  # Its format has no place for a thought.
                new = writer.renderer.with_query(before, old, query)
        elif isinstance(policy, TokenPolicy):
            new = policy.renderer.with_query(before, old, query)
        else:
            new = old.with_query(query)
        if new is None:
            return None
        return replace(
            before.then(new),
            id=f"{parent.id}/fork{step}",
            stop=stop_after(new),
            parent_id=parent.id,
            fork=step,
        )


def _as_failed_search(trajectory: Trajectory) -> Trajectory:
    """An answer as a search that found nothing, so any judge and rewriter can say what it lacks."""
    asked = Turn("", (ToolCall.search(trajectory.question),), observations=(Observation(),))
    return replace(trajectory, steps=(*trajectory.steps[:-1], asked), stop=None)


@dataclass(frozen=True)
class GroupBuilder:
    """Builds GRPO's groups: fresh rollouts, each followed by the replays of its rewrites.

    A group depends on its question and step alone, never on its place in the batch.
    """

    replayer: Replayer
    reward: Callable[[Graded], Reward] = field(default_factory=RewardRule)
    size: int = 8
    branches: int = 1
    outages: OutageMeter = field(default_factory=lambda: OutageMeter("RL's rollouts"))

    async def build(self, question: Question, step: int, repeat: int = 0) -> Group:
        """`repeat` counts the groups that this step has already started for the question."""
        purpose = f"rl{step}.{repeat}" if repeat else f"rl{step}"
        families: list[Repaired] = []
        while places := self.size - sum(len(family.members) for family in families):
            fresh = math.ceil(places / (1 + self.branches))
            spare = places - fresh
            families += await asyncio.gather(
                *(
                    self._roll_out(
                        question,
                        Trajectory.start(question, purpose, len(families) + n),
                        branches=min(self.branches, max(0, spare - n * self.branches)),
                    )
                    for n in range(fresh)
                )
            )
        members = tuple(member for family in families for member in family.members)
        repairs = tuple(replace(r, branch=None) for family in families for r in family.repairs)
        return Group(step, members, tuple(map(self.reward, members)), repairs)

    async def _roll_out(self, question: Question, start: Trajectory, branches: int) -> Repaired:
        return await self.outages.retry(lambda: self.replayer.roll_out(question, start, branches))
