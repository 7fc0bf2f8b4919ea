"""Child processes that end with their parent, also after `kill -9`.

The command runs under a small keeper, in a process group of its own. The keeper waits on a pipe
that only the parent holds open, and kills the whole tree when the pipe closes.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def child_process(
    command: Sequence[str], log: Path, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `command` until the block ends, with its output appended to `log`."""
    with (
        log.open("ab") as output,
        subprocess.Popen(
            [sys.executable, "-P", __file__, *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
            start_new_session=True,
        ) as keeper,
    ):
        yield keeper


def _keep(command: Sequence[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)

    def kill_tree() -> None:
        # Ray's workers leave the process group, so the group alone is not enough.
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        kill_tree()

    threading.Thread(target=watch_parent, daemon=True).start()
    status = child.wait()
    kill_tree()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(_keep(sys.argv[1:]))
