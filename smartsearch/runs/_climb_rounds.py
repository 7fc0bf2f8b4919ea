"""The file in which a climb records each of its rounds."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from smartsearch.runs._stored import read_versioned, report_path, save_report

FORMAT = 1
_FILE = "climb/rounds.json"


class ClimbRound(Struct, frozen=True):
    """One round of RL: how many questions it sampled, and how many of them gave SFT an example."""

    number: int
    folder: str
    questions: int
    pass_rate: float
    harvested: int
    sampled_tokens: int


class _Rounds(Struct):
    format: int
    rounds: Sequence[ClimbRound]


def save_rounds(run: Path, rounds: Sequence[ClimbRound]) -> None:
    save_report(run / _FILE, _Rounds(FORMAT, rounds))


def read_rounds(run: Path) -> Sequence[ClimbRound]:
    path = report_path(run / _FILE)
    return read_versioned(path, _Rounds, FORMAT).rounds if path.exists() else ()
