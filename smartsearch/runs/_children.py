"""Child processes that end with their parent, also after `kill -9`.

The command runs under a small keeper, in a process group of its own. The keeper waits on a pipe
that only the parent holds open, and kills the whole tree when the pipe closes.
"""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_LOG_LINES_SHOWN = 12


@contextmanager
def child_process(
    command: Sequence[str], log: Path, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` until the block ends, with its output appended to `log`."""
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


def describe_exit(label: str, status: int, log: Path) -> str:
    tail = "\n".join(log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:])
    return f"{label} ended with status {status}. {log} ends:\n{tail}"


def free_port() -> int:
    """Return a port that is free now, for a child that cannot be handed a socket."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _keep(command: Sequence[str]) -> int:
    """Run the command as the keeper, and return its exit status as a shell would report it."""
    if sys.platform == "linux":  # Orphans become our children, so that we can find and kill them.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)

    def kill_tree() -> list[psutil.Process]:
        # Ray's workers leave the process group, so the group alone is not enough.
        tree = psutil.Process().children(recursive=True)
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        return tree

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        kill_tree()

    threading.Thread(target=watch_parent, daemon=True).start()
    status = child.wait()
    # A GPU's memory is free only once its process is gone.
    while tree := kill_tree():
        psutil.wait_procs(tree, timeout=1)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(_keep(sys.argv[1:]))
