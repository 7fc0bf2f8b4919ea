"""Runs a trainer in a child process, and publishes the model that it exports."""

import dataclasses
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from smartsearch.base import SmartSearchError, digest, progress, say
from smartsearch.runs._children import child_process, describe_exit
from smartsearch.runs._run import Run
from smartsearch.runs._step import read_manifest, set_aside
from smartsearch.train import _jobs as jobs
from smartsearch.train._checkpoints import Checkpoints

# TRL, `datasets` and W&B would each report their use or their errors to a server.
_NO_REPORTING = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "WANDB_ERROR_REPORTING": "false",
}


@dataclass(frozen=True)
class Destination:
    """Where a training's `model/` and `training/` go: into the folder `stage` of a run.

    `before_training` may free memory for the trainer. `before_replacing` is called when a new model
    is about to take the place of one that was trained on other inputs.
    """

    run: Run
    stage: str = "."
    watch: jobs.MonitoringSettings = dataclasses.field(default_factory=jobs.MonitoringSettings)
    before_training: Callable[[], None] = lambda: None
    before_replacing: Callable[[], None] = lambda: None

    @classmethod
    def of(cls, place: "str | Path | Destination") -> "Destination":
        return place if isinstance(place, Destination) else cls(Run(Path(place)))

    @property
    def training(self) -> Path:
        return self.run.folder / self.stage / "training"

    @property
    def name(self) -> str:
        return str(self.run.folder / self.stage)

    def logger_environment(self, folder: Path) -> dict[str, str]:
        """Return the variables that tell TensorBoard and W&B where to log, also after a resume."""
        board = str(Path(self.run.folder, "tensorboard", self.stage).resolve())
        return {
            "TENSORBOARD_DIR": board,
            "TENSORBOARD_LOGGING_DIR": board,
            "WANDB_PROJECT": self.watch.wandb_project or "",
            "WANDB_NAME": self.name,
            "WANDB_DIR": str(folder),
            "WANDB_RUN_ID": digest(board, read_manifest(folder)),
            "WANDB_RESUME": "allow",
        }


def supervise(
    label: str, command: Sequence[str], folder: Path, steps: int, env: Mapping[str, str]
) -> None:
    """Run the trainer from its last checkpoint. Fail unless it takes all `steps` and exports."""
    log, failure, export = folder / jobs.LOG, folder / jobs.FAILURE, folder / jobs.EXPORT
    failure.unlink(missing_ok=True)
    shutil.rmtree(export, ignore_errors=True)
    Checkpoints(folder).rewind()
    done = len(jobs.read_history(folder))
    if done:
        say(f"{label}: resuming after step {done}")
    with (
        progress(label, steps, done) as advance,
        child_process(command, log, {**_NO_REPORTING, **env}) as child,
    ):
        while child.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                child.wait(timeout=0.5)
            logged = len(jobs.read_history(folder))
            advance(logged - done)
            done = logged
    if failure.exists():
        problem = f"{label} stopped: {failure.read_text()}\nIts log is {log}."
    elif child.returncode:
        problem = describe_exit(label, child.returncode, log)
    elif done < steps or not export.exists():
        problem = f"{label} ended with no model, after {done} of {steps} steps. See {log}."
    else:
        return
    raise SmartSearchError(f"{problem}\n{_describe_last_good(Checkpoints(folder))}")


def _describe_last_good(checkpoints: Checkpoints) -> str:
    step = checkpoints.kept.good
    if step:
        return f"The last good checkpoint is {checkpoints.weights(step)} (step {step})."
    return "The last good checkpoint is the model that this stage started from."


def train_model(output: Destination, inputs: object, train: Callable[[Path], None]) -> Path:
    """Return the folder of the stage's model, and train it unless it is already there.

    `train` is given a working folder, and must leave the model in its `jobs.EXPORT`.
    """
    run, stage = output.run, output.stage
    with (
        run.step(f"{stage}/model", inputs, output.before_replacing) as model,
        run.step(f"{stage}/training", inputs) as training,
    ):
        if model.finished:
            say(f"{Path(stage, 'model')}: already trained")
            return model.folder
        model.require_free()
        if not (training.finished and (training.folder / jobs.EXPORT).exists()):
            if not training.made(training.partial) and Checkpoints(training.partial).kept.last:
                say(f"An unfinished training is kept in {set_aside(training.partial)}")
            output.before_training()
            train(training.open().resolve())
            training.publish()
        shutil.rmtree(training.folder / jobs.CHECKPOINTS, ignore_errors=True)
        output.before_replacing()
        model.fill_from(training.folder / jobs.EXPORT)
        model.publish()
        shutil.rmtree(training.folder / jobs.EXPORT)
        return model.folder
