"""Reads overrides as people type them: names need no second quotes, and a typo gets a hint."""

import os.path
import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from msgspec import inspect

from smartsearch.base import SmartSearchError
from stages._config import CONFIG_OF_COMMAND

# Absolute, because `pkg://conf` would find a user's own conf.py first.
CONF = Path(__file__).resolve().parents[2] / "conf"
_ADDED_GROUPS = ("exp", "arm")
_Types = list[inspect.Type]


@cache
def known_keys() -> dict[str, _Types]:
    """Return every key of every command, with the types that it may have."""
    configs = inspect.multi_type_info(CONFIG_OF_COMMAND.values())
    return dict(entry for config in configs for entry in _keys_below(config, prefix=""))


def _keys_below(kind: inspect.Type, prefix: str) -> Iterator[tuple[str, _Types]]:
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            types = _alternatives(field.type)
            yield prefix + field.name, types
            for inner in types:
                yield from _keys_below(inner, f"{prefix}{field.name}.")


def _alternatives(kind: inspect.Type) -> _Types:
    return list(kind.types) if isinstance(kind, inspect.UnionType) else [kind]


def _types_of(key: str) -> _Types:
    """Return the types that a key may have, if there is such a key. A mapping takes any name."""
    if key in known_keys() or "." not in key:
        return known_keys().get(key, [])
    types: _Types = []
    for parent in _types_of(key.rpartition(".")[0]):
        if isinstance(parent, inspect.DictType):
            types += _alternatives(parent.value_type)
        elif isinstance(parent, inspect.AnyType):
            types.append(parent)
    return types


def quote_text(override: str, sweeps: bool = True) -> str:
    """Quote free text and file names for Hydra, so that they need only the shell's quotes."""
    key, _, text = override.partition("=")
    if key.startswith("-") or not text:
        return override
    if key == "question":
        is_quoted = len(text) > 1 and text[0] == text[-1] in "'\"" and text[0] not in text[1:-1]
        return f"{key}={_literal(text[1:-1] if is_quoted else text)}"
    parsed = _parsed(override)
    is_read_as_typed = parsed and not parsed.is_sweep_override() and parsed.value() == text
    if text == "null" or is_read_as_typed:
        return override

    takes_text = any(isinstance(kind, inspect.StrType) for kind in _types_of(key.lstrip("+")))
    quoted = f"{key}={_literal(text)}"
    if takes_text and os.path.exists(os.path.expanduser(text)):  # noqa: PTH110, PTH111
        return quoted
    if "${" in text or text[0] in "{'\"":  # The user is writing in Hydra's own syntax.
        return override
    if text.startswith("[") and text.endswith("]"):
        if parsed or re.search(r"""[\[{'"]""", text[1:]):
            return override
        names = (_literal(name.strip()) for name in text[1:-1].split(","))
        return f"{key}=[{','.join(names)}]"
    if not parsed:
        return quoted
    uses_hydras_syntax = "\\" in text or (sweeps and parsed.is_sweep_override())
    return quoted if takes_text and (key == "run_dir" or not uses_hydras_syntax) else override


def _parsed(override: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException:
        return None


def _literal(text: str) -> str:
    """Return text in Hydra's quotes. A backslash is doubled before `${`, a quote or the end."""
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    text = re.sub(r"(\\*)'", r"\1\1\\'", text)
    text = re.sub(r"(\\+)\Z", r"\1\1", text)
    return f"'{text}'"


def require_known(words: Sequence[str]) -> None:
    """Refuse a mistyped key or choice. Hydra would advise adding it with a `+`, which is wrong."""
    if any(word.startswith("-") and word not in ("-m", "--multirun") for word in words):
        return  # Hydra's other options take values, and may name more folders of configs.
    groups = _config_groups()
    has_other_folders = any(word.startswith("hydra.searchpath") for word in words)
    for word in words:
        if word.startswith(("-", "~", "hydra")):
            continue
        typed, equals, value = word.partition("=")
        key = typed.lstrip("+")
        if not equals:
            raise SmartSearchError(f"{word!r} is not of the form key=value. See --help.")
        if typed in _ADDED_GROUPS:
            raise SmartSearchError(f"{word}: did you mean +{word}?")
        if key in groups:
            is_one_name = re.fullmatch(r"[\w-]+", value)
            if is_one_name and value not in {*groups[key], "null"} and not has_other_folders:
                guess = _did_you_mean(get_close_matches(value, groups[key], 1), f"{typed}=")
                choices = ", ".join(sorted(groups[key]))
                raise SmartSearchError(f"{word}:{guess} The choices are {choices}.")
        elif key == typed and "@" not in key and "/" not in key and not _types_of(key):
            raise SmartSearchError(f"{key}: there is no such key.{nearest_key(key, groups)}")


def _config_groups() -> dict[str, set[str]]:
    """Return the choices of each config group, ours and those in the working folder."""
    groups: dict[str, set[str]] = {}
    for root in (CONF, Path("conf")):
        for folder in root.glob("[!_]*/"):
            groups.setdefault(folder.name, set()).update(p.stem for p in folder.glob("*.yaml"))
    return groups


def nearest_key(key: str, groups: Collection[str] = ()) -> str:
    """Return a sentence that suggests the same name in another section, or else a similar key."""
    section, _, name = key.rpartition(".")
    known = [*known_keys(), *(f"+{group}" if group in _ADDED_GROUPS else group for group in groups)]
    elsewhere = [k for k in known if k.startswith(section) and k.endswith(f".{name}")]
    return _did_you_mean(elsewhere[:3] or get_close_matches(key, known, 1))


def _did_you_mean(names: Sequence[str], prefix: str = "") -> str:
    return f" Did you mean {' or '.join(prefix + name for name in names)}?" if names else ""
