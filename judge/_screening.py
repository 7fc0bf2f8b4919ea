"""Which of a teacher's trajectories are worth imitating."""

import zlib
from collections import Counter
from dataclasses import dataclass, field

from smartsearch.base import digest
from smartsearch.records import Graded, Trajectory

_WINDOW_BYTES, _STRIDE_BYTES, _MOST_RATIO = 2048, 128, 4
_LONG_LINE, _MOST_REPEATS = 40, 4


def screening_fault(
    graded: Graded, check_queries: bool = True, by_turn: bool = False
) -> str | None:
    """The first reason to drop the trajectory, or None. `by_turn` lets some rounds be bad."""
    if not graded.correct:
        return "with a wrong answer"
    if not graded.trajectory.valid_format:
        return "with an invalid format"
    if not check_queries:
        return None
    if by_turn:  # An answer that no good search led to would teach guessing.
        return "with no good query" if graded.verdicts and not graded.good_rounds else None
    if not all(verdict.novel for verdict in graded.verdicts):
        return "with a query that was not novel"
    if not graded.fully_judged:
        return "with an unjudged query"
    return "with a query that was not useful" if graded.bad_rounds else None


def bad_turns(graded: Graded) -> list[int]:
    """The positions of the steps that hold a round which is not good."""
    return [step for step in graded.verdicts_by_step if not graded.is_good_at(step)]


@dataclass(frozen=True)
class CoarseFilter:
    """Iris's filters, each of them optional. It remembers the trajectories that it has passed."""

    drop_loops: bool
    least_calls: int
    drop_duplicates: bool
    _passed: set[str] = field(default_factory=set)

    def fault(self, trajectory: Trajectory) -> str | None:
        if self.drop_loops and has_loop(written_text(trajectory)):
            return "with a loop"
        if len(trajectory.exchanges) < self.least_calls:
            return f"with fewer than {self.least_calls} tool calls"
        if self.drop_duplicates:
            actions = [(call.name, call.arguments) for call, _ in trajectory.exchanges]
            if (key := digest(trajectory.question, actions, trajectory.answer)) in self._passed:
                return "with the same calls and answer as another"
            self._passed.add(key)
        return None


def written_text(trajectory: Trajectory) -> str:
    lines = []
    for turn in trajectory.turns:
        arguments = (value for call in turn.calls for value in call.arguments.values())
        lines += [turn.thought, *arguments, turn.answer or ""]
    return "\n".join(filter(None, lines))


def has_loop(text: str) -> bool:
    """Whether some window of the text compresses too well, or a long line keeps coming back."""
    data = text.encode(errors="replace")
    last = max(0, len(data) - _WINDOW_BYTES)
    windows = (data[n : n + _WINDOW_BYTES] for n in (*range(0, last, _STRIDE_BYTES), last))
    if any(len(window) > _MOST_RATIO * len(zlib.compress(window)) for window in windows):
        return True
    lines = Counter(line for line in map(str.strip, text.splitlines()) if len(line) >= _LONG_LINE)
    return max(lines.values(), default=0) > _MOST_REPEATS
