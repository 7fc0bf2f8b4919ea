"""What one process has loaded, so that its roles share weights, clients and the index."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from smartsearch.agent import Model
from stages._config import Config

Built = TypeVar("Built")
Arguments = ParamSpec("Arguments")


class Loaded:
    """Services' replies are kept in `run_cache`. A command that stores nothing has none."""

    def __init__(self, run_cache: Path | None = None) -> None:
        self.run_cache = run_cache
        self.policies: list[Model] = []
        self._built: dict[object, Any] = {}

    @classmethod
    def of(cls, config: Config) -> "Loaded":
        return cls(Path(config.run_dir, ".smartsearch-cache"))

    def once(self, key: object, build: Callable[[], Built]) -> Built:
        if key not in self._built:
            self._built[key] = build()
        return cast(Built, self._built[key])

    def each(self, kind: type[Built]) -> list[Built]:
        return [built for built in self._built.values() if isinstance(built, kind)]

    def unload(self) -> None:
        """Frees every language model, and stops its server. Each loads again on its next use."""
        for model in (*self.each(Model), *self.policies):
            model.unload()


def shared(
    build: Callable[Concatenate[Config, Loaded, Arguments], Built],
) -> Callable[Concatenate[Config, Loaded, Arguments], Built]:
    """What it builds is kept in the pool, for that config and those arguments."""

    def once(
        config: Config, loaded: Loaded, /, *rest: Arguments.args, **named: Arguments.kwargs
    ) -> Built:
        key = (build, id(config), rest, tuple(named.items()))
        # The config is kept beside it, so that no other can take its id.
        return loaded.once(key, lambda: (build(config, loaded, *rest, **named), config))[0]

    return once
