"""Compares query groups with whole rollouts, by how many useful groups each gives a CPU minute.

    python scripts/benchmark_groups.py +exp=2wiki model.path=<an SFT model> rl.questions=24

A group is useful if it has a signal, such as rewards that differ. Both kinds are built by
stage 3's own code, for the same questions. The time covers sampling, searching, judging and
replaying. Training on the groups is left out.
"""

import asyncio
import dataclasses
import sys
import time
from collections.abc import Sequence

from msgspec.structs import replace

from smartsearch.base import show_table
from smartsearch.base._console import use_terminal
from smartsearch.llm._tuning import allow_process_tuning
from smartsearch.records import Group, Question
from smartsearch.train import Rollouts
from smartsearch.train._rollouts import GroupSource
from stages import _build as build
from stages._cli.command import open_experiment
from stages._cli.loading import load_config
from stages._experiment import Training
from stages._sections import RlConfig
from stages.rl import make_recipe

_SHARES = {"whole rollouts, with replays": 0.0, "query groups": 1.0}


async def build_groups(
    rollouts: Rollouts, questions: Sequence[Question], settings: RlConfig
) -> list[Group]:
    source = GroupSource(rollouts, questions, settings, seed=0)
    builds = [source.build(question, step=0, repeat=0) for question in questions]
    return await asyncio.gather(*builds)


def measure(experiment: Training) -> list[tuple[object, ...]]:
    config = experiment.config
    model = experiment.begin_training(["rl"])
    questions = experiment.training_questions("rl", config.rl.questions)
    method = experiment.repairing_method(questions)
    recipe = make_recipe(config, method, questions)
    experiment.run.wait(build.retriever(config, experiment.loaded).search("Loads the encoder", 1))
    rows: list[tuple[object, ...]] = []
    for name, share in _SHARES.items():
        settings = replace(config.rl, query_groups=share, refills=0)
        rollouts = dataclasses.replace(recipe, settings=settings).rollouts(method.policy(model))
        model.unload()  # Its cache would give the second kind a start.
        experiment.run.wait(model.load())
        began = time.process_time()
        groups = experiment.run.wait(build_groups(rollouts, questions, settings))
        minutes = (time.process_time() - began) / 60
        with_signal = sum(group.has_signal for group in groups)
        rows.append((name, len(groups), with_signal, minutes, with_signal / minutes))
    return rows


if __name__ == "__main__":
    use_terminal()
    allow_process_tuning()
    overrides = sys.argv[1:]
    with open_experiment("rl", load_config("rl", overrides), overrides) as opened:
        columns = ["", "groups", "with a signal", "CPU minutes", "with a signal, a minute"]
        show_table(columns, measure(opened))
