"""The peak memory of sampling and judging some questions, and ten times as many.

    python scripts/benchmark_memory.py 200 +exp=tiny model.path=<a trained model> \\
        data.world.eval=2000 data.world.train=1
"""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

from smartsearch.base import show_table
from smartsearch.base._console import use_terminal


def peak_mib(module: str, *overrides: str) -> int:
    """The peak resident memory of a command, which runs in a folder of its own."""
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", module, *overrides, f"run_dir={folder}"]
        with subprocess.Popen(command) as child:
            _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit(f"{module} failed.")
    return round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


if __name__ == "__main__":
    use_terminal()
    sizes = (int(sys.argv[1]), 10 * int(sys.argv[1]))
    rows = [(n, peak_mib("stages.evaluate", *sys.argv[2:], f"data.limit={n}")) for n in sizes]
    show_table(["questions", "peak MiB"], rows)
