"""All three stages, each scored on held-out questions. A rerun skips what has finished."""

import shlex
import sys

from smartsearch._console import heading, say
from smartsearch._records.repair import Repaired
from smartsearch._runs.record_step import stored_records
from stages._display import show_best_repair
from stages._distillation.run import distil
from stages._reporting.page import write_report
from stages._scoring import Exam, score_baselines, score_model, show_scores
from stages._wiring.command import run_command
from stages._wiring.config.training import STAGES, Stage
from stages._wiring.judging import lacks_student
from stages._wiring.workspace import Workspace
from stages.dpo import train_dpo
from stages.pretrain import pretrain
from stages.rl import train_rl
from stages.sft import train_sft


def train_through(workspace: Workspace, last: Stage) -> None:
    stages = STAGES[: STAGES.index(last) + 1]
    distils = lacks_student(workspace.config)
    pretrain(workspace, *["judge"] * distils, *stages)
    if distils:
        workspace.require_ready("judge", *stages)
        distil(workspace)
    model = workspace.begin_training(*stages)
    heading("Baselines")
    score_baselines(workspace)
    score_model(workspace, "base", model)
    for train in (train_sft, train_dpo, train_rl)[: len(stages)]:
        model = train(workspace, model)


def main(workspace: Workspace) -> None:
    train_through(workspace, "rl")
    heading("Results")
    show_scores(workspace)
    rollouts = stored_records(workspace.run.folder / "dpo/rollouts", list[Repaired])
    show_best_repair(sample for samples in rollouts for sample in samples)
    say(f"\nThe report, with every query and its verdict, is {write_report(workspace)}")
    _suggest_next_steps(workspace)


def _suggest_next_steps(workspace: Workspace) -> None:
    folder = workspace.run.folder
    question = (Exam.held_out(workspace).questions or workspace.parts.data.splits.train)[0].text
    python = shlex.quote(sys.executable)
    say(f"The models are in {folder}/<stage>/model. What to try next:")
    say("  Watch the model search:")
    say(f"    {python} -m stages.ask {shlex.join([f'run_dir={folder}', f'question={question}'])}")
    say("  Train without rewriting, and reuse stage 1. Add to this command:")
    ablation = [
        f"from_run={folder}",
        f"run_dir={folder}-plain",
        "dpo.rewrite=false",
        "rl.branches=0",
    ]
    say(f"    {shlex.join(ablation)}")
    say("  Train on your own questions. Add to this command:")
    say("    data.train=train.jsonl data.eval=dev.jsonl data.corpus=corpus.jsonl")


if __name__ == "__main__":
    run_command("pipeline", main)
