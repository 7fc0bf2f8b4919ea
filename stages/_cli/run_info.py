"""`run.json`: how a run folder came to be."""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path

import msgspec

from smartsearch.llm._endpoint import LlmSettings
from smartsearch.runs._stored import our_json_path, read_versioned, write_json
from stages._config import Config, RetrieverConfig

FORMAT = 1
_FILE = "run.json"
_PACKAGES = {"smartsearch", "torch", "transformers", "trl", "peft", "verl", "ray", "faiss-cpu"}
_NOT_INHERITED = {"model", "model.path", "run_dir"}


class RunInfo(msgspec.Struct, frozen=True):
    """`origin` is the model that the run began with. The rest is from its last training command."""

    format: int
    origin: str
    command: str
    overrides: list[str]
    inputs: dict[str, str]
    versions: dict[str, str]
    method: str = "paper"  # A folder that names none knew no other.


def read(folder: Path) -> RunInfo | None:
    path = our_json_path(folder / _FILE, RunInfo, FORMAT)
    return read_versioned(path, RunInfo, FORMAT) if path.is_file() else None


def write(
    config: Config, origin: str, command: str, overrides: Sequence[str], inputs: Mapping[str, str]
) -> None:
    versions = {d.name: d.version for d in distributions() if d.name in _PACKAGES}
    versions["python"] = platform.python_version()
    info = RunInfo(FORMAT, origin, command, list(overrides), dict(inputs), versions, config.method)
    write_json(our_json_path(Path(config.run_dir) / _FILE, RunInfo, FORMAT), info)


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def inherited(config: Config, overrides: Sequence[str]) -> list[str]:
    """The run's own overrides that `overrides` leaves open. Another `+exp=` inherits none.

    `config` is that of `overrides` alone.
    """
    info = read(Path(config.run_dir))
    if info is None or any(override_key(o) == "exp" and o not in info.overrides for o in overrides):
        return []
    taken = _NOT_INHERITED.union(map(override_key, overrides))
    kept = [override for override in info.overrides if override_key(override) not in taken]
    changed = [override_key(override) for override in overrides if override not in info.overrides]
    return [*kept, *_keys_of_moved_services(config, changed)]


def _keys_of_moved_services(config: Config, changed: Sequence[str]) -> Iterator[str]:
    """A key belongs to its address, so a new address has only the key that is named with it."""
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
