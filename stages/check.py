"""Lists all that would stop a run, and says what will run. It takes seconds and trains nothing."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from smartsearch.base import SmartSearchError, say
from stages import _build as build
from stages._cli.command import run_command
from stages._cli.preflight import Preflight
from stages._config import Config
from stages._display import show_line
from stages._experiment import Experiment


def main(experiment: Experiment) -> None:
    # A stage would wait for a search service that is still starting.
    impatient = replace(experiment.config.retriever, patience=0)
    experiment.config = config = replace(experiment.config, retriever=impatient)
    stages = (*["judge"] * config.lacks_student, *config.stages)
    show_line("run_dir", config.run_dir)
    show_line("hardware", _hardware(config))
    available = None
    with suppress(SmartSearchError):  # Its cause is among the problems.
        show_line("questions", _questions(experiment))
        available = len(experiment.data.splits.train)
    with suppress(SmartSearchError):
        show_line("retriever", _retriever(experiment))
    for stage, work in _work(config, available):
        if stage in stages:
            trained = (experiment.run.folder / stage / "model").is_dir()
            show_line(stage, work + " A model is there, and is kept." * trained)
    with suppress(SmartSearchError):
        for need in Preflight(experiment, stages).memory_needs():
            show_line("each GPU", str(need))
    experiment.require_ready(*stages)
    say("No problem was found.", "green")


def _hardware(config: Config) -> str:
    hardware = config.hardware
    return (
        f"{hardware.nodes} x {hardware.ranks} {hardware.device}, "
        f"{'ZeRO-3, ' * hardware.uses_zero3}{hardware.attention}, the {hardware.sampler} sampler"
    )


def _questions(experiment: Experiment) -> str:
    splits = experiment.data.splits
    return f"{len(splits.train)} train, {len(splits.valid)} valid, {len(splits.eval)} eval"


def _retriever(experiment: Experiment) -> str:
    index, settings = build.index(experiment.config, experiment.loaded), experiment.config.retriever
    described = f"{settings.kind}, top {settings.top_k}."
    if not settings.is_local:
        return described
    state = "is" if index.is_built else "will be built"
    return f"{described} Its index {state} in {index.folder.path}"


def _work(config: Config, available: int | None) -> Iterator[tuple[str, str]]:
    def count(wanted: int | None) -> int | None:
        return min(filter(None, (wanted, available)), default=None)

    yield "judge", f"{config.distill.model} learns from the {config.labeller} judge."
    imitated = (
        f"the {config.teacher.kind} teacher on {count(config.sft.questions) or 'all'} questions"
    )
    yield "sft", f"{config.model.path} imitates {'the logs' if config.traces else imitated}."
    pairs = f"Pairs from {count(config.dpo.questions) or 'all'} questions"
    yield "dpo", f"{pairs}, by the {config.judge.kind} judge."
    rl = config.rl
    hard = count(rl.questions) or rl.questions
    batch = min(rl.batch_size, hard)
    steps = rl.epochs * (hard // batch)
    yield "rl", f"Up to {steps} steps of {batch} hard questions x {rl.group_size} rollouts."


if __name__ == "__main__":
    run_command("check", main, "reads")
