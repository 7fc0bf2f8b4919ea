"""Turns Hydra's config into a command's own sections, checked and with their final values."""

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
from smartsearch.llm import SMALL_MODEL_SETTINGS
from smartsearch.retrieval import ENCODING, IndexFolder, IndexSettings
from stages import _run_info as run_info
from stages._cli.overrides import CONF, known_keys, nearest_key, quote_text, require_known
from stages._config import CONFIG_OF_COMMAND, TrainingConfig

_FILE_KEYS = ("data.", "traces", "predictions", "sheets", "sft.fine_filter.")
_SIGNED = re.compile(r"https?://(?:[^/]*@|.*\?)")
_UNKNOWN_FIELD = re.compile(r"unknown field `(?P<name>\w+)`(?: - at `\$\.(?P<section>[\w.]+)`)?")


class _UsersConfigs(SearchPathPlugin):
    """Lets `+exp=mine` find `conf/exp/mine.yaml` in the working folder, and so for every group."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        # Hydra asks its plugins about every program in the process, a user's own too.
        is_ours = any(entry.path.endswith(str(CONF)) for entry in search_path.get_path())
        folder = Path("conf").resolve()
        if is_ours and folder.is_dir() and folder != CONF:
            search_path.append("yours", f"file://{folder}")


def _by_method(paper: object, best: object, *, _root_: DictConfig) -> object:
    """Resolve `${by_method:80,64}`, with which a preset gives each method its own value."""
    return paper if _root_.method == "paper" else best


def _if_documents_alone(alone: object, otherwise: object, *, _root_: DictConfig) -> object:
    """Resolve `${if_documents_alone:8,0}`, for a run with a guided teacher and no questions."""
    return alone if _root_.teacher.guided and not _root_.data.train else otherwise


Plugins.instance().register(_UsersConfigs)
OmegaConf.register_new_resolver("by_method", _by_method, replace=True)
OmegaConf.register_new_resolver("if_documents_alone", _if_documents_alone, replace=True)


def load_config(command: str, overrides: Sequence[str] = ()) -> Any:
    """Return the config that `python -m stages.<command> <overrides>` would run with."""
    shared = GlobalHydra.instance()
    callers_hydra = shared.hydra  # The caller may be a Hydra program itself.
    shared.hydra = None
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            require_known(overrides)
            quoted = [quote_text(override, sweeps=False) for override in overrides]
            return config_of(command, hydra.compose(command, quoted))
    finally:
        GlobalHydra.instance().hydra = callers_hydra


def load_run_config(command: str, overrides: Sequence[str]) -> Any:
    """Return the config of a command that examines a run, with the run's saved overrides."""
    saved = run_info.inherited(load_config(command, overrides), overrides)
    return load_config(command, [*saved, *overrides])


def config_of(command: str, raw: DictConfig) -> Any:
    """Return the command's own sections of Hydra's config, as its type in `CONFIG_OF_COMMAND`.

    Presets and saved overrides serve every command, so other commands' sections are passed over.
    """
    kind = CONFIG_OF_COMMAND[command]
    raw = raw.copy()
    try:
        _apply_method(raw)
        _apply_teacher(raw.teacher)
        if issubclass(kind, TrainingConfig):
            _keep_rule(raw)
        _apply_index(raw.retriever)
        _apply_context(raw)
        # A key that no command knows is kept, so that it is refused below.
        keys = [str(k) for k in raw if k in kind.__struct_fields__ or k not in known_keys()]
        values = {key: _resolved(raw[key]) for key in keys}
        _refuse_signed_files(values)
        return msgspec.convert(_expand_home(values), kind)
    except (msgspec.ValidationError, OmegaConfBaseException) as error:
        message = str(error).replace("`$.", "`")
        raise SmartSearchError(f"Bad config: {message}.{_suggestion(str(error))}") from error


def _resolved(value: object) -> object:
    if OmegaConf.is_config(value):
        return OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    return value


def _suggestion(error: str) -> str:
    unknown = _UNKNOWN_FIELD.search(error)
    if not unknown:
        return ""
    section, name = unknown["section"], unknown["name"]
    return nearest_key(f"{section}.{name}" if section else name)


def _apply_method(raw: DictConfig) -> None:
    """Fill in the switches of `methods.yaml` that the user left open."""
    if not raw.method:  # A run keeps the method that it began with, or a rerun would train again.
        folders = (Path(str(run)).expanduser() for run in (raw.run_dir, raw.from_run) if run)
        infos = filter(None, map(run_info.read, folders))
        raw.method = next((info.method for info in infos), "best")
    for key, values in msgspec.yaml.decode((CONF / "methods.yaml").read_bytes()).items():
        if OmegaConf.select(raw, key) is None:
            OmegaConf.update(raw, key, values.get(str(raw.method), values["best"]))


def _keep_rule(raw: DictConfig) -> None:
    """Keep the F1 rule for the data that a run was trained on by it, or it would train again."""
    for run in filter(None, (raw.run_dir, raw.from_run)):
        saved = run_info.trained_with(Path(str(run)).expanduser())
        if raw.correctness == "auto" and saved.get("correctness") == "f1":
            files = _expand_home([raw.data.train, raw.data.corpus, _resolved(raw.traces)])
            if files == [saved["data"]["train"], saved["data"]["corpus"], saved.get("traces")]:
                raw.correctness = "f1"


def _apply_teacher(teacher: DictConfig) -> None:
    """Fill in `teacher=auto`: the endpoint that the user named, or else the small local model."""
    if teacher.kind is None and (teacher.base_url or teacher.model):
        teacher.kind = "endpoint"
    elif teacher.kind is None:
        teacher.update(SMALL_MODEL_SETTINGS, kind="local", guided=True)


def _apply_index(retriever: DictConfig) -> None:
    """Fill in the kind and the encoder that the user left open, from the index or our defaults."""
    stored = IndexFolder(Path(retriever.index).expanduser()).settings if retriever.index else {}
    for key in ("kind", *ENCODING):
        if retriever[key] is None:
            retriever[key] = stored.get(key, getattr(IndexSettings(), key))


def _apply_context(raw: DictConfig) -> None:
    """Have the harness manage the context as the agent was trained to, unless the user chose."""
    harness = raw.harness
    if harness.discard_all is None:
        harness.discard_all = raw.agent.context == "discard_all"
    if harness.notes is None:
        harness.notes = raw.agent.context == "notes" and not harness.discard_all


def _refuse_signed_files(value: Any, key: str = "") -> None:
    """Refuse a file's address that holds a secret, since the config is saved in the run folder."""
    if isinstance(value, dict | list):
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        for name, inner in entries:
            _refuse_signed_files(inner, f"{key}.{name}".lstrip("."))
    elif key.startswith(_FILE_KEYS) and _SIGNED.match(str(value)):
        raise SmartSearchError(
            f"{key} is saved in the run folder, so its address may hold no password or query. "
            "Download the file, and name your copy."
        )


def _expand_home(value: Any) -> Any:
    """Expand `~` in every path, because Ray's workers have another home folder."""
    if isinstance(value, dict):
        return {key: _expand_home(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand_home(item) for item in value]
    if isinstance(value, str) and value.startswith("~/"):
        return os.path.expanduser(value)  # noqa: PTH111
    return value
