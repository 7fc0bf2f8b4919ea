"""The rules that stop a search. `endings` then asks for the answer."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent._loop import refuse_broken_calls
from smartsearch.agent._tools import call_identity
from smartsearch.agent.harness._settings import GuardSettings
from smartsearch.llm._usage import Usage
from smartsearch.records import ContextReset, Passage, Stop, Trajectory, Turn
from smartsearch.records._trajectory import Step

GUARD_STOPS = (
    *(Stop.CALL_BUDGET, Stop.TOKEN_BUDGET, Stop.TIME_BUDGET, Stop.COST_BUDGET),
    *(Stop.SAME_DOCUMENT, Stop.SAME_DOMAIN, Stop.NOTHING_NEW),
)


def has_fresh_results(trajectory: Trajectory) -> bool:
    """Whether its last step was a round of calls, and it is free to go on."""
    last = trajectory.steps[-1] if trajectory.steps else None
    is_open = not (trajectory.stop or trajectory.closing)
    return is_open and isinstance(last, Turn) and bool(last.observations)


def only_repeats(turn: Turn) -> bool:
    ran = [observation for observation in turn.observations if not observation.refused]
    return bool(ran) and all(observation.repeated for observation in ran)


@dataclass(frozen=True)
class CallLimit:
    """`each_attempt` starts anew with a retry, and `in_all` does not.

    It stops a trajectory once the last call has run if it `is_eager`, and else at one too many.
    """

    each_attempt: int
    in_all: int | None
    parallel: int
    is_eager: bool

    def left(self, trajectory: Trajectory) -> int:
        return min(self._left_in_attempt(trajectory), self._left_in_all(trajectory))

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        if trajectory.stop or trajectory.closing:
            return trajectory
        if self._left_in_all(trajectory) <= 0:
            return replace(trajectory, stop=Stop.CALL_BUDGET)
        wants_more = not has_fresh_results(trajectory)
        if self._left_in_attempt(trajectory) <= 0 and (self.is_eager or wants_more):
            return replace(trajectory, stop=Stop.SEARCH_LIMIT)
        return trajectory

    def refusals(self, trajectory: Trajectory) -> Iterator[str | None]:
        """The agent's gate. A broken call takes no place from a sound one after it."""
        left, accepted = self.left(trajectory), list[object]()
        faults = refuse_broken_calls(trajectory)
        for call, fault in zip(trajectory.turns[-1].calls, faults, strict=True):
            if trajectory.closing:
                yield "The tools are closed. Give your answer."
            elif fault:
                yield fault
            elif call_identity(call) in accepted:
                yield "This turn has already made that call."
            elif len(accepted) >= self.parallel:
                yield f"Only {self.parallel} calls run in one turn. Make this one later."
            elif len(accepted) >= left:
                yield "No calls are left."
            else:
                accepted.append(call_identity(call))
                yield None

    def _left_in_attempt(self, trajectory: Trajectory) -> int:
        steps = trajectory.steps
        retries = (n for n, s in enumerate(steps) if isinstance(s, ContextReset) and s.is_retry)
        return self.each_attempt - _calls(steps[max(retries, default=0) :])

    def _left_in_all(self, trajectory: Trajectory) -> int:
        return self.each_attempt if self.in_all is None else self.in_all - _calls(trajectory.steps)


def _calls(steps: Iterable[Step]) -> int:
    """A turn whose calls were all refused counts as one, or such turns could go on for ever."""
    turns = (step for step in steps if isinstance(step, Turn) and step.observations)
    return sum(max(1, sum(not reply.refused for reply in turn.observations)) for turn in turns)


def stop_repeating(trajectory: Trajectory, _: Usage) -> Trajectory:
    recent = [turn for turn in trajectory.context.turns if turn.calls][-2:]
    is_stuck = has_fresh_results(trajectory) and len(recent) == 2 and all(map(only_repeats, recent))
    return replace(trajectory, stop=Stop.REPEATED_CALLS) if is_stuck else trajectory


@dataclass(frozen=True)
class Guards:
    settings: GuardSettings

    def __call__(self, trajectory: Trajectory, usage: Usage) -> Trajectory:
        if not has_fresh_results(trajectory):
            return trajectory
        limits = self.settings
        readings = (
            (Stop.TOKEN_BUDGET, limits.tokens, usage.tokens),
            (Stop.TIME_BUDGET, limits.seconds, usage.seconds),
            (Stop.COST_BUDGET, limits.cost, usage.cost),
            (Stop.SAME_DOCUMENT, limits.same_document, _most_met(trajectory, lambda p: p.document)),
            (Stop.SAME_DOMAIN, limits.same_domain, _most_met(trajectory, _domain)),
            (Stop.NOTHING_NEW, limits.stale_turns, _stale_turns(trajectory)),
        )
        reached = (stop for stop, limit, value in readings if limit and value >= limit)
        return replace(trajectory, stop=next(reached, None))


def _most_met(trajectory: Trajectory, name_of: Callable[[Passage], str]) -> int:
    """In how many calls' replies the commonest name stood."""
    replies = (observation for _, observation in trajectory.exchanges)
    met = Counter(name for reply in replies for name in set(map(name_of, reply.passages)) if name)
    return max(met.values(), default=0)


def _domain(passage: Passage) -> str:
    return passage.id.partition("://")[2].partition("/")[0].casefold().removeprefix("www.")


def _stale_turns(trajectory: Trajectory) -> int:
    """How many rounds of calls in a row, up to the last, showed no text that was new."""
    seen, stale = set[str](), 0
    for texts in _texts_by_turn(trajectory.context):
        stale = stale + 1 if texts <= seen else 0
        seen |= texts
    return stale


def _texts_by_turn(trajectory: Trajectory) -> Iterator[set[str]]:
    for turn in (turn for turn in trajectory.turns if turn.observations):
        yield {passage.contents for reply in turn.observations for passage in reply.passages}
