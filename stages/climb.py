"""Iris's curriculum: RL, SFT on the shortest successes at questions that it rarely solves, again.

Beyond Iris: the harvest is read from RL's own groups, so it costs no further sampling.
"""

from pathlib import Path
from statistics import fmean

from smartsearch._console import heading, say
from smartsearch._errors import NothingToTrainOnError
from smartsearch._evaluation.scoreboard import Scoreboard
from smartsearch._records.repair import Group
from smartsearch._runs.funnel import Funnel
from smartsearch._runs.record_file import RecordFile
from stages._climbing import Round, save_rounds, tally
from stages._reporting.page import write_report
from stages._scoring import score_model, show_scores
from stages._training import jobs
from stages._training.trl_launch import SftExample, train_with_trl
from stages._wiring.command import run_command
from stages._wiring.models import Model
from stages._wiring.workspace import Workspace
from stages.rl import reinforce


def climb(workspace: Workspace, model: Model) -> Model:
    """The last model that RL gave."""
    settings, run = workspace.config.climb, workspace.run
    Scoreboard(run.folder).forget("round")  # An earlier climb may have had more of them.
    summit, rounds = None, list[Round]()
    for number in range(1, settings.rounds + 1):
        heading(f"Round {number}")
        folder, name = f"climb/{number}", f"round_{number:02}"
        try:
            summit = reinforce(workspace, model, f"{folder}/rl")
        except NothingToTrainOnError as error:
            if summit is None:
                raise
            say(f"The pool has dried up. {error}")
            break
        score_model(workspace, f"{name}_rl", summit)
        examples, figures = _harvest(workspace, summit, number, folder)
        save_rounds(run.folder, rounds := [*rounds, figures])
        if figures.harvested < settings.least_pool:
            say(f"The pool has dried up: climb.least_pool is {settings.least_pool}.")
            break
        if number < settings.rounds:
            model = train_with_trl(workspace, f"{folder}/sft", summit, examples, settings.train)
            score_model(workspace, f"{name}_sft", model)
    assert summit is not None
    return summit


def _harvest(
    workspace: Workspace, model: Model, number: int, folder: str
) -> tuple[list[SftExample], Round]:
    settings, run = workspace.config.climb, workspace.run
    groups = RecordFile(run.folder / folder / "rl/training" / jobs.GROUPS, Group)
    tallies = tally(groups, settings.least_calls)
    funnel, examples = Funnel(f"{folder}/sft", "harvested questions"), list[SftExample]()
    for question in tallies:
        sequences = (
            model.protocol.training_sequences(question.shortest) if question.shortest else []
        )
        too_long = any(len(sequence.ids) > settings.train.max_tokens for sequence in sequences)
        fault = question.fault(settings.most_pass_rate)
        if funnel.passes(fault or ("longer than climb.train.max_tokens" if too_long else None)):
            examples += map(SftExample.of, sequences)
    funnel.report(run)
    pass_rate = fmean(question.passes / question.rollouts for question in tallies)
    tokens = sum(member.trajectory.sampled_tokens for group in groups for member in group.members)
    return examples, Round(number, folder, len(tallies), pass_rate, funnel.kept, tokens)


def main(workspace: Workspace) -> None:
    summit = climb(workspace, workspace.begin_training("rl"))
    with workspace.run.step("climb/model", summit.identity) as step:
        if not step.finished:
            step.fill_from(Path(summit.path))
            step.publish()
    score_model(workspace, "climb", workspace.model(str(step.folder)))
    show_scores(workspace)
    say(f"\nThe model is in {step.folder}. The report is {write_report(workspace)}")


if __name__ == "__main__":
    run_command("climb", main)
