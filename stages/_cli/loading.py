"""Turns Hydra's config into a checked `Config`."""

import os.path
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
import msgspec
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from smartsearch.base import SmartSearchError
from smartsearch.retrieval._index_folder import ENCODING, IndexFolder
from smartsearch.retrieval._retriever import IndexSettings
from smartsearch.runs._stored import our_path, write_whole
from stages._cli import run_info
from stages._cli.overrides import CONF, nearest_key, quote_text, require_known
from stages._config import Config

_FILE_KEYS = ("data.", "traces", "predictions", "sheets", "sft.fine_filter.")
_SIGNED = re.compile(r"https?://(?:[^/]*@|.*\?)")
_UNKNOWN_FIELD = re.compile(r"unknown field `(\w+)`(?: - at `\$\.([\w.]+)`)?")


class _UsersConfigs(SearchPathPlugin):
    """`+exp=mine` finds `conf/exp/mine.yaml` in the working folder, and so for every group."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        # Hydra asks its plugins about every program in the process, a user's own too.
        is_ours = any(entry.path.endswith(str(CONF)) for entry in search_path.get_path())
        if is_ours and (folder := Path("conf").resolve()).is_dir() and folder != CONF:
            search_path.append("yours", f"file://{folder}")


def _by_method(paper: object, best: object, *, _root_: DictConfig) -> object:
    """`${by_method:80,64}`, for a preset whose value differs between the two."""
    return paper if _root_.method == "paper" else best


Plugins.instance().register(_UsersConfigs)
OmegaConf.register_new_resolver("by_method", _by_method, replace=True)


def load_config(command: str, overrides: Sequence[str] = ()) -> Config:
    """The config that `python -m stages.<command> <overrides>` would run with."""
    shared = GlobalHydra.instance()
    theirs, shared.hydra = shared.hydra, None  # The caller may be a Hydra program itself.
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            require_known(overrides)
            return check(hydra.compose(command, [quote_text(o, sweeps=False) for o in overrides]))
    finally:
        GlobalHydra.instance().hydra = theirs


def check(raw: DictConfig) -> Config:
    try:
        _apply_method(raw := raw.copy())
        _apply_index(raw.retriever)
        for switch in ("discard_all", "notes"):
            if raw.harness[switch] is None:
                raw.harness[switch] = raw.agent.context == switch and not raw.harness.discard_all
        values = OmegaConf.to_container(raw, resolve=True, throw_on_missing=True)
        _refuse_signed_files(values)
        return msgspec.convert(_expand_home(values), Config)
    except (msgspec.ValidationError, OmegaConfBaseException) as error:
        field = _UNKNOWN_FIELD.search(str(error))
        guess = nearest_key(".".join(filter(None, field.groups()[::-1]))) if field else ""
        raise SmartSearchError(f"Bad config: {str(error).replace('`$.', '`')}.{guess}") from error


def _apply_method(raw: DictConfig) -> None:
    """A run keeps the method that it began with, or a rerun would train it again."""
    folders = (Path(str(run)).expanduser() for run in (raw.run_dir, raw.from_run) if run)
    raw.method = raw.method or next(
        (info.method for info in map(run_info.read, folders) if info), "best"
    )
    for key, values in msgspec.yaml.decode((CONF / "methods.yaml").read_bytes()).items():
        if OmegaConf.select(raw, key) is None:
            OmegaConf.update(raw, key, values.get(str(raw.method), values["best"]))


def _apply_index(retriever: DictConfig) -> None:
    """An index knows its own kind and encoder, where the config names none."""
    own = IndexFolder(Path(retriever.index).expanduser()).settings if retriever.index else {}
    for key in ("kind", *ENCODING):
        if retriever[key] is None:
            retriever[key] = own.get(key, getattr(IndexSettings(), key))


def _refuse_signed_files(value: Any, key: str = "") -> None:
    """A file's address is saved in the run folder, and a signed one is a key."""
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_signed_files(inner, f"{key}.{name}".lstrip("."))
    elif key.startswith(_FILE_KEYS) and _SIGNED.match(str(value)):
        raise SmartSearchError(
            f"{key} is saved in the run folder, so its address may hold no password or query. "
            "Download the file, and name your copy."
        )


def _expand_home(value: Any) -> Any:
    """Ray's workers have a private home folder, so `~` must be gone before they see a path."""
    if isinstance(value, dict):
        return {key: _expand_home(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand_home(item) for item in value]
    if isinstance(value, str) and value.startswith("~/"):
        return os.path.expanduser(value)  # noqa: PTH111
    return value


def save(config: Config, path: Path) -> None:
    write_whole(our_path(path, _is_saved_config), [msgspec.yaml.encode(config)])


def _is_saved_config(path: Path) -> bool:
    """Ours is whole, where a user's holds only what they change."""
    lines = path.read_bytes().splitlines() if path.is_file() else []
    keys = {line.partition(b":")[0] for line in lines}
    return keys >= {b"run_dir", b"cache_dir", b"max_outage_rate", b"correct_f1", b"hardware"}
