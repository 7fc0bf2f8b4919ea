"""Reads overrides as people type them: names need no second quotes, and a slip gets its remedy."""

import os.path
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from msgspec import inspect

from smartsearch.base import SmartSearchError
from stages._config import Config

# Absolute, because `pkg://conf` would find a user's own conf.py first.
CONF = Path(__file__).resolve().parents[2] / "conf"
_ADDED_GROUPS = ("exp", "arm")


@cache
def _keys() -> dict[str, list[inspect.Type]]:
    """Every key, with the types that it may have."""

    def walk(kind: inspect.StructType, prefix: str) -> Iterator[tuple[str, list[inspect.Type]]]:
        for field in kind.fields:
            kinds = list(getattr(field.type, "types", [field.type]))
            yield prefix + field.name, kinds
            for inner in (k for k in kinds if isinstance(k, inspect.StructType)):
                yield from walk(inner, f"{prefix}{field.name}.")

    whole = inspect.type_info(Config)
    assert isinstance(whole, inspect.StructType)
    return dict(walk(whole, ""))


def _types_of(key: str) -> list[inspect.Type] | None:
    """None where there is no such key. Below a mapping, any name will do."""
    if key in _keys() or "." not in key:
        return _keys().get(key)
    above = _types_of(key.rpartition(".")[0]) or []
    values = [k.value_type for k in above if isinstance(k, inspect.DictType)]
    values += [k for k in above if isinstance(k, inspect.AnyType)]
    return [inner for k in values for inner in getattr(k, "types", [k])] or None


def quote_text(override: str, sweeps: bool = True) -> str:
    """Makes free text and names literal, so that the shell's quotes are all that they need."""
    key, _, text = override.partition("=")
    if key.startswith("-") or not text:
        return override
    is_quoted = len(text) > 1 and text[0] == text[-1] in "'\"" and text[0] not in text[1:-1]
    if key == "question":
        return f"{key}={_literal(text[1:-1] if is_quoted else text)}"
    takes_text = any(isinstance(k, inspect.StrType) for k in _types_of(key.lstrip("+")) or ())
    parsed, is_path = _parsed(override), takes_text and _exists(text)
    if text == "null" or (parsed and not parsed.is_sweep_override() and parsed.value() == text):
        return override
    if not is_path and ("${" in text or text[0] in "{'\""):
        return override
    if not is_path and text[0] + text[-1] == "[]":
        names = (name.strip() for name in text[1:-1].split(","))
        is_plain = not (parsed or re.search(r"""[\[{'"]""", text[1:]))
        return f"{key}=[{','.join(map(_literal, names))}]" if is_plain else override
    is_meant = parsed and ("\\" in text or (parsed.is_sweep_override() and sweeps))
    if is_path or not parsed or (takes_text and (key == "run_dir" or not is_meant)):
        return f"{key}={_literal(text)}"
    return override


def _parsed(override: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException:
        return None


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111


def _literal(text: str) -> str:
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return "'{}'".format(re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + "\\'" * bool(m[2]), text))


def require_known(words: Sequence[str]) -> None:
    """Hydra would advise adding a mistyped key with a `+`, which is never right here."""
    if any(word.startswith("-") and word not in ("-m", "--multirun") for word in words):
        return  # Hydra's other options take values, and may name more folders of configs.
    folders = [folder for root in (CONF, Path("conf")) for folder in root.glob("[!_]*/")]
    groups = {folder.name for folder in folders}
    for word in (word for word in words if not word.startswith(("-", "~", "hydra"))):
        typed, equals, value = word.partition("=")
        key = typed.lstrip("+")
        if not equals:
            raise SmartSearchError(f"{word!r} is not of the form key=value. See --help.")
        if key in groups:
            if key in _ADDED_GROUPS and key == typed:
                raise SmartSearchError(f"{word}: did you mean +{word}?")
            known = {p.stem for f in folders if f.name == key for p in f.glob("*.yaml")}
            is_searched = any(w.startswith("hydra.searchpath") for w in words)
            if re.fullmatch(r"[\w-]+", value) and value not in {*known, "null"} and not is_searched:
                guess = _guess(get_close_matches(value, known, 1), f"{typed}=")
                raise SmartSearchError(
                    f"{word}:{guess} The choices are {', '.join(sorted(known))}."
                )
        elif key == typed and not {"@", "/"} & set(key) and _types_of(key) is None:
            raise SmartSearchError(f"{key}: there is no such key.{nearest_key(key, groups)}")


def nearest_key(key: str, groups: Sequence[str] | set[str] = ()) -> str:
    """A key with the same last word may stand in another section."""
    section, _, last = key.rpartition(".")
    known = [*_keys(), *(f"+{name}" if name in _ADDED_GROUPS else name for name in groups)]
    moved = [k for k in known if k.startswith(section) and k.endswith(f".{last}")]
    return _guess(moved[:3] or get_close_matches(key, known, 1))


def _guess(names: Sequence[str], prefix: str = "") -> str:
    return f" Did you mean {' or '.join(prefix + name for name in names)}?" if names else ""
