"""Adds the harness's steps one at a time, and prints what each gains and what it costs."""

from collections.abc import Sequence

from smartsearch.base import heading, show_table
from smartsearch.evaluation import Scoreboard, compare, label, rungs, signed, with_interval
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
    heading(f"The ladder, on {len(questions)} questions. Each step is paired with the last")
    show_rungs(benchmark.board, entries)


def show_rungs(board: Scoreboard, entries: Sequence[str]) -> None:
    """Print each rung's gain over the one below and its costs, and then its timings."""
    scores_of = board.entries()
    gain_rows = []
    timing_rows = []
    for below, entry in zip([None, *entries], entries, strict=False):
        scores = scores_of[entry]
        gains: list[str | None] = [None, None]
        if below:
            gain = compare(board.outcomes(below), board.outcomes(entry))
            gains = [signed(gain["em"]), signed(gain["f1"])]
        em = with_interval(scores, "em")
        costs = [scores.calls, scores.tokens, scores.latency["p50"], scores.cost]
        gain_rows.append([label(entry), em, *gains, scores.pass_at_k, *costs])
        laps = " ".join(f"{lap:.2f}" for lap in scores.laps)
        timing_rows.append([label(entry), scores.first_gold, scores.picker, laps])
    show_table(
        ["", "EM", "EM gained", "F1 gained", "pass@k", "calls", "tokens", "P50 seconds", "cost"],
        gain_rows,
    )
    show_table(
        ["", "round of the first gold passage", "right picks", "P50 seconds, by round"], timing_rows
    )


if __name__ == "__main__":
    run_command("ladder", main, "writes")
