"""The file in which stage 1 records the trajectories that it dropped, and the turns it masked."""

from pathlib import Path

import msgspec

from judge._screening import screening_fault
from smartsearch.base._hashing import file_digest
from smartsearch.records import Graded
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._record_step import stored_records
from smartsearch.runs._stored import read_versioned, report_path, save_report

FORMAT = 1
_FILE = "sft/decisions.json"


class Decisions(msgspec.Struct):
    """Why each trajectory was dropped, or the positions of its steps that are not trained.

    `demonstrations` is a hash of the file of trajectories that was screened.
    """

    dropped: dict[str, str] = {}
    masked: dict[str, list[int]] = {}
    format: int = FORMAT
    demonstrations: str | None = None

    def save(self, run: Path) -> None:
        self.demonstrations = _demonstrations_hash(run)
        save_report(run / _FILE, self)

    @classmethod
    def load(cls, run: Path) -> "Decisions":
        path = report_path(run / _FILE)
        return read_versioned(path, cls, FORMAT) if path.exists() else cls()


def stored_demonstrations(run: Path) -> RecordFile[Graded]:
    return stored_records(run / "sft/demonstrations", Graded)


def _demonstrations_hash(run: Path) -> str | None:
    path = stored_demonstrations(run).path
    return file_digest(path) if path.exists() else None


def is_screened(run: Path) -> bool:
    """Return whether the run's decisions are about the demonstrations that it has now."""
    if not report_path(run / _FILE).exists():
        return False
    decisions = Decisions.load(run)
    if decisions.demonstrations:
        return decisions.demonstrations == _demonstrations_hash(run)
    # A file with no hash is out of date if it keeps what no screening would.
    kept = (g for g in stored_demonstrations(run) if g.trajectory.id not in decisions.dropped)
    return not any(screening_fault(graded, check_queries=False) for graded in kept)
