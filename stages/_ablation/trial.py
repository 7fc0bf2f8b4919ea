"""`trial.json`: what one arm did with one seed."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from smartsearch._base import SmartSearchError
from smartsearch._evaluation.scoreboard import Scoreboard
from smartsearch._runs.record_file import RecordFile
from smartsearch._runs.record_step import stored_records
from smartsearch._runs.reports import report_path, save_report
from smartsearch._runs.stored import read_versioned
from smartsearch.records import Group, Repaired, Trajectory
from smartsearch.train import _jobs as jobs
from stages._config import ArmConfig
from stages._experiment import Experiment

FORMAT = 1
_FILE = "trial.json"
# If the process reward is gamed, searches multiply, or wrong answers gather good queries.
CURVES = {
    "rollouts/correct": "correct answers",
    "rollouts/searches": "searches a question",
    "rollouts/good_query_rate_when_wrong": "good queries of wrong answers",
}


class Trial(msgspec.Struct, frozen=True):
    """`em` and `f1` have a value for each question, and each of `curves` one for each RL step."""

    arm: ArmConfig
    questions: str | None
    em: list[float]
    f1: list[float]
    searches: float
    sampled_tokens: int
    curves: dict[str, list[float | None]]
    format: int = FORMAT


def save_trial(experiment: Experiment, arm: ArmConfig) -> None:
    folder = experiment.run.folder
    board = Scoreboard(folder)
    if (scores := board.entries().get(arm.stage)) is None:
        raise SmartSearchError("There are no questions to compare the arms on. Set data.eval.")
    outcomes = sorted(board.outcomes(arm.stage), key=lambda outcome: outcome.id)
    history = jobs.read_history(folder / "rl/training") if arm.stage == "rl" else []
    trial = Trial(
        arm,
        scores.questions,
        [outcome.em for outcome in outcomes],
        [outcome.f1 for outcome in outcomes],
        scores.searches or 0.0,
        sum(trajectory.sampled_tokens for trajectory in _rollouts(folder, arm.stage)),
        {name: [row["data"].get(name) for row in history] for name in CURVES if history},
    )
    save_report(folder / _FILE, trial)


def load_trial(folder: Path) -> Trial:
    return read_versioned(report_path(folder / _FILE), Trial, FORMAT)


def _rollouts(folder: Path, stage: str) -> Iterator[Trajectory]:
    if stage == "dpo":
        for samples in stored_records(folder / "dpo/rollouts", list[Repaired]):
            yield from (member.trajectory for sample in samples for member in sample.members)
    elif stage == "rl":
        for group in RecordFile(folder / "rl/training" / jobs.GROUPS, Group):
            yield from (member.trajectory for member in group.members)
