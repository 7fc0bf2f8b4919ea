"""The JSON files that commands leave in a run folder. Their fields tell them from a user's."""

from pathlib import Path
from typing import Any

from msgspec import defstruct

from smartsearch._runs.stored import own_json, read_json, write_json

_FIELDS = {
    "ablations": ("format", "arms", "comparisons"),
    "agreement": ("format", "pairs"),
    "decisions": ("format", "dropped", "masked"),
    "job": ("format", "launch", "number"),
    "report": ("teacher", "student", "verdicts", "rewrites"),
    "rounds": ("format", "rounds"),
    "spending": ("format", "spent"),
    "summary": ("format", "judge", "trajectories", "queries"),
    "sweep": ("format", "jobs"),
    "trial": ("format", "arm", "curves"),
}


def shape(name: str) -> type:
    """Of a file named like `summary.json`, or like `ablations-seed=1.json`."""
    return defstruct("Report", _FIELDS[name.partition(".")[0].partition("-")[0]])


def report_path(path: Path) -> Path:
    return own_json(path, shape(path.name))


def read_report(path: Path) -> dict[str, Any]:
    return dict(read_json(report_path(path)))


def save_report(path: Path, content: object) -> Path:
    write_json(path := report_path(path), content)
    return path
