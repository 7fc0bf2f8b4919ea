"""An ablation table: arms of `conf/arm/` over five seeds, as one sweep. By default the paper's."""

import sys

from stages._ablation.summary import save_trial
from stages._ablation.table import show_ablations
from stages._cli.command import run_command
from stages._cli.sweep import Planner
from stages._config import AblateCommand
from stages._experiment import Experiment
from stages._run_info import override_key
from stages.pipeline import train_stages

_PAPERS_ARMS = "glob(*,exclude=[best_*,tools_*])"


def main(experiment: Experiment[AblateCommand]) -> None:
    arm = experiment.config.arm
    train_stages(experiment, arm.stages)
    save_trial(experiment.run.folder, arm)


def with_arm_last(words: list[str]) -> list[str]:
    """Return the command line with its arms at the end, so that they override the preset."""
    arms = [word.partition("=")[2] for word in words if override_key(word) == "arm"]
    others = [word for word in words if override_key(word) != "arm"]
    return [*others, f"+arm={arms[-1] if arms else _PAPERS_ARMS}"]


if __name__ == "__main__":
    sys.argv = with_arm_last(sys.argv)
    Planner.sweep.named_by = ("seed", "arm")
    Planner.sweep.show = show_ablations
    run_command("ablate", main)
