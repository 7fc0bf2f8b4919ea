"""Repairs a trajectory: rewrites a bad query, searches the new one, and lets the policy go on."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from judge import Grader
from rewriter._rewriters import Rewriter, reason_to_discard
from smartsearch.agent import Agent
from smartsearch.agent._loop import stop_reason_after
from smartsearch.agent._policy import ANSWER_LEAD, TokenPolicy
from smartsearch.records import (
    Discard,
    Graded,
    Observation,
    Question,
    Repair,
    Repaired,
    Round,
    ToolCall,
    Trajectory,
    Turn,
    Verdict,
)

_THOUGHT_BEFORE_SEARCH = "Something is still missing."
_USELESS = Verdict(novel=True, repeated=0, useful=False)


@dataclass(frozen=True)
class _BadRound:
    """A round to repair, with what the policy still remembered when it wrote that round.

    A rewrite may use nothing that a context reset had taken away.
    """

    step: int  # The position of its turn in the whole trajectory.
    verdict: Verdict
    is_answer: bool  # Whether it stands for a wrong answer, and was no real search.
    remembered: Trajectory
    rounds: list[Round]  # The remembered rounds, which end with this one.

    @classmethod
    def of(cls, parent: Graded, number: int) -> "_BadRound":
        """Return the parent's round of this number. One past the last is its wrong answer."""
        trajectory, verdicts = parent.trajectory, parent.verdicts
        is_answer = number == len(verdicts)
        if is_answer:
            trajectory = _answer_as_failed_search(trajectory)
            verdicts = (*verdicts, _USELESS)
        step = trajectory.rounds[number].step
        remembered = trajectory.remembered(step)  # It drops early steps, and keeps all later ones.
        forgotten_count = len(verdicts) - len(remembered.rounds)
        rounds = remembered.rounds[: number - forgotten_count + 1]
        return cls(step, verdicts[number], is_answer, remembered, rounds)


def _answer_as_failed_search(trajectory: Trajectory) -> Trajectory:
    """Replace the final answer by a search for the question that found nothing.

    Judges and rewriters know only searches. In this form they can say what the answer lacked.
    """
    search = Turn("", (ToolCall.search(trajectory.question),), observations=(Observation(),))
    return replace(trajectory, steps=(*trajectory.steps[:-1], search), stop=None)


