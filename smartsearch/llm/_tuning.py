"""Speed-ups that change the whole process, and so are for our own commands' processes alone."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_is_ours = False


def own_this_process() -> None:
    global _is_ours
    _is_ours = True


@contextmanager
def tuned_imports() -> Iterator[None]:
    """Imports make no garbage, yet the collector would go through all they make, many times."""
    if not _is_ours:
        yield
        return
    gc.disable()
    try:
        hide_unused_packages()
        from smartsearch.llm._local.device import tune_cpu

        tune_cpu()
        yield
    finally:
        gc.enable()


def hide_unused_packages() -> None:
    """transformers would import them for functions that we never call. It asks only once."""
    from transformers import utils

    for package in {"sklearn", "scipy"} - sys.modules.keys():
        sys.modules[package] = None  # type: ignore[assignment]
        getattr(utils, f"is_{package}_available")()
        del sys.modules[package]
