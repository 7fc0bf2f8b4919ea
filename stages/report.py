"""Writes `report.html`, which opens offline: scores, curves, and each query with its verdict."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import reporting
from smartsearch.base import say
from smartsearch.evaluation import score_tables, show_comparisons
from smartsearch.records import Question
from stages import _build as build
from stages import _run_info as run_info
from stages._cli.command import run_command
from stages._cli.loading import load_run_config
from stages._config import GradeCommand, ReportCommand, TrainingConfig
from stages._experiment import Experiment
from stages._loaded import Loaded


def write_report(
    experiment: Experiment[TrainingConfig | GradeCommand], compared: Sequence[str] = ()
) -> Path:
    """Write the run's `report.html`, with any `compared` runs' scores, and return its path."""
    config, loaded, folder = experiment.config, experiment.loaded, experiment.run.folder
    info = run_info.read(folder)
    trained = config if isinstance(config, TrainingConfig) else None
    if info and not trained:  # An audit in the folder of a trained run.
        trained = load_run_config("report", [f"run_dir={config.run_dir}"])
    return reporting.write_report(
        folder,
        compared,
        questions=_questions(config, loaded),
        size=config.report_size,
        split=trained.eval.split if trained else "eval",
        show_sealed=config.report_sealed,
        command=" ".join([info.command, *info.overrides]) if info else "",
        training=_training_settings(trained, loaded) if trained else None,
        judged_by_evidence=config.judge.kind == "evidence",
    )


def _questions(config: TrainingConfig | GradeCommand, loaded: Loaded) -> Iterator[Question]:
    """Yield the run's questions. Their files are read only if the report asks for one."""
    data = build.data(config, loaded)
    yield from data.splits.by_text.values()
    for questions in data.sets.values():
        yield from questions


def _training_settings(config: TrainingConfig, loaded: Loaded) -> reporting.TrainingSettings:
    return reporting.TrainingSettings(
        load_model=cache(partial(build.model, config, loaded)),
        dpo_query_groups=bool(config.dpo.query_groups),
        dpo_rewrites=config.dpo.rewrite,
        rank_by_queries=config.dpo.rank_by_queries,
        at_fork=config.dpo.at_fork,
        dpo_max_tokens=config.dpo.train.max_tokens,
        train_rewrites=config.rl.train_rewrites,
        by_information_gain=config.rl.credit == "information_gain" and not config.rl.advantage,
        reward=None if config.reward.custom else config.reward,
    )


def main(experiment: Experiment[ReportCommand]) -> None:
    compared = experiment.config.runs
    path = write_report(experiment, compared)
    if compared:
        for table in score_tables(reporting.runs_to_compare(experiment.run.folder, compared)):
            show_comparisons(table.gains)
    say(f"The report is {path}")


if __name__ == "__main__":
    run_command("report", main, "reads")