@dataclass(frozen=True)
class Replayer:
    """Samples trajectories, grades them, and replays each from a rewrite of a bad round.

    With no `rewriter` it repairs nothing.
    With `seen_names`, a rewrite may hold only names that the policy had seen before that round.
    With `whole_turns`, a repair may also change the turn's thought, answer in place of a needless
    search, or search in place of a wrong answer.
    `think` then writes the new thought, given the steps before it.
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
        """Sample a trajectory, and branch off at up to `branches` bad rounds. None is no limit."""
        original = await self.grader.grade(question, await self.agent.run(start))
        untried = self._rounds_to_repair(original) if self.rewriter else []
        branches_wanted = len(untried) if branches is None else branches
        repairs: list[Repair] = []
        # A discarded rewrite gives no branch, so a later bad round is tried in its place.
        while untried and branches_wanted:
            batch, untried = untried[:branches_wanted], untried[branches_wanted:]
            tried = await asyncio.gather(*(self.repair(question, original, n) for n in batch))
            repairs += tried
            branches_wanted -= sum(repair.branch is not None for repair in tried)
        return Repaired(original, tuple(repairs))

    async def mend(self, question: Question, graded: Graded) -> Graded:
        """Repair the first bad round, then the next one of that branch, and so on to the end."""
        last_tried = -1
        while later := [n for n in self._rounds_to_repair(graded) if n > last_tried]:
            last_tried = later[0]
            repair = await self.repair(question, graded, last_tried)
            graded = repair.branch or graded
        return graded

    async def repair(self, question: Question, parent: Graded, bad_round: int) -> Repair:
        """Rewrite one bad round, and replay the trajectory from there.

        Rounds count from 0. The number after the last round stands for a wrong answer.
        """
        assert self.rewriter is not None
        bad = _BadRound.of(parent, bad_round)
        question = replace(question, history=parent.trajectory.history)  # A searcher sees less.
        explanation = await self.grader.explain(question, bad.rounds, bad.verdict)
        query = await self.rewriter.rewrite(bad.remembered, len(bad.rounds) - 1, explanation)
        query = query.strip()
        is_needless = await self._is_needless(question, bad, explanation)
        repair = Repair(parent.trajectory.id, bad_round, explanation, query)

        if is_needless and _can_stop_searching(parent, bad_round, query):
            repair = replace(repair, query="")  # With no query, the branch answers at once.
        elif reason := reason_to_discard(query, question, bad.rounds, self.seen_names):
            return replace(repair, discarded=reason)

        start = await self._fork(parent.trajectory, bad.step, repair.query, is_needless)
        if start is None:
            return replace(repair, discarded=Discard.UNCHANGED)
        replayed = await self.agent.run(start)
        branch = await self.grader.grade(question, replayed, parent.verdicts[:bad_round])
        return replace(repair, branch=branch)

    @property
    def _turn_writer(self) -> TokenPolicy | None:
        """The policy that writes a whole new turn, or None if a repair changes only the query."""
        policy = self.agent.policy
        return policy if self.whole_turns and isinstance(policy, TokenPolicy) else None

    def _rounds_to_repair(self, graded: Graded) -> list[int]:
        """Return the numbers of the rounds that were judged bad, as `repair` takes them."""
        # A wrong answer is repaired only if every query was good. After a bad query the answer is
        # not the cause, and a fork there would teach the policy never to stop searching.
        if self._turn_writer and _ends_in_wrong_answer(graded) and not graded.bad_rounds:
            return [len(graded.verdicts)]
        verdicts = enumerate(graded.verdicts)
        return [number for number, verdict in verdicts if not (verdict.good or verdict.unjudged)]

    async def _is_needless(self, question: Question, bad: _BadRound, explanation: str) -> bool:
        """Return whether the search was not needed. Only a repair of whole turns asks that.

        For a wrong answer, this means that it lacked no further search.
        """
        if not self._turn_writer:
            return False
        verdict = None if bad.is_answer else bad.verdict  # No judge has assessed an answer.
        return await self.grader.is_needless(question, bad.rounds, verdict, explanation)

    async def _fork(
        self, parent: Trajectory, step: int, query: str, is_needless: bool
    ) -> Trajectory | None:
        """Return a branch's start: the parent's steps before `step`, and then a new turn.

        That turn searches for `query`, or answers if there is none. Return None if the policy
        has no new answer to give.
        """
        before = replace(parent, steps=parent.steps[:step], stop=None)
        old = parent.steps[step]
        assert isinstance(old, Turn)
        new: Turn | None
        if query:
            new = self._searching_turn(before, old, query, is_needless)
        else:
            new = await self._answering_turn(before, old)
        if new is None:
            return None
        return replace(
            before.then(new),
            id=f"{parent.id}/fork{step}",
            stop=stop_reason_after(new),
            parent_id=parent.id,
            fork=step,
        )

    def _searching_turn(self, before: Trajectory, old: Turn, query: str, is_needless: bool) -> Turn:
        """Return the turn that searches for `query` in place of the old turn."""
        policy = self._turn_writer
        if policy is None:
            return self._with_query(before, old, query)

        was_search = bool(old.calls)
        if self.think:
            thought = self.think(before.remembered())
        elif is_needless or not was_search:
            thought = _THOUGHT_BEFORE_SEARCH  # The old thought would contradict the new search.
        else:
            thought = old.thought

        if was_search and thought == old.thought:
            return self._with_query(before, old, query)
        new = policy.dictate(before, Turn(thought, (ToolCall.search(query),)))  # Adds its tokens.
        if was_search and new.thought == old.thought:  # The model's format holds no thoughts.
            return self._with_query(before, old, query)
        return new

    async def _answering_turn(self, before: Trajectory, old: Turn) -> Turn | None:
        """Have the policy answer in place of the old turn. Return None if nothing is new."""
        policy = self._turn_writer
        assert policy is not None
        was_search = bool(old.calls)
        if self.think:
            thought = self.think(before.remembered())
        elif was_search:
            thought = ANSWER_LEAD  # The old thought led to a search.
        else:
            thought = old.thought

        if not was_search and thought == old.thought:
            return None
        return await policy.answer_after(before, thought)

    def _with_query(self, before: Trajectory, old: Turn, query: str) -> Turn:
        """Return the old turn with its thought as it was, and the new query."""
        policy = self.agent.policy
        if isinstance(policy, TokenPolicy):  # Its renderer keeps the tokens that were sampled.
            return policy.renderer.with_query(before, old, query)
        return old.with_query(query)


def _ends_in_wrong_answer(graded: Graded) -> bool:
    steps = graded.trajectory.steps
    last = steps[-1] if steps else None
    return isinstance(last, Turn) and not last.calls and not graded.correct


def _can_stop_searching(parent: Graded, bad_round: int, query: str) -> bool:
    """Return whether a branch may answer in place of this needless round."""
    if any(verdict.good for verdict in parent.verdicts[bad_round:]):
        return False  # A later search found something that the answer needs.
    is_answer = bad_round == len(parent.verdicts)
    evidence_was_enough = parent.correct or is_answer
    return evidence_was_enough or not query  # With no query, there is nothing left to search.
