"""Lists all that would stop a run, and says what will run. It also tries the judges."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from judge import JudgeCheck
from smartsearch.base import SmartSearchError, say
from stages import _build as build
from stages._cli.command import run_command
from stages._config import CheckCommand
from stages._display import show_line
from stages._experiment import Experiment
from stages._loaded import Loaded


def main(experiment: Experiment[CheckCommand]) -> None:
    # A stage would wait for a search service that is still starting.
    impatient = replace(experiment.config.retriever, patience=0)
    experiment.config = config = replace(experiment.config, retriever=impatient)
    stages = ("judge", *config.stages) if config.lacks_student else config.stages
    show_line("run_dir", config.run_dir)
    show_line("hardware", _hardware(config))
    available = None
    with suppress(SmartSearchError):  # Its cause is among the problems.
        splits = experiment.data.splits
        available = len(splits.train)
        counts = f"{available} train, {len(splits.valid)} valid, {len(splits.eval)} eval"
        if config.data.synthesizes and not available:
            available = config.synthesis.passages
            counts = f"{len(splits.eval)} eval. About {available} more will be written."
        show_line("questions", counts)
    with suppress(SmartSearchError):
        show_line("retriever", _retriever(config, experiment.loaded))
    for stage, work in _work(config, available):
        if stage in stages:
            is_trained = (experiment.run.folder / stage / "model").is_dir()
            show_line(stage, f"{work} A model is there, and is kept." if is_trained else work)
    with suppress(SmartSearchError):
        for need in experiment.preflight(stages).memory_needs():
            show_line("each GPU", str(need))
    experiment.require_ready(stages)
    if config.planted:
        experiment.run.wait(_try_judges(config, experiment.loaded))
    say("No problem was found.", "green")


async def _try_judges(config: CheckCommand, loaded: Loaded) -> None:
    """Refuse a judge that fails on cases planted from the run's own questions and passages."""
    data = build.data(config, loaded)
    questions = [*data.splits.train, *data.splits.valid, *data.splits.eval]
    if config.traces and not questions:
        questions = [trace.question for trace in build.logs(config, loaded).traces]
    is_local = config.retriever.is_local and data.has_corpus
    check = JudgeCheck(
        questions,
        config.planted,
        build.search_tool(config, loaded) if data.has_corpus else None,
        data.corpus if is_local and not build.index(config, loaded).is_built else None,
        config.retriever.block,
    )
    # A student that is yet to be distilled cannot be tried, but its teacher can.
    grader = build.grader(config, loaded, config.labeller if config.lacks_student else None)
    by_model = build.needs_answer_model(config, loaded, scoring=True)
    await check.require(build.answer_judge(config, loaded, scoring=by_model), grader.usefulness)


def _hardware(config: CheckCommand) -> str:
    hardware = config.hardware
    zero3 = "ZeRO-3, " if hardware.uses_zero3 else ""
    return (
        f"{hardware.nodes} x {hardware.ranks} {hardware.device}, "
        f"{zero3}{hardware.attention}, the {hardware.sampler} sampler"
    )


def _retriever(config: CheckCommand, loaded: Loaded) -> str:
    settings = config.retriever
    described = f"{settings.kind}, top {settings.top_k}."
    if not settings.is_local:
        return described
    index = build.index(config, loaded)
    state = "is" if index.is_built else "will be built"
    return f"{described} Its index {state} in {index.folder.path}"


def _work(config: CheckCommand, available: int | None) -> Iterator[tuple[str, str]]:
    """Yield each stage with a sentence on what it will do, given the `available` questions."""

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
    questions = "hard questions" if rl.attempts else "questions"
    yield "rl", f"Up to {steps} steps of {batch} {questions} x {rl.group_size} rollouts."


if __name__ == "__main__":
    run_command("check", main, "reads")
