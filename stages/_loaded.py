"""What one process has loaded, so that its roles share weights, clients and the index."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from smartsearch.agent import Model
from stages._config import SearchConfig

Built = TypeVar("Built")
AnyConfig = TypeVar("AnyConfig", bound=SearchConfig)
Arguments = ParamSpec("Arguments")


class Loaded:
    """The parts that have been built so far.

    Services' replies are kept in `run_cache`. A command that stores nothing has none.
    """

    def __init__(self, run_cache: Path | None = None) -> None:
        self.run_cache = run_cache
        self.policies: list[Model] = []
        self._built: dict[object, Any] = {}

    @classmethod
    def of(cls, config: SearchConfig) -> "Loaded":
        return cls(Path(config.run_dir, ".smartsearch-cache"))

    def once(self, key: object, build: Callable[[], Built]) -> Built:
        """Return the part under `key`, which `build` makes the first time."""
        if key not in self._built:
            self._built[key] = build()
        return cast(Built, self._built[key])

    def each(self, kind: type[Built]) -> list[Built]:
        return [built for built in self._built.values() if isinstance(built, kind)]

    def unload(self) -> None:
        """Free every language model, and stop its server. Each loads again on its next use."""
        for model in (*self.each(Model), *self.policies):
            model.unload()


def shared(
    build: Callable[Concatenate[AnyConfig, Loaded, Arguments], Built],
) -> Callable[Concatenate[AnyConfig, Loaded, Arguments], Built]:
    """Make a builder return the same part whenever it gets the same config and arguments."""

    def build_once(
        config: AnyConfig, loaded: Loaded, /, *rest: Arguments.args, **named: Arguments.kwargs
    ) -> Built:
        key = (build, id(config), rest, tuple(named.items()))
        # The config is kept beside the part, so that no later config can get the same id.
        part, _ = loaded.once(key, lambda: (build(config, loaded, *rest, **named), config))
        return part

    return build_once
