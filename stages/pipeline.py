"""All three stages, each scored on held-out questions. A rerun skips what has finished."""

import shlex
from collections.abc import Sequence

from smartsearch.base import heading, say
from smartsearch.records import Repaired
from smartsearch.runs._record_step import stored_records
from stages._cli.catalog import COMMANDS
from stages._cli.command import run_command
from stages._config import STAGES, Stage
from stages._display import show_best_repair
from stages._distillation.run import distil
from stages._experiment import Experiment
from stages._reporting.page import write_report
from stages._scoring import Benchmark, evaluate, score_baselines, show_scores
from stages.dpo import train_dpo
from stages.pretrain import pretrain
from stages.rl import train_rl
from stages.sft import train_sft

_TRAINERS = {"sft": train_sft, "dpo": train_dpo, "rl": train_rl}


def train_stages(experiment: Experiment, stages: Sequence[Stage]) -> None:
    distils = experiment.config.lacks_student
    pretrain(experiment, *["judge"] * distils, *stages)
    if distils:
        experiment.require_ready("judge", *stages)
        distil(experiment)
    model = experiment.begin_training(*stages)
    heading("Baselines")
    score_baselines(experiment)
    evaluate(experiment, "base", model)
    for stage in stages:
        model = _TRAINERS[stage](experiment, model)


def main(experiment: Experiment) -> None:
    train_stages(experiment, STAGES)
    heading("Results")
    show_scores(experiment)
    rollouts = stored_records(experiment.run.folder / "dpo/rollouts", list[Repaired])
    show_best_repair(sample for samples in rollouts for sample in samples)
    say(f"\nThe report, with every query and its verdict, is {write_report(experiment)}")
    _suggest_next_steps(experiment)


def _suggest_next_steps(experiment: Experiment) -> None:
    folder = experiment.run.folder
    question = (Benchmark.held_out(experiment).questions or experiment.data.splits.train)[0].text
    asking = shlex.join([f"run_dir={folder}", f"question={question}"])
    reusing = shlex.join([f"from_run={folder}", f"run_dir={folder}-plain"])
    say(f"To watch the model search:\n  {COMMANDS['ask'].as_typed} {asking}")
    say("To train without rewriting, and reuse stage 1, add to this command:")
    say(f"  {reusing} dpo.rewrite=false rl.branches=0")
    if not experiment.config.data.train:
        say("To train on your own documents and questions, use +exp=own_data.")


if __name__ == "__main__":
    run_command("pipeline", main)
