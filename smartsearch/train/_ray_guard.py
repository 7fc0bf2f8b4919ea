"""The environment for a Ray that we start, in which it contacts nothing outside this machine."""

import gc
import os
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


@contextmanager
def private_ray_environment() -> Iterator[dict[str, str]]:
    """Yield the variables that give Ray a temporary home, and bind it to this machine.

    Ray probes cloud metadata addresses at start-up, unless its home holds a cluster config.
    """
    # Ray keeps its sockets here, and a socket's path may not be much over 100 bytes.
    with TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        yield {
            **_places_in_real_home(),
            "HOME": home,
            "RAY_TMPDIR": home,
            "HF_DATASETS_CACHE": f"{home}/datasets",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds Ray to loopback, on Linux too.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_prestart_worker_first_driver": "0",  # verl's actors would not use those workers.
            "GLOO_SOCKET_IFNAME": LOOPBACK,
        }


def _places_in_real_home() -> dict[str, str]:
    """Return the variables by which Hugging Face, vLLM and W&B still find the user's files."""
    home = Path.home()
    defaults = {
        "XDG_CACHE_HOME": home / ".cache",
        "XDG_CONFIG_HOME": home / ".config",
        "NETRC": home / ".netrc",
        "TRITON_HOME": home,
        "PYTHONUSERBASE": site.getuserbase(),
    }
    return {name: os.environ.get(name, str(place)) for name, place in defaults.items()}


def prepare() -> None:
    """Make one of Ray's workers start sooner. Ray calls this in each of them."""
    gc.set_threshold(100_000)  # Imports make no garbage, yet set off hundreds of collections.
    for package in ("sklearn", "scipy"):  # transformers would import them, and verl needs neither.
        sys.modules.setdefault(package, None)  # type: ignore[arg-type]
