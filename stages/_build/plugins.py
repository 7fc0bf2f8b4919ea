"""A user's own part, such as a tool or a judge, which the config names with a `_target_`."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from smartsearch.agent import Tool
from smartsearch.base import SmartSearchError, file_digest


@dataclass(frozen=True)
class Plugin:
    """A user's part, as `build_plugin` made it.

    Its key covers its source file, so an edit redoes the steps that used it. It is pickled as its
    config, so a trainer's process builds its own, and the user's class need not be picklable.
    """

    built: Any
    setting: str
    given: Mapping[str, Any]
    source_hash: str | None

    @property
    def cache_key(self) -> object:
        return self.given, self.source_hash

    def __reduce__(self) -> tuple[Any, ...]:
        return build_plugin, (self.setting, self.given)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.built, name)

    def __call__(self, *arguments: object) -> Any:
        return self.built(*arguments)


def build_plugin(setting: str, given: Mapping[str, Any] | None, *attributes: str) -> Any:
    """Build what the config's `setting` names, and check that it has these attributes."""
    if not given or "_target_" not in given:
        raise SmartSearchError(f"{setting} needs a _target_, such as my_module.MyClass.")
    try:
        target = get_object(given["_target_"])
        built = target if isinstance(target, Tool) else instantiate(given, _convert_="all")
        lacking = [name for name in attributes if not hasattr(built, name)]
        if lacking:
            raise SmartSearchError(f"{setting} gave {built!r:.80}, which has no `{lacking[0]}`.")
        source = inspect.getsourcefile(target.function if isinstance(target, Tool) else target)
    except (ImportError, ValueError, TypeError, InstantiationException) as error:
        raise SmartSearchError(f"{setting}: {error}") from error
    return Plugin(built, setting, given, file_digest(Path(source)) if source else None)


def optional_plugin(setting: str, given: Mapping[str, Any]) -> Any:
    """Build the user's own reward or advantage, or return None if the config names none."""
    return build_plugin(setting, given, "__call__") if given else None
