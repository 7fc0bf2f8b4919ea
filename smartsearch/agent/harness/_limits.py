"""The rules that stop a search. Those in `_endings` then ask for the answer."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent._loop import final_turn, refuse_broken_calls
from smartsearch.agent._tools import call_identity
from smartsearch.agent.harness._settings import GuardSettings
from smartsearch.llm._usage import Usage
from smartsearch.records import ContextReset, Passage, Stop, Trajectory, Turn
from smartsearch.records._trajectory import Step

GUARD_STOPS = (
    Stop.CALL_BUDGET,
    Stop.TOKEN_BUDGET,
    Stop.TIME_BUDGET,
    Stop.COST_BUDGET,
    Stop.SAME_DOCUMENT,
    Stop.SAME_DOMAIN,
    Stop.NOTHING_NEW,
)


def has_fresh_results(trajectory: Trajectory) -> bool:
    """Return whether the last step is a turn with results, and the search is free to go on."""
    turn = final_turn(trajectory)
    is_open = not (trajectory.stop or trajectory.closing)
    return is_open and turn is not None and bool(turn.observations)


def only_repeats(turn: Turn) -> bool:
    """Return whether some of the turn's calls ran, and each of those repeated an earlier call."""
    ran = [observation for observation in turn.observations if not observation.refused]
    return bool(ran) and all(observation.repeated for observation in ran)


@dataclass(frozen=True)
class CallLimit:
    """A rule and a gate that limit the calls in a turn, in an attempt, and over all attempts.

    If `is_eager`, it stops an attempt as soon as the last allowed call has run. Otherwise it waits
    until the policy asks for one more.
    """

    per_attempt: int
    in_all: int | None
    per_turn: int
    is_eager: bool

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
        """Yield why each call is refused, or None. A broken call uses up none of the limits."""
        left = min(self._left_in_attempt(trajectory), self._left_in_all(trajectory))
        accepted: list[object] = []
        faults = refuse_broken_calls(trajectory)
        for call, fault in zip(trajectory.turns[-1].calls, faults, strict=True):
            if trajectory.closing:
                yield "The tools are closed. Give your answer."
            elif fault:
                yield fault
            elif call_identity(call) in accepted:
                yield "This turn has already made that call."
            elif len(accepted) >= self.per_turn:
                yield f"Only {self.per_turn} calls run in one turn. Make this one later."
            elif len(accepted) >= left:
                yield "No calls are left."
            else:
                accepted.append(call_identity(call))
                yield None

    def _left_in_attempt(self, trajectory: Trajectory) -> int:
        steps = trajectory.steps
        retries = [n for n, s in enumerate(steps) if isinstance(s, ContextReset) and s.is_retry]
        attempt = steps[max(retries, default=0) :]
        return self.per_attempt - _count_calls(attempt)

    def _left_in_all(self, trajectory: Trajectory) -> int:
        if self.in_all is None:
            return self.per_attempt
        return self.in_all - _count_calls(trajectory.steps)


def _count_calls(steps: Iterable[Step]) -> int:
    """Count the calls that ran. A turn of refused calls counts as one, so that such turns end."""
    count = 0
    for step in steps:
        if isinstance(step, Turn) and step.observations:
            count += max(1, sum(not reply.refused for reply in step.observations))
    return count


def stop_repeating(trajectory: Trajectory, _: Usage) -> Trajectory:
    """Stop a trajectory whose last two turns of calls only repeated earlier calls."""
    recent = [turn for turn in trajectory.context.turns if turn.calls][-2:]
    is_stuck = has_fresh_results(trajectory) and len(recent) == 2 and all(map(only_repeats, recent))
    return replace(trajectory, stop=Stop.REPEATED_CALLS) if is_stuck else trajectory


@dataclass(frozen=True)
class Guards:
    """A rule that stops a trajectory at the first limit of `harness.guards` that it reaches."""

    settings: GuardSettings

    def __call__(self, trajectory: Trajectory, usage: Usage) -> Trajectory:
        if not has_fresh_results(trajectory):
            return trajectory
        limits = self.settings
        same_document = _most_replies_with_one(trajectory, lambda passage: passage.document)
        checks = (
            (Stop.TOKEN_BUDGET, limits.tokens, usage.tokens),
            (Stop.TIME_BUDGET, limits.seconds, usage.seconds),
            (Stop.COST_BUDGET, limits.cost, usage.cost),
            (Stop.SAME_DOCUMENT, limits.same_document, same_document),
            (Stop.SAME_DOMAIN, limits.same_domain, _most_replies_with_one(trajectory, _domain)),
            (Stop.NOTHING_NEW, limits.stale_turns, _stale_turns(trajectory)),
        )
        reached = (stop for stop, limit, value in checks if limit and value >= limit)
        return replace(trajectory, stop=next(reached, None))


def _most_replies_with_one(trajectory: Trajectory, name_of: Callable[[Passage], str]) -> int:
    """Return the largest number of tool replies that show one document or site."""
    counts: Counter[str] = Counter()
    for _, reply in trajectory.exchanges:
        counts.update(set(map(name_of, reply.passages)) - {""})
    return max(counts.values(), default=0)


def _domain(passage: Passage) -> str:
    return passage.id.partition("://")[2].partition("/")[0].casefold().removeprefix("www.")


def _stale_turns(trajectory: Trajectory) -> int:
    """Return how many turns of calls in a row, up to the last, showed no new text."""
    seen: set[str] = set()
    stale = 0
    for turn in trajectory.context.turns:
        if turn.observations:
            texts = {passage.contents for reply in turn.observations for passage in reply.passages}
            stale = stale + 1 if texts <= seen else 0
            seen |= texts
    return stale
