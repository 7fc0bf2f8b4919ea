"""Decides which of two trajectories DPO prefers, and which of their tokens it compares."""

from collections.abc import Iterable, Iterator
from itertools import combinations

from msgspec.structs import replace

from smartsearch.agent import Renderer, TokenSequence
from smartsearch.records import Graded, Pair, Repaired, Trajectory


def candidates(
    rollouts: Iterable[list[Repaired]], rewritten: bool
) -> Iterator[tuple[Graded, Graded]]:
    """Yield the trajectories to compare, given a list of samples for each question.

    If the samples were `rewritten`, each is compared with its branches. Otherwise a question's
    samples are compared with each other.
    """
    for samples in rollouts:
        if rewritten:
            for sample in samples:
                original, *branches = sample.members
                yield from ((original, branch) for branch in branches)
        else:
            yield from combinations([sample.original for sample in samples], 2)


def rank(
    first: Graded, second: Graded, by_queries: bool = True, at_fork: bool = False
) -> Pair | None:
    """Return the two as a chosen and a rejected trajectory, or None if neither is better.

    A correct answer beats a wrong one. If both are correct or both wrong, the queries decide,
    provided that `by_queries` is set and all of them were judged.

    With `at_fork`, a parent (`first`) and its branch (`second`) are compared by the forked turn.
    The branch wins if that turn is good, unless its answer is the worse one.
    """
    pair = pair_or_reason(first, second, by_queries, at_fork)
    return pair if isinstance(pair, Pair) else None


def pair_or_reason(first: Graded, second: Graded, by_queries: bool, at_fork: bool) -> Pair | str:
    """Return the pair that `rank` gives, or else the reason that it gives none."""
    fork = second.trajectory.fork
    if at_fork and by_queries and fork is not None:
        return _pair_at_fork(first, second, fork)

    if first.correct != second.correct:
        chosen, rejected = (first, second) if first.correct else (second, first)
        return Pair(chosen, rejected, "correct beats wrong")
    if not by_queries:
        return "their outcomes are the same, and queries do not count"
    if not (first.fully_judged and second.fully_judged):
        return "their outcomes are the same, and a query is unjudged"
    if first.correct:
        chosen, rejected = sorted((first, second), key=lambda side: side.bad_rounds)
        if chosen.bad_rounds == rejected.bad_rounds:
            return "both are correct, with equally many bad rounds"
        rule = f"fewer bad rounds, {chosen.bad_rounds} against {rejected.bad_rounds}"
    else:
        rejected, chosen = sorted((first, second), key=lambda side: side.good_rounds)
        if chosen.good_rounds == rejected.good_rounds:
            return "both are wrong, with equally many good rounds"
        rule = f"more good rounds, {chosen.good_rounds} against {rejected.good_rounds}"
    return Pair(chosen, rejected, rule)


def _pair_at_fork(parent: Graded, branch: Graded, fork: int) -> Pair | str:
    searches = fork in branch.verdicts_by_step
    if parent.correct and not branch.correct:
        return "the branch spoils a correct outcome"
    if not branch.is_good_at(fork):
        return "the new query is not good either" if searches else "the new turn is wrong too"
    better = "a good search" if searches else "a right answer"
    return Pair(branch, parent, f"{better} in place of {_bad_turn(parent, fork)}", fork)


def _bad_turn(parent: Graded, fork: int) -> str:
    """Name what was wrong with the parent's forked turn, as far as its verdicts say."""
    if fork not in parent.verdicts_by_step:
        return "a wrong answer"
    for verdict in parent.verdicts_by_step[fork]:
        if not verdict.novel:
            return "a repeated search"
        if verdict.needed is not None and not verdict.needed:
            return "a needless search"
        if verdict.answered is not None and not verdict.answered:
            return "an unanswered search"
    return "a bad search"


def pair_sequences(pair: Pair, renderer: Renderer) -> tuple[TokenSequence, TokenSequence]:
    """Return the tokens and loss masks of the chosen side and of the rejected side.

    Context resets split a trajectory into several sequences. The sides are then compared in the
    sequence where they first differ.
    """
    if pair.fork is not None:
        return _sequences_at_fork(pair, pair.fork, renderer)
    chosen, rejected = pair.chosen.trajectory, pair.rejected.trajectory
    # A branch differs from its parent at its fork. Two fresh samples differ from the start.
    first_difference = chosen.fork or rejected.fork or 0
    return (
        _sequence_with(first_difference, renderer.training_sequences(chosen)),
        _sequence_with(first_difference, renderer.training_sequences(rejected)),
    )


def _sequences_at_fork(
    pair: Pair, fork: int, renderer: Renderer
) -> tuple[TokenSequence, TokenSequence]:
    """Set all of the chosen side's good turns against the rejected side's forked turn."""
    steps = range(len(pair.chosen.trajectory.steps))
    # These mask both sides, which share all steps before the fork. The fork is never among them.
    bad_steps = [step for step in steps if not pair.chosen.is_good_at(step)]
    last_good_step = max(step for step in steps if step not in bad_steps)

    def render(trajectory: Trajectory, last_step: int) -> TokenSequence:
        shortened = replace(trajectory, steps=trajectory.steps[: last_step + 1])
        sequence = _sequence_with(fork, renderer.training_sequences(shortened, masked=bad_steps))
        # Clearing the sequence's `fork` brings the shared turns into the loss. They cancel in DPO's
        # margin, but left untrained, the model's early turns would drift towards the rewrite.
        return replace(sequence, fork=None)

    return render(pair.chosen.trajectory, last_good_step), render(pair.rejected.trajectory, fork)


def _sequence_with(step: int, sequences: list[TokenSequence]) -> TokenSequence:
    """Return the sequence that holds this step's turn, or else the last one."""
    return next((sequence for sequence in sequences if step in sequence.turns), sequences[-1])
