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
    fork = second.trajectory.fork
    if at_fork and by_queries and fork is not None:
        spoils_the_answer = first.correct and not second.correct
        if second.is_good_at(fork) and not spoils_the_answer:
            return Pair(second, first, "the better turn", fork)
        return None

    if first.correct != second.correct:
        return _prefer(first, second, "correct beats wrong", lead=1 if first.correct else -1)
    if not (by_queries and first.fully_judged and second.fully_judged):
        return None
    if first.correct:
        return _prefer(first, second, "fewer bad rounds", lead=second.bad_rounds - first.bad_rounds)
    return _prefer(first, second, "more good rounds", lead=first.good_rounds - second.good_rounds)


def _prefer(first: Graded, second: Graded, rule: str, lead: int) -> Pair | None:
    """Choose `first` if its `lead` is positive, `second` if it is negative, and neither at 0."""
    if lead == 0:
        return None
    return Pair(first, second, rule) if lead > 0 else Pair(second, first, rule)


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
