"""Alternates RL with SFT, as in the curriculum of Iris ("Climbing to the Search Frontier", 2026).

SFT trains on a harvest: the shortest success at each question that the model rarely solves.
The pool of questions has dried up when it gives too little to train on.
Beyond Iris: the harvest is read from RL's own groups, so it costs no further sampling.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from msgspec import structs

from judge import tally
from smartsearch import train
from smartsearch.agent import Model, TokenSequence
from smartsearch.base import NothingToTrainOnError, heading, normalize_words, say
from smartsearch.data import Splits
from smartsearch.evaluation import Scoreboard
from smartsearch.records import Group, Question
from smartsearch.runs import ClimbRound, Funnel, RecordFile, Run, save_rounds
from smartsearch.synthesis import MOST_HOPS, Synthesizer
from smartsearch.train import GROUPS
from stages import _build as build
from stages._cli.command import run_command
from stages._config import ClimbCommand
from stages._experiment import Experiment
from stages._scoring import evaluate, score_and_export, show_scores
from stages._sections import ClimbConfig
from stages.report import write_report
from stages.rl import reinforce
from stages.synthesize import make_synthesizer


def climb(experiment: Experiment[ClimbCommand], model: Model) -> Model:
    """Alternate RL and SFT, and return the last model that RL gave."""
    config, run = experiment.config, experiment.run
    settings = config.climb
    Scoreboard(run.folder).forget("round")  # An earlier climb may have had more rounds.
    summit = None  # The last model that RL gave. `model` may be a later one, from SFT.
    rounds: list[ClimbRound] = []
    questions: list[Question] = []  # While this is empty, RL takes the run's own questions.
    while len(rounds) < settings.rounds:
        number = len(rounds) + 1
        folder = f"climb/{number}"
        heading(f"Round {number}")
        try:
            model = summit = reinforce(experiment, model, f"{folder}/rl", questions)
        except NothingToTrainOnError as error:
            say(f"The pool has dried up. {error}")
            questions = _next_pool(experiment, questions)
            if questions:
                continue  # Try the same round again, on the harder questions.
            if summit is None:
                raise
            break
        evaluate(experiment, f"round_{number:02}_rl", summit)
        examples, outcome = harvest(run, summit, number, folder, settings)
        rounds.append(outcome)
        save_rounds(run.folder, rounds)

        is_dry = outcome.harvested < settings.least_pool
        if is_dry:
            say(f"The pool has dried up. climb.least_pool is {settings.least_pool}.")
        if number == settings.rounds:  # No round follows, so it needs neither SFT nor a new pool.
            break
        if is_dry:
            questions = _next_pool(experiment, questions)
            if not questions:
                break
        else:
            trained = train.sft(
                summit,
                examples,
                experiment.destination(f"{folder}/sft"),
                settings.train,
                seed=config.seed,
                lora_rank=config.sft.lora_rank,
            )
            model = evaluate(experiment, f"round_{number:02}_sft", experiment.model(trained.path))
    assert summit is not None
    return summit


def harvest(
    run: Run, model: Model, number: int, folder: str, settings: ClimbConfig
) -> tuple[list[TokenSequence], ClimbRound]:
    """Return SFT's examples from the groups of a round of RL, and that round's figures."""
    groups = RecordFile(run.folder / folder / "rl/training" / GROUPS, Group)
    tallies = tally((group for group in groups if group.has_outcomes), settings.least_calls)
    funnel = Funnel(f"{folder}/sft", "harvested questions")
    examples: list[TokenSequence] = []
    for results in tallies:
        fault = results.fault(settings.most_pass_rate)
        if fault:
            funnel.drop(fault)
            continue
        assert results.shortest is not None
        sequences = model.renderer.training_sequences(results.shortest)
        too_long = any(len(sequence.ids) > settings.train.max_tokens for sequence in sequences)
        if funnel.passes("longer than climb.train.max_tokens" if too_long else None):
            examples += sequences
    funnel.report(run)
    pass_rate = fmean(results.pass_rate for results in tallies)
    tokens = sum(group.sampled_tokens for group in groups)
    return examples, ClimbRound(number, folder, len(tallies), pass_rate, funnel.kept, tokens)


def _next_pool(experiment: Experiment[ClimbCommand], pool: Sequence[Question]) -> list[Question]:
    """Return questions of one hop more than this pool's, if `climb.harder` asks for any."""
    config = experiment.config
    if not config.climb.harder:
        return []
    longest = max(len(question.hops) for question in pool or experiment.data.splits.train)
    hops = (longest or config.synthesis.hops) + 1  # `longest` is 0 if no question lists its hops.
    if hops > MOST_HOPS:
        return []
    heading(f"Harder questions, of {hops} hops")
    synthesizer = make_synthesizer(config, experiment.loaded)
    splits, count = experiment.data.splits, config.climb.harder
    questions = harder_questions(experiment.run, synthesizer, splits, hops, count)
    experiment.loaded.unload()  # RL needs the memory that the writer's model took.
    return questions


def harder_questions(
    run: Run, usual: Synthesizer, splits: Splits, hops: int, count: int
) -> list[Question]:
    """Make up to `count` questions to train on, from no page that a held-out question needs."""
    folder = f"climb/hops_{hops}"
    synthesizer = dataclasses.replace(usual, settings=structs.replace(usual.settings, hops=hops))
    held_out = {hop.passage_title for q in (*splits.valid, *splits.eval) for hop in q.hops}
    seeds = [title for title in synthesizer.seed_pages() if title not in held_out]
    funnel = Funnel(folder, "harder questions")
    kept: dict[str, Question] = {}
    for candidate in synthesizer.candidates(run, f"{folder}/candidates", seeds):
        question = candidate.question
        if question is None:
            funnel.passes(candidate.fault)  # This counts it as dropped.
        elif splits.holds_out(question) or any(h.passage_title in held_out for h in question.hops):
            funnel.drop("on a held-out page")
        elif normalize_words(question.text) in kept:
            funnel.drop("asked before")
        else:
            funnel.keep()
            kept[normalize_words(question.text)] = question
        if len(kept) == count:
            break
    funnel.report(run)
    return list(kept.values())


def main(experiment: Experiment[ClimbCommand]) -> None:
    if experiment.config.climb.harder:
        # A fault in the writer or in the pages must show now, and not after hours of RL.
        synthesizer = make_synthesizer(experiment.config, experiment.loaded)
        experiment.run.wait(build.greet_endpoints(experiment.loaded))
        _ = synthesizer.graph  # Building the graph reads every page.
    summit = climb(experiment, experiment.begin_training(["rl"]))
    # Copy the model to a folder whose name does not depend on the number of rounds.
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
