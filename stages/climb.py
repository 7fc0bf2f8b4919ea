"""Iris's curriculum: RL, SFT on the shortest successes at questions that it rarely solves, again.

Beyond Iris: the harvest is read from RL's own groups, so it costs no further sampling.
"""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from smartsearch import train
from smartsearch.agent import Model, TokenSequence
from smartsearch.base import heading, say
from smartsearch.base._errors import NothingToTrainOnError
from smartsearch.evaluation._scoreboard import Scoreboard
from smartsearch.records import Group, Question
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._record_file import RecordFile
from smartsearch.train import _jobs as jobs
from stages._cli.command import run_command
from stages._climbing import Round, save_rounds, tally
from stages._config import MOST_HOPS
from stages._experiment import Experiment
from stages._reporting.page import write_report
from stages._scoring import evaluate, score_and_export, show_scores
from stages._synthesis import Synthesis
from stages.rl import reinforce
from stages.synthesize import harder_questions


def climb(experiment: Experiment, model: Model) -> Model:
    """The last model that RL gave."""
    settings, run = experiment.config.climb, experiment.run
    Scoreboard(run.folder).forget("round")  # An earlier climb may have had more of them.
    summit, rounds, questions = None, list[Round](), list[Question]()
    for number in range(1, settings.rounds + 1):
        heading(f"Round {number}")
        folder, name = f"climb/{number}", f"round_{number:02}"
        while True:
            try:
                model = summit = reinforce(experiment, model, f"{folder}/rl", questions)
                break
            except NothingToTrainOnError as error:
                if not (questions := _harder(experiment, questions, str(error))):
                    if summit is None:
                        raise
                    return summit
        evaluate(experiment, f"{name}_rl", summit)
        examples, metrics = _harvest(experiment, summit, number, folder)
        save_rounds(run.folder, rounds := [*rounds, metrics])
        if metrics.harvested < settings.least_pool:
            reason = f"climb.least_pool is {settings.least_pool}."
            if not (questions := _harder(experiment, questions, reason, number < settings.rounds)):
                break
        elif number < settings.rounds:
            output, seed = experiment.destination(f"{folder}/sft"), experiment.config.seed
            trained = train.sft(
                summit, examples, output, settings.train, seed, experiment.config.sft.lora_rank
            )
            model = evaluate(experiment, f"{name}_sft", experiment.model(trained.path))
    assert summit is not None
    return summit


def _harder(
    experiment: Experiment, last: Sequence[Question], reason: str, goes_on: bool = True
) -> list[Question]:
    """The next pool, of one hop more than the `last`. There is none unless `climb.harder` asks."""
    say(f"The pool has dried up. {reason}")
    if not (goes_on and (count := experiment.config.climb.harder)):
        return []
    own = (len(question.hops) for question in last or experiment.data.splits.train)
    if (hops := 1 + max(1, max(own) or experiment.config.synthesis.hops)) > MOST_HOPS:
        return []
    heading(f"Harder questions, of {hops} hops")
    return harder_questions(experiment, hops, count, f"climb/hops_{hops}")


def _harvest(
    experiment: Experiment, model: Model, number: int, folder: str
) -> tuple[list[TokenSequence], Round]:
    settings, run = experiment.config.climb, experiment.run
    groups = RecordFile(run.folder / folder / "rl/training" / jobs.GROUPS, Group)
    tallies = tally(groups, settings.least_calls)
    funnel, examples = Funnel(f"{folder}/sft", "harvested questions"), list[TokenSequence]()
    for question in tallies:
        sequences = (
            model.renderer.training_sequences(question.shortest) if question.shortest else []
        )
        too_long = any(len(sequence.ids) > settings.train.max_tokens for sequence in sequences)
        fault = question.fault(settings.most_pass_rate)
        if funnel.passes(fault or ("longer than climb.train.max_tokens" if too_long else None)):
            examples += sequences
    funnel.report(run)
    pass_rate = fmean(question.passes / question.rollouts for question in tallies)
    tokens = sum(group.sampled_tokens for group in groups)
    return examples, Round(number, folder, len(tallies), pass_rate, funnel.kept, tokens)


def main(experiment: Experiment) -> None:
    if experiment.config.climb.harder:  # What it lacks must show before hours of RL.
        experiment.run.wait(
            (synthesis := Synthesis(experiment.config, experiment.loaded)).prepare()
        )
        _ = synthesis.graph
    summit = climb(experiment, experiment.begin_training("rl"))
    with experiment.run.step("climb/model", summit.cache_key) as step:
        if not step.finished:
            step.fill_from(Path(summit.path))
            step.publish()
            Scoreboard(experiment.run.folder).forget("climb")
    score_and_export(experiment, "climb", experiment.model(str(step.folder)))
    show_scores(experiment)
    say(f"\nThe model is in {step.folder}. The report is {write_report(experiment)}")


if __name__ == "__main__":
    run_command("climb", main)
