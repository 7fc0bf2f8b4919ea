"""How a run folder came to be: its `run.json` and its `config.yaml`."""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import msgspec

from smartsearch.llm import LlmSettings
from smartsearch.runs import (
    STAGES,
    our_json_path,
    our_path,
    read_versioned,
    write_json,
    write_whole,
)
from stages._config import SearchConfig
from stages._sections import RetrieverConfig

FORMAT = 1
_FILE = "run.json"
_PACKAGES = {"smartsearch", "torch", "transformers", "trl", "peft", "verl", "ray", "faiss-cpu"}
_NOT_INHERITED = {"model", "model.path", "run_dir"}


class RunInfo(msgspec.Struct, frozen=True):
    """The model that a run began with (`origin`), and the settings of its last training command."""

    format: int
    origin: str
    command: str
    overrides: list[str]
    inputs: dict[str, str]
    versions: dict[str, str]
    method: str = "paper"  # Runs from before there was a choice name no method.


def read(folder: Path) -> RunInfo | None:
    path = our_json_path(folder / _FILE, RunInfo, FORMAT)
    return read_versioned(path, RunInfo, FORMAT) if path.is_file() else None


def write(
    config: SearchConfig,
    origin: str,
    command: str,
    overrides: Sequence[str],
    inputs: Mapping[str, str],
) -> None:
    versions = {d.name: d.version for d in distributions() if d.name in _PACKAGES}
    versions["python"] = platform.python_version()
    info = RunInfo(FORMAT, origin, command, list(overrides), dict(inputs), versions, config.method)
    write_json(our_json_path(Path(config.run_dir) / _FILE, RunInfo, FORMAT), info)


def save_config(config: SearchConfig) -> None:
    path = our_path(Path(config.run_dir, "config.yaml"), _is_saved_config)
    write_whole(path, [msgspec.yaml.encode(config)])


def trained_with(folder: Path) -> dict[str, Any]:
    """Return the run's saved config, or an empty one if the run has trained no model."""
    path = our_path(folder / "config.yaml", _is_saved_config)
    has_model = any((folder / stage / "model").is_dir() for stage in STAGES)
    return msgspec.yaml.decode(path.read_bytes()) if has_model and path.is_file() else {}


def _is_saved_config(path: Path) -> bool:
    """Return whether we saved this file. Ours is whole, and a user's holds only changes."""
    lines = path.read_bytes().splitlines() if path.is_file() else []
    keys = {line.partition(b":")[0] for line in lines}
    return keys >= {b"run_dir", b"cache_dir", b"max_outage_rate", b"correct_f1", b"hardware"}


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def inherited(config: SearchConfig, overrides: Sequence[str]) -> list[str]:
    """Return the run's saved overrides for the keys that `overrides` does not set.

    `config` is the one that `overrides` alone give. Naming another `+exp=` inherits nothing.
    """
    info = read(Path(config.run_dir))
    if info is None:
        return []
    changed = [override_key(override) for override in overrides if override not in info.overrides]
    if "exp" in changed:
        return []
    taken = _NOT_INHERITED.union(map(override_key, overrides))
    kept = [override for override in info.overrides if override_key(override) not in taken]
    return [*kept, *_keys_of_moved_services(config, changed)]


def _keys_of_moved_services(config: SearchConfig, changed: Sequence[str]) -> Iterator[str]:
    """Yield overrides that keep a saved API key from being sent to a service's new address."""
    for name, section in msgspec.structs.asdict(config).items():
        if isinstance(section, LlmSettings):
            has_address = bool(section.base_url)
        elif isinstance(section, RetrieverConfig):
            has_address = bool(section.url or section.api or section.command)
        else:
            continue
        address = re.compile(rf"{name}\.(?:base_url|url|command|api|api\.url)")
        if any(map(address.fullmatch, changed)) or (name in changed and has_address):
            yield f"{name}.api_key_env={section.api_key_env or 'null'}"
