"""What every command does around its own work: config, the run folder, the log and errors."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import hydra
from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from smartsearch.base import SmartSearchError
from smartsearch.base._console import aside, use_terminal
from smartsearch.llm._tuning import own_this_process
from smartsearch.runs._run import Run
from stages._cli import loading, run_info
from stages._cli.catalog import COMMANDS, Command
from stages._cli.overrides import CONF, quote_text, require_known
from stages._cli.sweep import Planner
from stages._config import Config
from stages._experiment import Experiment

# What a command does to its run folder. One that only reads can run beside any other.
Access = Literal["trains", "writes", "reads"]


def run_command(name: str, work: Callable[[Experiment], None], access: Access = "trains") -> None:
    use_terminal()
    typed = sys.argv[1:]
    with _explaining_errors():
        require_known(typed)
    sweeps = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(typed)) or name == "ablate"
    sys.argv[1:] = (quote_text(word, sweeps) for word in typed)
    sweep, began = Planner.sweep, time.time() - 1

    def run(config: Config, overrides: list[str], shared: Path | None = None) -> None:
        with open_experiment(name, config, overrides, access, shared) as experiment:
            work(experiment)

    @hydra.main(config_path=str(CONF), config_name=name, version_base="1.3")
    def main(raw: DictConfig) -> None:
        use_terminal()  # Under a launcher, this is another process.
        own_this_process()
        with _explaining_errors():
            if sweep.folder:
                sweep.run_job(raw, run)
            else:
                overrides = list(HydraConfig.get().overrides.task)
                run(config := _settle(name, raw, overrides, access), overrides)
                _sign_off(COMMANDS[name], Path(config.run_dir), typed, began)

    try:
        main()
    finally:  # Hydra exits at a job that was killed, which is a row of the table too.
        with _explaining_errors():
            sweep.conclude()
    if sweep.folder:
        _sign_off(COMMANDS[name if name == "ablate" else "evaluate"], sweep.folder, typed, began)


def _sign_off(command: Command, folder: Path, typed: Sequence[str], began: float) -> None:
    """On the error stream, so that a program still finds a command's result in its last line."""
    # Where a user's file has the name, ours stands beside it.
    places = (
        folder.glob(f"{p.with_suffix('')}*{p.suffix}") for p in map(Path, command.writes.split())
    )
    fresh = ([p for p in found if p.stat().st_mtime >= began] for found in places)
    if written := [str(min(paths, key=lambda p: len(p.name))) for paths in fresh if paths]:
        aside(f"\nWrote {', '.join(written)}")
    if command.then:
        same = (word for word in typed if not word.startswith(("stages=", "question=")))
        aside(f"Next: {command.next_step(str(folder), same)}")


@contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except (SmartSearchError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("Stopped. The same command resumes.", file=sys.stderr)
        sys.exit(130)


def _settle(name: str, raw: DictConfig, overrides: list[str], access: Access) -> Config:
    config = loading.check(raw)
    # A run is examined with the settings that it was trained with, unless they are overridden.
    if access != "trains" and (kept := run_info.inherited(config, overrides)):
        return loading.check(hydra.compose(name, [*kept, *overrides]))
    return config


@contextmanager
def open_experiment(
    name: str,
    config: Config,
    overrides: Sequence[str] = (),
    access: Access = "trains",
    sweep: Path | None = None,
) -> Iterator[Experiment]:
    folder, earlier = Path(config.run_dir), Path(config.from_run) if config.from_run else None
    if earlier and not earlier.is_dir():
        raise SmartSearchError(f"from_run={earlier}: no such run folder")
    with ExitStack() as stack:
        if access == "reads":
            logs = folder if folder.is_dir() else Path(stack.enter_context(TemporaryDirectory()))
        else:
            logs = folder
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_locked(folder))
        stack.enter_context(_logging_to(logs / "run.log"))
        run = Run(folder, earlier, config.hardware.in_flight, config.max_outage_rate, sweep)
        stack.enter_context(closing(run))
        yield stack.enter_context(
            closing(Experiment(name, config, overrides, run, access != "reads"))
        )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise SmartSearchError(f"Another command is using {folder}. Choose run_dir=.") from error
    with lock:
        yield


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    # Left open, because libraries keep the stream that they first met.
    log = path.open("a", encoding="utf-8", buffering=1)
    logging.basicConfig(stream=log, format="%(asctime)s %(name)s: %(message)s", force=True)
    (ours := logging.getLogger("smartsearch")).setLevel(logging.INFO)
    try:
        with redirect_stdout(log), redirect_stderr(log):
            yield
    finally:
        ours.setLevel(logging.WARNING)
