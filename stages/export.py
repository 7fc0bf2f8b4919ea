"""Makes a run's models ready for any server, and writes its data for other trainers."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from judge import Decisions, is_screened, stored_demonstrations
from rewriter import candidates, query_pair, rank
from smartsearch.base import SmartSearchError, say
from smartsearch.records import Graded, Group, Pair, Repaired, Trajectory
from smartsearch.runs import STAGES, stored_records
from smartsearch.train import LAYOUTS, export_pairs, export_trajectories
from stages._cli.command import run_command
from stages._experiment import Training
from stages._exporting.model_card import export_model
from stages._sections import DpoConfig


def export_data(run: Path, settings: DpoConfig) -> Iterator[tuple[Path, int]]:
    """Export the run's screened trajectories and its pairs. Yield each file with its row count."""
    demonstrations = stored_demonstrations(run)
    if demonstrations and is_screened(run):
        decisions = Decisions.load(run)
        for layout in LAYOUTS:
            yield export_trajectories(run, layout, _screened(demonstrations, decisions))
    elif demonstrations:
        say(
            "The SFT data is left out, because its screening did not finish. Run the training "
            "command again, and it resumes.",
            "yellow",
        )

    groups = stored_records(run / "dpo/groups", Group)
    rollouts = stored_records(run / "dpo/rollouts", list[Repaired])
    for layout in LAYOUTS:
        if settings.query_groups and groups:
            yield export_pairs(run, layout, filter(None, map(query_pair, groups)))
        elif rollouts:
            yield export_pairs(run, layout, _pairs(rollouts, settings))


def _screened(
    demonstrations: Iterable[Graded], decisions: Decisions
) -> Iterator[tuple[Trajectory, list[int]]]:
    """Yield each trajectory that was kept, with the positions of its masked steps."""
    for graded in demonstrations:
        trajectory = graded.trajectory
        if trajectory.id not in decisions.dropped:
            yield trajectory, decisions.masked.get(trajectory.id, [])


def _pairs(rollouts: Iterable[list[Repaired]], settings: DpoConfig) -> Iterator[Pair]:
    for first, second in candidates(rollouts, settings.rewrite):
        pair = rank(first, second, by_queries=settings.rank_by_queries, at_fork=settings.at_fork)
        if pair:
            yield pair


def main(experiment: Training) -> None:
    run = experiment.run.folder
    lines = []
    for stage in (*STAGES, "climb"):
        if folder := export_model(experiment, stage):
            lines.append(f"{folder}: ready to serve, with its card")
    for path, rows in export_data(run, experiment.config.dpo):
        lines.append(f"{path}: {rows} rows")
    if not lines:
        raise SmartSearchError(f"{run} has nothing to export. Name a trained run in run_dir=.")
    say("\n".join(lines))


if __name__ == "__main__":
    run_command("export", main, "writes")
