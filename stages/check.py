"""Lists all that would stop a run, and says what will run. It takes seconds and trains nothing."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from smartsearch._console import say
from smartsearch._errors import SmartSearchError
from stages._display import show_line
from stages._wiring.command import run_command
from stages._wiring.config.root import Config
from stages._wiring.judging import labelling_kind, lacks_student
from stages._wiring.parts import Parts
from stages._wiring.workspace import Workspace


def main(workspace: Workspace) -> None:
    config = workspace.config
    # A stage would wait for a search service that is still starting.
    workspace.parts = Parts(replace(config, retriever=replace(config.retriever, patience=0)), False)
    stages = (*["judge"] * lacks_student(config), *config.stages)
    show_line("run_dir", config.run_dir)
    show_line("hardware", _hardware(config))
    available = None
    with suppress(SmartSearchError):  # Its cause is among the problems.
        show_line("questions", _questions(workspace))
        available = len(workspace.parts.data.splits.train)
    with suppress(SmartSearchError):
        show_line("retriever", _retriever(workspace))
    for stage, work in _work(config, available):
        if stage in stages:
            trained = (workspace.run.folder / stage / "model").is_dir()
            show_line(stage, work + " A model is there, and is kept." * trained)
    workspace.require_ready(*stages)
    say("No problem was found.", "green")


def _hardware(config: Config) -> str:
    hardware = config.hardware
    return (
        f"{hardware.nodes} x {hardware.ranks} {hardware.device}, "
        f"{'ZeRO-3, ' * hardware.uses_zero3}{hardware.attention}, the {hardware.sampler} sampler"
    )


def _questions(workspace: Workspace) -> str:
    splits = workspace.parts.data.splits
    return f"{len(splits.train)} train, {len(splits.valid)} valid, {len(splits.eval)} eval"


def _retriever(workspace: Workspace) -> str:
    search, settings = workspace.parts.search, workspace.config.retriever
    described = f"{settings.kind}, top {settings.top_k}."
    if not search.is_local:
        return described
    state = "is" if search.indexing.is_built else "will be built"
    return f"{described} Its index {state} in {search.indexing.folder.path}"


def _work(config: Config, available: int | None) -> Iterator[tuple[str, str]]:
    def count(wanted: int | None) -> int | None:
        return min(filter(None, (wanted, available)), default=None)

    yield "judge", f"{config.distill.model} learns from the {labelling_kind(config)} judge."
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
