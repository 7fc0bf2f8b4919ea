"""What stage 1 left out: the trajectories that were dropped, and the turns that a model masks."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from judge import _fine_filter
from judge._fine_filter import FineFilter, within_share
from judge._screening import screening_fault
from smartsearch.base import SmartSearchError, UnreadableError, say, seeded_sample
from smartsearch.base._files import locate, read_document
from smartsearch.base._hashing import file_digest
from smartsearch.records import Graded, Trajectory
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._record_step import stored_records
from smartsearch.runs._stored import read_versioned, report_path, save_report
from stages import _build as build
from stages._experiment import Experiment

FORMAT = 1
_FILE, _RUBRIC = "sft/decisions.json", "sft/rubric.txt"


class Decisions(msgspec.Struct):
    """By trajectory: why it was dropped, or the positions of its steps that are not trained.

    `demonstrations` is a hash of the file of trajectories that was screened.
    """

    dropped: dict[str, str] = {}
    masked: dict[str, list[int]] = {}
    format: int = FORMAT
    demonstrations: str | None = None

    def save(self, run: Path) -> None:
        self.demonstrations = file_digest(stored_demonstrations(run).path)
        save_report(run / _FILE, self)

    @classmethod
    def load(cls, run: Path) -> "Decisions":
        path = report_path(run / _FILE)
        return read_versioned(path, cls, FORMAT) if path.exists() else cls()


def stored_demonstrations(run: Path) -> RecordFile[Graded]:
    return stored_records(run / "sft/demonstrations", Graded)


def is_screened(run: Path) -> bool:
    """Return whether the run's decisions are about the demonstrations that it has now."""
    if not report_path(run / _FILE).exists():
        return False
    decisions, demonstrations = Decisions.load(run), stored_demonstrations(run)
    if decisions.demonstrations:
        return decisions.demonstrations == file_digest(demonstrations.path)
    # A file with no hash is out of date if it keeps what no screening would.
    kept = (graded for graded in demonstrations if graded.trajectory.id not in decisions.dropped)
    return not any(screening_fault(graded, check_queries=False) for graded in kept)


def mark_turns(experiment: Experiment, kept: Mapping[str, Trajectory]) -> dict[str, list[int]]:
    """A trajectory whose marks cannot be read is counted, and trained whole."""
    settings, run = experiment.config.sft.fine_filter, experiment.run
    chat = build.large_chat(experiment.config, experiment.loaded, "sft.fine_filter")
    model = FineFilter(chat, settings.reply_tokens)
    rubric = _rubric(experiment, model, kept)

    async def mark(trajectory: Trajectory) -> list[int] | None:
        with suppress(UnreadableError):
            return await model.mark(rubric, trajectory)
        return None

    inputs = (chat.cache_key, _fine_filter.MARK, rubric, settings.reply_tokens, "worst first")
    records = run.records("sft/marks", inputs, list[int] | None, kept, mark)  # type: ignore[arg-type]
    marks = dict(zip(records.keys(), records, strict=True))
    turns = {name: len(trajectory.turns) for name, trajectory in kept.items()}
    masked = within_share({n: s or () for n, s in marks.items()}, turns, settings.masked_share)
    read, trained = Funnel("sft", "marked trajectories"), Funnel("sft", "turns")
    for name, steps in marks.items():
        read.passes("with unreadable marks, and trained whole" if steps is None else None)
        for number in range(turns[name]):
            trained.passes("masked by the rubric" if number < len(masked.get(name, ())) else None)
    read.report(run)
    trained.report(run)
    return masked


def _rubric(experiment: Experiment, model: FineFilter, kept: Mapping[str, Trajectory]) -> str:
    """A rubric that is there is never written again, because the user may have edited it."""
    config, run = experiment.config, experiment.run
    settings = config.sft.fine_filter
    path = locate(settings.rubric) if settings.rubric else run.folder / _RUBRIC
    if not path.exists():
        sample = {t.id: t for t in seeded_sample(kept.values(), settings.criticised, config.seed)}
        inputs = (model.chat.cache_key, _fine_filter.CRITICISE, settings.reply_tokens)
        criticisms = run.records("sft/criticisms", inputs, str, sample, model.criticise)
        path.write_text(run.wait(model.merge(criticisms)) + "\n", encoding="utf-8")
    say(f"The rubric is {path}. If you edit it, the same command marks the turns anew.")
    if not (rubric := read_document(path).strip()):
        raise SmartSearchError(f"{path} is empty. List the faults in it, or delete it.")
    return rubric
