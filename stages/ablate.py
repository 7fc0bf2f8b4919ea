"""An ablation table: arms of `conf/arm/` over five seeds, as one sweep. By default the paper's."""

import sys

from stages._ablation.summary import save_trial
from stages._ablation.table import show_ablations
from stages._cli.command import run_command
from stages._cli.run_info import override_key
from stages._cli.sweep import Planner
from stages._experiment import Experiment
from stages.pipeline import train_stages


def main(experiment: Experiment) -> None:
    arm = experiment.config.arm
    assert arm is not None
    train_stages(experiment, arm.stages)
    save_trial(experiment, arm)


if __name__ == "__main__":
    # Last, so that an arm's settings go over the preset's.
    arms = [word for word in sys.argv if override_key(word) == "arm"]
    sys.argv = [word for word in sys.argv if word not in arms]
    chosen = arms[-1].partition("=")[2] if arms else "glob(*,exclude=[best_*,tools_*])"
    sys.argv.append(f"+arm={chosen}")
    Planner.sweep.named_by, Planner.sweep.show = ("seed", "arm"), show_ablations
    run_command("ablate", main)
