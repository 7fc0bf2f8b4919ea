"""Query groups: several queries from one prefix, each searched and scored by what it found.

Nothing is replayed and no answer is written, so a member costs only the tokens of one turn.
"""

import asyncio
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from msgspec.structs import replace

from judge import Grader
from smartsearch.agent import Agent, SearchTool
from smartsearch.agent._loop import Rule, StopAfter, final_turn
from smartsearch.agent._searcher import Searcher
from smartsearch.base import derive_seed
from smartsearch.evaluation._finding import PassageTest, evidence_tests, first_rank, wanted_passages
from smartsearch.evaluation._gold import gold_passages
from smartsearch.records import Graded, Group, Pair, Question, Reward, Trajectory, Turn
from smartsearch.retrieval import Hit
from smartsearch.runs._outages import OutageMeter

_DEPTH = 20  # A wanted passage down to this rank earns something, so that a near miss has a signal.
_FORMAT_REWARD = 0.1
_USUAL_SEARCHES = 2  # How many searches a question is taken to need, if its gold data does not say.


@dataclass(frozen=True)
class QueryGroups:
    """Builds groups of `size` queries, all sampled at the same search of one trajectory.

    A reward's `process` part scores the query's own results. For a searcher, its `outcome` part
    scores what is handed over, and the first then counts `own_weight` times.
    """

    agent: Agent
    search: SearchTool
    grader: Grader
    size: int = 8
    own_weight: float = 0.5
    outages: OutageMeter = field(default_factory=lambda: OutageMeter("the query groups"))

    async def build(self, question: Question, step: int, repeat: int = 0) -> Group:
        """Return a group for this question. `step` and `repeat` seed it, as in `GroupBuilder`."""
        start = Trajectory.start(question, f"queries{step}", repeat)
        return await self.outages.retry(lambda: self._build(question, start, step))

    async def _build(self, question: Question, start: Trajectory, step: int) -> Group:
        prefix = await self._prefix(question, start)
        known = (await self.grader.grade(question, prefix)).verdicts
        one_more_turn = dataclasses.replace(self.agent, rules=[StopAfter(len(prefix.turns) + 1)])

        async def member(number: int) -> tuple[Graded, Reward]:
            own = replace(prefix, id=f"{prefix.id}/{number}")  # An id seeds its sampling.
            searched = await one_more_turn.run(own)
            graded = await self.grader.grade(question, searched, known)
            return graded, await self._reward(question, prefix, graded)

        members, rewards = zip(*await asyncio.gather(*map(member, range(self.size))), strict=True)
        return Group(step, members, rewards, repairs=(), shared_steps=len(prefix.steps))

    async def _prefix(self, question: Question, start: Trajectory) -> Trajectory:
        """Sample the turns before the group's search, whose number is drawn at random."""
        turns = derive_seed(start.id) % self._searches_needed(question)
        if not turns:
            return start
        rules: list[Rule] = [*self.agent.rules, StopAfter(turns)]
        sampled = await dataclasses.replace(self.agent, rules=rules).run(start)
        steps = sampled.steps
        last = final_turn(sampled)
        if last and not last.observations:  # It answered, or met a limit, before it got that far.
            steps = steps[:-1]
        return replace(sampled, steps=steps, stop=None, handed=None)

    def _searches_needed(self, question: Question) -> int:
        if isinstance(self.agent, Searcher):
            return self.agent.handover.settings.searches
        gold = gold_passages(question)
        return len(gold.names) if gold else len(question.hops) or _USUAL_SEARCHES

    async def _reward(self, question: Question, prefix: Trajectory, graded: Graded) -> Reward:
        """Score the search with which a member follows the prefix."""
        trajectory = graded.trajectory
        number = len(prefix.rounds)  # That of its own search, from 0.
        if number == len(trajectory.rounds):  # It made none.
            return Reward(0.0, 0.0, 0.0)
        form = _FORMAT_REWARD if trajectory.turns[-1].well_formed else 0.0
        is_wanted = wanted_passages(question, prefix.shown)
        if is_wanted is None:
            verdict = graded.verdicts[number]
            probability = verdict.good if verdict.probability is None else verdict.probability
            return Reward(0.0, float(probability) if verdict.novel else 0.0, form)

        depth = max(_DEPTH, self.search.top_k)
        query = trajectory.rounds[number].query
        own = self._score(is_wanted, await self.search.hits(query, depth), query)
        if not isinstance(self.agent, Searcher):
            return Reward(0.0, own, form)
        # All the evidence counts here, since a later query may push out what an earlier one found.
        hits = await self.agent.handover.rank(trajectory, depth)
        handed = fmean(self._score(test, hits, question.text) for test in evidence_tests(question))
        return Reward(handed, self.own_weight * own, form)

    def _score(self, is_wanted: PassageTest, hits: Sequence[Hit], query: str) -> float:
        """Return the mean of the reciprocal rank, and of 1 if that rank is among those shown."""
        rank = first_rank(is_wanted, (self.search.cut(hit.passage, query) for hit in hits))
        if rank is None:
            return 0.0
        is_shown = rank <= self.search.top_k
        return fmean([1 / rank, float(is_shown)])


def query_advantages(group: Group) -> list[list[float | None]]:
    """Give each query its reward less the group's mean. The shared prefix is not trained."""
    assert group.shared_steps is not None
    mean = fmean(reward.total for reward in group.rewards)
    advantages = []
    for member, reward in zip(group.members, group.rewards, strict=True):
        turns = [n for n, step in enumerate(member.trajectory.steps) if isinstance(step, Turn)]
        advantages.append([None if n < group.shared_steps else reward.total - mean for n in turns])
    return advantages


def query_pair(group: Group) -> Pair | None:
    """Pair a group's best query with its worst. Return None unless the best is good, and better."""
    fork = group.shared_steps
    assert fork is not None
    scored = [
        (reward.total, member)
        for reward, member in zip(group.rewards, group.members, strict=True)
        if len(member.trajectory.steps) > fork  # The context may have had no room for a turn.
    ]
    good = [(total, m) for total, m in scored if fork in m.verdicts_by_step and m.is_good_at(fork)]
    if not good:
        return None
    highest, best = max(good, key=lambda each: each[0])
    lowest, worst = min(scored, key=lambda each: each[0])
    return Pair(best, worst, "the better query", fork) if highest > lowest else None
