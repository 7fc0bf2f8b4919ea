"""What a round of RL yields to the next: its harvest, and its line in `climb/rounds.json`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from judge._screening import has_loop, written_text
from smartsearch.records import Graded, Group, Trajectory
from smartsearch.runs._stored import read_versioned, report_path, save_report

FORMAT = 1
_FILE = "climb/rounds.json"


@dataclass
class Tally:
    """One question's fresh rollouts. A branch had help, so it neither counts nor is harvested."""

    rollouts: int = 0
    passes: int = 0
    shortest: Trajectory | None = None

    def add(self, graded: Graded, least_calls: int) -> None:
        self.rollouts += 1
        self.passes += graded.correct
        trajectory, calls = graded.trajectory, len(graded.trajectory.exchanges)
        is_shorter = self.shortest is None or calls < len(self.shortest.exchanges)
        is_sound = trajectory.valid_format and not has_loop(written_text(trajectory))
        if graded.correct and is_sound and calls >= least_calls and is_shorter:
            self.shortest = trajectory

    def fault(self, most_pass_rate: float) -> str | None:
        if not self.passes:
            return "never solved"
        if self.passes / self.rollouts > most_pass_rate:
            return "solved too often"
        return None if self.shortest else "with no sound success of enough calls"


def tally(groups: Iterable[Group], least_calls: int) -> list[Tally]:
    tallies: dict[str, Tally] = {}
    for member in (member for group in groups for member in group.members):
        if not member.trajectory.parent_id:
            tallies.setdefault(member.trajectory.question_id, Tally()).add(member, least_calls)
    return list(tallies.values())


class Round(msgspec.Struct, frozen=True):
    number: int
    folder: str
    questions: int
    pass_rate: float
    harvested: int
    sampled_tokens: int


class _Rounds(msgspec.Struct):
    format: int
    rounds: Sequence[Round]


def save_rounds(run: Path, rounds: Sequence[Round]) -> None:
    save_report(run / _FILE, _Rounds(FORMAT, rounds))


def read_rounds(run: Path) -> Sequence[Round]:
    path = report_path(run / _FILE)
    return read_versioned(path, _Rounds, FORMAT).rounds if path.exists() else ()
