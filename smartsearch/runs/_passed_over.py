"""The stages that a run passed over for want of anything to train on, and why."""

from pathlib import Path

from smartsearch.base import say
from smartsearch.runs._stored import our_json_path, read_json, set_entry

_FILE = "passed_over.json"


def pass_over(folder: Path, stage: str, reason: str) -> None:
    """Say that a stage is passed over, and note that in the run's folder."""
    say(f"{stage} is passed over. {reason}", "yellow")
    set_entry(folder / _FILE, stage, reason)


def passed_over(folder: Path) -> dict[str, str]:
    """Return the reason for each stage that was passed over, and has not been trained since."""
    reasons = read_json(our_json_path(folder / _FILE, dict[str, str]))
    return {stage: why for stage, why in reasons.items() if not (folder / stage / "model").is_dir()}
