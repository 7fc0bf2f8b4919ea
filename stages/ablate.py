"""An ablation table: arms of `conf/arm/` over five seeds, as one sweep. By default the paper's."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from smartsearch.base import say
from smartsearch.lab import Trial, load_trial, save_trial, show_ablations
from stages._cli.command import run_command
from stages._cli.sweep import Job, Planner, folder_name
from stages._config import AblateCommand
from stages._experiment import Experiment
from stages._run_info import override_key
from stages.pipeline import train_stages

_PAPERS_ARMS = "glob(*,exclude=[best_*,tools_*])"


def main(experiment: Experiment[AblateCommand]) -> None:
    arm = experiment.config.arm
    assert arm is not None
    train_stages(experiment, arm.stages)
    save_trial(experiment.run.folder, arm)


def show_results(folder: Path, jobs: Mapping[str, Job]) -> None:
    """Show a table of the arms for each setting of any other keys that were swept."""
    tables: dict[str, dict[str, dict[str, Trial]]] = defaultdict(lambda: defaultdict(dict))
    for name, job in jobs.items():
        others = dict(job.settings)
        seed = others.pop("seed")
        arm = others.pop("arm")
        if job.error is None:
            setting = folder_name(others) if others else ""
            tables[setting][arm][seed] = load_trial(folder / name)
    for setting, arms in tables.items():
        show_ablations(folder, arms, setting)
    for name, job in jobs.items():
        if job.error is not None:
            say(f"{name} failed, and is left out: {job.error}", "red")


def with_arm_last(words: list[str]) -> list[str]:
    """Return the command line with its arms at the end, so that they override the preset."""
    arms = [word.partition("=")[2] for word in words if override_key(word) == "arm"]
    others = [word for word in words if override_key(word) != "arm"]
    return [*others, f"+arm={arms[-1] if arms else _PAPERS_ARMS}"]


if __name__ == "__main__":
    sys.argv = with_arm_last(sys.argv)
    Planner.sweep.named_by = ("seed", "arm")
    Planner.sweep.show = show_results
    run_command("ablate", main)
