"""Which of two trajectories DPO prefers, and which of their tokens it compares."""

from collections.abc import Iterable, Iterator
from itertools import combinations

from msgspec.structs import replace

from smartsearch.agent import Renderer, TokenSequence
from smartsearch.records import Graded, Pair, Repaired


def candidates(
    rollouts: Iterable[list[Repaired]], rewritten: bool
) -> Iterator[tuple[Graded, Graded]]:
    """Each sample with each of its branches or, where none was `rewritten`, with its fellows."""
    for samples in rollouts:
        if rewritten:
            yield from ((s.original, r.branch) for s in samples for r in s.repairs if r.branch)
        else:
            yield from combinations((sample.original for sample in samples), 2)


def rank(
    first: Graded, second: Graded, by_queries: bool = True, at_fork: bool = False
) -> Pair | None:
    """The answer decides. Between like answers the queries do, if all of them were judged.

    `at_fork` compares a parent and its branch by the forked turn. The branch's must be good,
    and the answers must not say otherwise.
    """
    if at_fork and by_queries and (fork := second.trajectory.fork) is not None:
        is_better = second.is_good_at(fork) and second.correct >= first.correct
        return Pair(second, first, "the better turn", fork) if is_better else None
    if first.correct != second.correct:
        rule, lead = "correct beats wrong", first.correct - second.correct
    elif not (by_queries and first.fully_judged and second.fully_judged):
        return None
    elif first.correct:
        rule, lead = "fewer bad rounds", second.bad_rounds - first.bad_rounds
    else:
        rule, lead = "more good rounds", first.good_rounds - second.good_rounds
    if not lead:
        return None
    return Pair(first, second, rule) if lead > 0 else Pair(second, first, rule)


def pair_sequences(pair: Pair, renderer: Renderer) -> tuple[TokenSequence, TokenSequence]:
    """At a fork, all of the chosen side's good turns stand against the other's forked turn.

    Their prefix cancels in DPO's loss. Left out, it and the rest would drift towards the rewrite.
    Of several contexts, the sides are compared in the one where they part.
    """
    chosen, rejected = pair.chosen.trajectory, pair.rejected.trajectory
    if pair.fork is None:
        step = chosen.fork or rejected.fork or 0
        better, worse = (_holding(step, renderer.training_sequences(s)) for s in (chosen, rejected))
        return better, worse
    bad = [step for step in range(len(chosen.steps)) if not pair.chosen.is_good_at(step)]
    sides = (
        renderer.training_sequences(replace(side, steps=side.steps[: end + 1]), masked=bad)
        for side, end in (
            (chosen, max({*range(len(chosen.steps))} - {*bad})),
            (rejected, pair.fork),
        )
    )
    better, worse = (replace(_holding(pair.fork, side), fork=None) for side in sides)
    return better, worse


def _holding(step: int, contexts: list[TokenSequence]) -> TokenSequence:
    return next((context for context in contexts if step in context.turns), contexts[-1])
