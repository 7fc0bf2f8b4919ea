"""Adds the harness's steps one at a time, and prints what each gains and what it costs."""

from collections.abc import Iterator

from msgspec.structs import replace

from smartsearch.agent.harness._settings import HarnessSettings
from smartsearch.base import heading, show_table
from smartsearch.evaluation._scoreboard import Scoreboard
from smartsearch.evaluation._summary import compare
from stages import _build as build
from stages._cli.command import run_command
from stages._display import label, signed, with_interval
from stages._experiment import Experiment
from stages._scoring import Benchmark

# Each step's switches, as they stand when it is off.
_STEPS: dict[str, dict[str, object]] = {
    "termination": {"termination": False},
    "evidence": {"evidence": False},
    "paging": {"paging": False},
    "rescue_and_review": {"rescue": False, "review": False},
    "dual_retrieval": {"dual": False},
    "several_trajectories": {"samples": 1},
    "discard_all": {"discard_all": False},
    "retry": {"retries": 0},
    "notes": {"notes": False},
}


def rungs(top: HarnessSettings) -> Iterator[tuple[str, HarnessSettings]]:
    """From none of the steps up to `top`. A step that is off there is passed over."""
    rung = replace(top, **{key: off for step in _STEPS.values() for key, off in step.items()})
    yield "0_plain", rung
    for number, (name, switches) in enumerate(_STEPS.items(), start=1):
        if (higher := replace(rung, **{key: getattr(top, key) for key in switches})) != rung:
            yield f"{number}_{name}", (rung := higher)


def main(experiment: Experiment) -> None:
    config, loaded = experiment.config, experiment.loaded
    benchmark = Benchmark(experiment, experiment.data.splits.require(config.eval.split), "ladder")
    model, names = experiment.latest_policy(), list[str]()
    for name, harness in rungs(config.harness):
        benchmark.evaluate(name, build.agent_under_test(config, loaded, model, harness))
        names.append(f"ladder/{name}")

    board, rows = Scoreboard(experiment.run.folder), []
    for below, name in zip([None, *names], names, strict=False):
        scores = board.entries()[name]
        gain = compare(board.outcomes(below), board.outcomes(name)) if below else {}
        gains = [signed(gain[figure]) if gain else None for figure in ("em", "f1")]
        costs = (scores.calls, scores.tokens, scores.latency["p50"], scores.cost)
        rows.append((label(name), with_interval(scores, "em"), *gains, scores.pass_at_k, *costs))
    heading(
        f"The ladder, on {len(benchmark.questions)} questions. Each step is paired with the last"
    )
    columns = ["EM", "EM gained", "F1 gained", "pass@k", "calls", "tokens", "P50 seconds", "cost"]
    show_table(["", *columns], rows)
    timed = ((label(name), board.entries()[name]) for name in names)
    show_table(
        ["", "round of the first gold passage", "right picks", "P50 seconds, by round"],
        [(n, s.first_gold, s.picker, " ".join(f"{lap:.2f}" for lap in s.laps)) for n, s in timed],
    )


if __name__ == "__main__":
    run_command("ladder", main, "writes")
