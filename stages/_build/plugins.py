"""A user's own part, such as a tool or a judge, which the config names with a `_target_`."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from smartsearch.agent import Tool
from smartsearch.base import SmartSearchError
from smartsearch.base._hashing import file_digest


@dataclass(frozen=True)
class Plugin:
    """Stands for what was built. Its key holds the source file, so an edit redoes what used it."""

    built: Any
    cache_key: object

    def __getattr__(self, name: str) -> Any:
        return getattr(self.built, name)

    def __call__(self, *arguments: object) -> Any:
        return self.built(*arguments)


def build_plugin(setting: str, given: Mapping[str, Any] | None, *attributes: str) -> Any:
    if not given or "_target_" not in given:
        raise SmartSearchError(f"{setting} needs a _target_, such as my_module.MyClass.")
    try:
        target = get_object(given["_target_"])
        built = target if isinstance(target, Tool) else instantiate(given, _convert_="all")
        if lacking := [name for name in attributes if not hasattr(built, name)]:
            raise SmartSearchError(f"{setting} gave {built!r:.80}, which has no `{lacking[0]}`.")
        source = inspect.getsourcefile(target.function if isinstance(target, Tool) else target)
    except (ImportError, ValueError, TypeError, InstantiationException) as error:
        raise SmartSearchError(f"{setting}: {error}") from error
    return Plugin(built, (given, source and file_digest(Path(source))))
