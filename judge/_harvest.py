"""Finds, among RL's rollouts, the shortest sound success at each question."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from judge._screening import has_loop, written_text
from smartsearch.records import Graded, Group, Trajectory


@dataclass
class Tally:
    """How one question's rollouts went, and the shortest of them that is worth imitating."""

    rollouts: int = 0
    passes: int = 0
    shortest: Trajectory | None = None

    @property
    def pass_rate(self) -> float:
        return self.passes / self.rollouts

    def add(self, graded: Graded, least_calls: int) -> None:
        self.rollouts += 1
        if not graded.correct:
            return
        self.passes += 1
        trajectory = graded.trajectory
        calls = len(trajectory.exchanges)
        is_shorter = self.shortest is None or calls < len(self.shortest.exchanges)
        is_sound = trajectory.valid_format and not has_loop(written_text(trajectory))
        if is_sound and is_shorter and calls >= least_calls:
            self.shortest = trajectory

    def fault(self, most_pass_rate: float) -> str | None:
        """Return the reason not to train on this question, or None."""
        if not self.passes:
            return "never solved"
        if self.pass_rate > most_pass_rate:
            return "solved too often"
        return None if self.shortest else "with no sound success of enough calls"


def tally(groups: Iterable[Group], least_calls: int) -> list[Tally]:
    """Return a tally for each question. A branch had help, so it does not count."""
    tallies: dict[str, Tally] = defaultdict(Tally)
    for group in groups:
        for member in group.members:
            if not member.trajectory.parent_id:
                tallies[member.trajectory.question_id].add(member, least_calls)
    return list(tallies.values())
