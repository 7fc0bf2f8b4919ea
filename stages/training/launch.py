"""Runs a trainer in a child process, and publishes the model that it exports."""

import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from smartsearch.console import progress, say
from smartsearch.errors import SmartSearchError
from smartsearch.runs.children import child_process
from smartsearch.runs.run import Run
from smartsearch.runs.step import Step, read_manifest, write_json
from stages.training import jobs
from stages.wiring.workspace import STAGES

_LOG_LINES_SHOWN = 12
# TRL and `datasets` would each report their use to a server.
_NO_REPORTING = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}


def supervise(
    label: str,
    command: Sequence[str],
    folder: Path,
    total: int,
    count_done: Callable[[], int],
    env: Mapping[str, str] | None = None,
) -> None:
    """Waits for the trainer. Any of its processes can stop it with `jobs.report_failure`."""
    log, failure, shown = folder / jobs.LOG, folder / jobs.FAILURE, 0
    failure.unlink(missing_ok=True)
    env = {**_NO_REPORTING, **(env or {})}
    with progress(label, total) as advance, child_process(command, log, env) as child:
        while child.returncode is None and not failure.exists():
            with suppress(subprocess.TimeoutExpired):
                child.wait(timeout=0.5)
            advance(-shown + (shown := count_done()))
    if failure.exists():
        raise SmartSearchError(f"{label} stopped: {failure.read_text()}\nIts log is {log}.")
    if child.returncode:
        tail = "\n".join(log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:])
        raise SmartSearchError(
            f"{label} failed with status {child.returncode}. {log} ends:\n{tail}"
        )


def train_model(run: Run, stage: str, inputs: object, train: Callable[[Path], None]) -> Path:
    """The stage's model. Unless it is there already, `train` fills a folder's `jobs.EXPORT`."""
    model = run.step(f"{stage}/model", inputs)
    training = run.step(f"{stage}/training", inputs)
    if model.finished:
        say(f"{stage}/model: already trained")
        return model.folder
    if not (training.finished and (training.folder / jobs.EXPORT).exists()):
        folder = training.open()
        train(folder)
        shutil.rmtree(folder / jobs.CHECKPOINTS, ignore_errors=True)
        training.publish()
    _set_aside_outdated(run, stage)
    _move_in(training.folder / jobs.EXPORT, model)
    return model.folder


def _move_in(export: Path, model: Step) -> None:
    shutil.copytree(export, model.open(), copy_function=shutil.copyfile, dirs_exist_ok=True)
    model.publish()
    shutil.rmtree(export)


def _set_aside_outdated(run: Run, stage: str) -> None:
    """New settings never delete a model. Those that were trained from it move aside with it."""
    for name in STAGES[STAGES.index(stage) :] if stage in STAGES else [stage]:
        folder = run.folder / name / "model"
        if not folder.exists():
            continue
        key = manifest.key if (manifest := read_manifest(folder)) else "unknown"
        place = folder.with_name(f"model-{key[:8]}-{folder.stat().st_mtime_ns}")
        folder.rename(place)
        say(f"The earlier {name} model is kept in {place}")
        if (metrics := run.folder / "metrics.json").exists():
            entries = msgspec.json.decode(metrics.read_bytes())
            write_json(metrics, {entry: entries[entry] for entry in entries if entry != name})
