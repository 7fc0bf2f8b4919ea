"""A Hydra sweep (`-m`): a folder for each job, and one table at the end."""

import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import shorten
from typing import ClassVar
from uuid import uuid4

import msgspec
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from msgspec.structs import replace
from omegaconf import DictConfig

from smartsearch.base import SmartSearchError, digest, heading, say, show_table
from smartsearch.evaluation import Scoreboard, Scores, sweep_columns
from smartsearch.runs import read_versioned, report_path, save_report
from stages import _run_info as run_info
from stages._cli.loading import config_of
from stages._config import SearchConfig

FORMAT = 1
_OUTCOME = "job.json"
_UNFIT_FOR_A_NAME = re.compile(r"[^\w.=+-]")
_LONGEST_NAME = 100


class Job(msgspec.Struct, frozen=True):
    """One job of a sweep, with its swept `settings`. `error` is None once it has finished."""

    launch: str
    number: int
    settings: dict[str, str]
    error: str | None = "it was killed"
    scores: dict[str, Scores] = {}
    format: int = FORMAT


@dataclass
class Sweep:
    """A sweep, which is pickled to each job with the task function. Outcomes come back as files.

    The keys in `named_by` count as swept, also with one value. `show` replaces the closing table.
    """

    folder: Path | None = None
    keys: list[str] = field(default_factory=list)
    named_by: Sequence[str] = ()
    show: Callable[[Path, Mapping[str, Job]], None] | None = None
    launch: str = field(default_factory=lambda: uuid4().hex)

    def run_job(
        self, command: str, raw: DictConfig, run: Callable[[SearchConfig, list[str], Path], None]
    ) -> None:
        assert self.folder is not None
        hydra = HydraConfig.get()
        overrides = list(hydra.overrides.task)
        given = {run_info.override_key(word): word.partition("=")[2] for word in overrides}
        job = Job(self.launch, int(hydra.job.num), {key: given[key] for key in self.keys})
        folder = self.folder / folder_name(job.settings)
        folder.mkdir(parents=True, exist_ok=True)
        save_report(folder / _OUTCOME, job)
        heading(f"Job {folder.name}")
        try:
            raw.run_dir = str(folder)  # Before the keys that refer to it are resolved.
            # A sweep inside a run's own folder starts from that run.
            if not raw.from_run and run_info.read(self.folder):
                raw.from_run = str(self.folder)
            run(config_of(command, raw), overrides, self.folder)
            job = replace(job, error=None, scores=Scoreboard(folder).entries())
        except (SmartSearchError, OSError) as error:
            say(f"The job failed: {error}", "red")
            job = replace(job, error=str(error))
        except Exception as error:
            say(traceback.format_exc(), "red")
            job = replace(job, error=repr(error))
        save_report(folder / _OUTCOME, job)

    def conclude(self) -> None:
        """Save and show the outcomes of this launch's jobs, and raise if any of them failed."""
        if self.folder is None:
            return
        launched = []
        for folder in self.folder.glob("*/"):
            path = report_path(folder / _OUTCOME)
            job = read_versioned(path, Job, FORMAT) if path.exists() else None
            if job and job.launch == self.launch:
                launched.append((job.number, folder.name, job))
        jobs = {name: job for _, name, job in sorted(launched)}
        if not jobs:
            return
        path = save_report(self.folder / "sweep.json", {"format": FORMAT, "jobs": jobs})
        if self.show:
            self.show(self.folder, jobs)
        else:
            _show(self.keys, list(jobs.values()))
        failed = sum(job.error is not None for job in jobs.values())
        if failed:
            raise SmartSearchError(f"{failed} of {len(jobs)} jobs failed. See {path}.")


class Planner(Callback):
    """The Hydra callback that fills in `sweep`. Only a callback sees a sweep as a whole."""

    sweep: ClassVar[Sweep] = Sweep()

    def on_multirun_start(self, config: DictConfig, **_: object) -> None:
        hydra = config.hydra
        preset = (f"{key}={value}" for key, value in (hydra.sweeper.params or {}).items())
        parsed = OverridesParser.create().parse_overrides([*preset, *hydra.overrides.task])
        is_swept = {override.key_or_group: override.is_sweep_override() for override in parsed}
        self.sweep.keys = [key for key in is_swept if is_swept[key] or key in self.sweep.named_by]
        self.sweep.folder = Path(hydra.sweep.dir).expanduser()


def _show(keys: Sequence[str], jobs: Sequence[Job]) -> None:
    columns = sweep_columns([job.scores for job in jobs])
    rows = []
    for number, job in enumerate(jobs):
        figures = [cells[number] for cells in columns.values()]
        outcome = "done" if job.error is None else f"failed: {shorten(job.error, 90)}"
        rows.append([*job.settings.values(), *figures, outcome])
    heading("The sweep")
    show_table([*keys, *columns, "outcome"], rows)


def folder_name(settings: Mapping[str, str]) -> str:
    """Name a job's folder after its values, so that a longer sweep finds its finished jobs."""
    words = "+".join(f"{key}={value}" for key, value in settings.items()) or "job"
    plain = _UNFIT_FOR_A_NAME.sub("_", words)[:_LONGEST_NAME]
    return plain if plain == words else f"{plain}-{digest(words)[:8]}"
