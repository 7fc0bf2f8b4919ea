"""Chooses what stage 1 imitates: which trajectories, and which of their turns."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from judge import _fine_filter
from judge._fine_filter import FineFilter
from judge._screening import CoarseFilter, screening_fault
from smartsearch._agent.protocol import TagProtocol
from smartsearch._console import say
from smartsearch._data.files import locate, read_document
from smartsearch._errors import SmartSearchError, UnreadableError
from smartsearch._hashing import seeded_sample
from smartsearch._records.trajectory import Trajectory
from smartsearch._records.verdict import Graded
from smartsearch._runs.funnel import Funnel
from smartsearch._runs.reports import report_path, save_report
from smartsearch._runs.stored import read_versioned
from stages._training.trl_launch import SftExample
from stages._wiring.workspace import Workspace

FORMAT = 1
_FILE, _RUBRIC = "sft/decisions.json", "sft/rubric.txt"


class Decisions(msgspec.Struct):
    """By trajectory: why it was dropped, or the positions of its steps that are not trained."""

    dropped: dict[str, str] = {}
    masked: dict[str, list[int]] = {}
    format: int = FORMAT

    @classmethod
    def load(cls, run: Path) -> "Decisions":
        path = report_path(run / _FILE)
        return read_versioned(path, cls, FORMAT) if path.exists() else cls()


def select_examples(
    workspace: Workspace, demonstrations: Iterable[Graded], protocol: TagProtocol, funnel: Funnel
) -> list[SftExample]:
    settings, run = workspace.config.sft, workspace.run
    coarse = CoarseFilter(settings.drop_loops, settings.least_calls, settings.drop_duplicates)
    decisions, kept = Decisions(), dict[str, Trajectory]()

    def too_long(trajectory: Trajectory) -> str | None:
        longest = max(len(sequence.ids) for sequence in protocol.training_sequences(trajectory))
        return "longer than sft.train.max_tokens" if longest > settings.train.max_tokens else None

    for graded in demonstrations:
        trajectory = graded.trajectory.in_words()
        fault = screening_fault(graded, settings.screen_queries)
        if fault := fault or too_long(trajectory) or coarse.fault(trajectory):
            decisions.dropped[trajectory.id] = fault
        if funnel.passes(fault):
            kept[trajectory.id] = trajectory
    funnel.report(run)
    if kept and settings.fine_filter.enabled:
        decisions.masked = _mark_turns(workspace, kept)
    save_report(run.folder / _FILE, decisions)
    funnel.require_any(
        "Check that data.corpus holds the evidence, raise retriever.top_k or "
        "retriever.passage_words, or set sft.screen_queries=false."
    )
    return [
        SftExample.of(sequence)
        for name, trajectory in kept.items()
        for sequence in protocol.training_sequences(
            trajectory, masked=decisions.masked.get(name, ())
        )
        if 1 in sequence.mask
    ]


def _mark_turns(workspace: Workspace, kept: Mapping[str, Trajectory]) -> dict[str, list[int]]:
    """A trajectory whose marks cannot be read is counted, and trained whole."""
    settings, run = workspace.config.sft.fine_filter, workspace.run
    asker = workspace.parts.judging.large_model("sft.fine_filter")
    model = FineFilter(asker, settings.reply_tokens, settings.masked_share)
    rubric = _rubric(workspace, model, kept)

    async def mark(trajectory: Trajectory) -> list[int] | None:
        with suppress(UnreadableError):
            return await model.mark(rubric, trajectory)
        return None

    inputs = (asker.chat.identity, _fine_filter.MARK, rubric, settings)
    records = run.records("sft/marks", inputs, list[int] | None, kept, mark)  # type: ignore[arg-type]
    marks = dict(zip(records.keys(), records, strict=True))
    read, trained = Funnel("sft", "marked trajectories"), Funnel("sft", "turns")
    for name, steps in marks.items():
        read.passes("with unreadable marks, and trained whole" if steps is None else None)
        for number in range(len(kept[name].turns)):
            trained.passes("masked by the rubric" if number < len(steps or ()) else None)
    read.report(run)
    trained.report(run)
    return {name: steps for name, steps in marks.items() if steps}


def _rubric(workspace: Workspace, model: FineFilter, kept: Mapping[str, Trajectory]) -> str:
    """A rubric that is there is never written again, because the user may have edited it."""
    config, run = workspace.config, workspace.run
    settings = config.sft.fine_filter
    path = locate(settings.rubric) if settings.rubric else run.folder / _RUBRIC
    if not path.exists():
        sample = {t.id: t for t in seeded_sample(kept.values(), settings.criticised, config.seed)}
        inputs = (model.asker.chat.identity, _fine_filter.CRITICISE, settings.reply_tokens)
        criticisms = run.records("sft/criticisms", inputs, str, sample, model.criticise)
        path.write_text(run.wait(model.merge(criticisms)) + "\n", encoding="utf-8")
    say(f"The rubric is {path}. If you edit it, the same command marks the turns anew.")
    if not (rubric := read_document(path).strip()):
        raise SmartSearchError(f"{path} is empty. List the faults in it, or delete it.")
    return rubric
