"""Adds the harness's steps one at a time, and prints what each gains and what it costs."""

from smartsearch.evaluation import rungs, show_rungs
from stages import _build as build
from stages._cli.command import run_command
from stages._config import AgentConfig
from stages._experiment import Experiment
from stages._scoring import make_benchmark, make_examiner


def main(experiment: Experiment[AgentConfig]) -> None:
    config, loaded = experiment.config, experiment.loaded
    questions = experiment.data.splits.require(config.eval.split)
    benchmark = make_benchmark(experiment.run, config.eval, questions, "ladder")
    model = experiment.latest_policy()
    examiner = make_examiner(config, loaded)
    entries = []
    for name, harness in rungs(config.harness):
        tested = build.agent_under_test(config, loaded, model, harness)
        benchmark.score_agent(name, tested, examiner)
        entries.append(f"ladder/{name}")
    show_rungs(benchmark.board, entries)


if __name__ == "__main__":
    run_command("ladder", main, "writes")
