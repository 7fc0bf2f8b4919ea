"""Speed-ups that change the whole process, and so are for our own commands' processes alone."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_is_ours = False


def allow_process_tuning() -> None:
    """Allow the speed-ups. A command calls this, and a program that imports us does not."""
    global _is_ours
    _is_ours = True


@contextmanager
def tuned_imports() -> Iterator[None]:
    """Speed up the imports made inside this block, and tune the CPU, if the process is ours."""
    if not _is_ours:
        yield
        return
    gc.disable()  # Imports make no garbage, yet the collector would scan their objects many times.
    try:
        hide_unused_packages()
        from smartsearch.llm._device import tune_cpu

        tune_cpu()
        yield
    finally:
        gc.enable()


def hide_unused_packages() -> None:
    """Keep transformers from importing scikit-learn and SciPy, which we never need it to use."""
    from transformers import utils

    # transformers looks for a package only once, so it need be hidden only during that look.
    for package in {"sklearn", "scipy"} - sys.modules.keys():
        sys.modules[package] = None  # type: ignore[assignment]
        getattr(utils, f"is_{package}_available")()
        del sys.modules[package]
