"""What every command does around its own work: config, the run folder, the log and errors."""

import argparse
import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import hydra
import msgspec
from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from smartsearch.base import SmartSearchError, aside, use_terminal
from smartsearch.llm import allow_process_tuning
from smartsearch.runs import Run
from stages import _run_info as run_info
from stages._cli.catalog import COMMANDS, Command
from stages._cli.loading import config_of
from stages._cli.overrides import CONF, quote_text, require_known
from stages._cli.sweep import Planner
from stages._config import SearchConfig
from stages._experiment import Experiment

# What a command does to its run folder. One that only reads can run beside any other.
Access = Literal["trains", "writes", "reads"]


def run_command(
    name: str, work: Callable[[Experiment[Any]], None], access: Access = "trains"
) -> None:
    """Read the command line, and call `work` once, or once for each job of a sweep."""
    use_terminal()
    typed = sys.argv[1:]
    sweeps = name == "ablate" or not {"-m", "--multirun", "hydra.mode=MULTIRUN"}.isdisjoint(typed)
    options, others = _config_options().parse_known_args(typed)
    shows_config = options.cfg == "job" and not sweeps
    if shows_config:  # Hydra would show every command's keys, before we fill in their values.
        typed = others
    with _explaining_errors():
        require_known(typed)
    sys.argv[1:] = [quote_text(word, sweeps) for word in typed]
    sweep = Planner.sweep
    began = time.time() - 1  # Some file systems keep whole seconds.

    def run(config: SearchConfig, overrides: list[str], sweep_folder: Path | None = None) -> None:
        with open_experiment(name, config, overrides, access, sweep_folder) as experiment:
            work(experiment)

    @hydra.main(config_path=str(CONF), config_name=name, version_base="1.3")
    def main(raw: DictConfig) -> None:
        use_terminal()  # Under a launcher, this is another process.
        allow_process_tuning()
        with _explaining_errors():
            if sweep.folder:
                sweep.run_job(name, raw, run)
                return
            overrides = list(HydraConfig.get().overrides.task)
            config = _with_saved_overrides(name, raw, overrides, access)
            if shows_config:
                _show_config(config, options.package)
                return
            run(config, overrides)
            _sign_off(COMMANDS[name], Path(config.run_dir), typed, began)

    try:
        main()
    finally:  # Hydra exits at a job that was killed, which is a row of the table too.
        with _explaining_errors():
            sweep.conclude()
    if sweep.folder:
        _sign_off(COMMANDS[name if name == "ablate" else "evaluate"], sweep.folder, typed, began)


def _config_options() -> argparse.ArgumentParser:
    """Return a parser of Hydra's options for showing a config."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cfg", "-c")
    parser.add_argument("--package", "-p", default="")
    parser.add_argument("--resolve", action="store_true")
    return parser


def _show_config(config: SearchConfig, section: str) -> None:
    shown: object = config
    for key in filter(None, section.split(".")):
        if not hasattr(shown, key):
            raise SmartSearchError(f"This command's config has no {section}.")
        shown = getattr(shown, key)
    print(msgspec.yaml.encode(shown).decode(), end="")


def _with_saved_overrides(
    name: str, raw: DictConfig, overrides: list[str], access: Access
) -> SearchConfig:
    """Return the config. A run is examined with the overrides that it was trained with."""
    config: SearchConfig = config_of(name, raw)
    saved = [] if access == "trains" else run_info.inherited(config, overrides)
    return config_of(name, hydra.compose(name, [*saved, *overrides])) if saved else config


def _sign_off(command: Command, folder: Path, typed: Sequence[str], began: float) -> None:
    """Say what the command wrote and what to run next, on the error stream."""
    written = []
    for name in map(Path, command.writes.split()):
        # Where a user's file has the name, ours is beside it under a longer one.
        found = folder.glob(f"{name.with_suffix('')}*{name.suffix}")
        fresh = [path for path in found if path.stat().st_mtime >= began]
        if fresh:
            written.append(str(min(fresh, key=lambda path: len(path.name))))
    if written:
        aside(f"\nWrote {', '.join(written)}")
    if command.then:
        own_keys = ("stages=", "planted=", "question=", "history=")
        same = (word for word in typed if not word.startswith(own_keys))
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


@contextmanager
def open_experiment(
    name: str,
    config: SearchConfig,
    overrides: Sequence[str] = (),
    access: Access = "trains",
    sweep: Path | None = None,
) -> Iterator[Experiment[Any]]:
    """Open the run folder, lock it unless the command only reads, and send output to its log."""
    folder = Path(config.run_dir)
    earlier = Path(config.from_run) if config.from_run else None
    if earlier and not earlier.is_dir():
        raise SmartSearchError(f"from_run={earlier}: no such run folder")
    stores = access != "reads"
    with ExitStack() as stack:
        if stores:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_locked(folder))
        logs = folder if folder.is_dir() else Path(stack.enter_context(TemporaryDirectory()))
        stack.enter_context(_logging_to(logs / "run.log"))
        run = Run(folder, earlier, config.hardware.in_flight, config.max_outage_rate, sweep)
        stack.enter_context(closing(run))
        yield stack.enter_context(closing(Experiment(name, config, overrides, run, stores)))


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
    # The file is left open, because libraries keep the stream that they first met.
    log = path.open("a", encoding="utf-8", buffering=1)
    logging.basicConfig(stream=log, format="%(asctime)s %(name)s: %(message)s", force=True)
    logger = logging.getLogger("smartsearch")
    logger.setLevel(logging.INFO)
    try:
        with redirect_stdout(log), redirect_stderr(log):
            yield
    finally:
        logger.setLevel(logging.WARNING)
