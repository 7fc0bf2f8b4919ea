"""The server's log of requests: one trajectory a line, which `smartsearch grade` can audit."""

import os
from pathlib import Path
from typing import IO

from smartsearch.records import Observation, ToolCall, Trajectory, Turn
from smartsearch.records._trajectory import SEARCH


def open_log(name: str | Path) -> IO[bytes]:
    """Open the log for appending, unbuffered. A line that a crash left unfinished is ended."""
    path = Path(name).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file() and path.stat().st_size:
        with path.open("r+b") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":
                file.write(b"\n")
    return path.open("ab", buffering=0)


def append_whole(log: IO[bytes], line: bytes) -> None:
    """Append all of a line to an unbuffered file, or else none of it."""
    written = 0
    try:
        while written < len(line):
            written += log.write(line[written:])
    except OSError:
        if written:
            log.truncate(log.tell() - written)
        raise


def with_failed_search(trajectory: Trajectory, reason: str) -> Trajectory:
    """Return the trajectory with a failed search at its end, which is what an audit counts.

    Where no search was under way, the question stands as its query.
    """
    last = trajectory.steps[-1] if trajectory.steps else None
    calls = last.calls if isinstance(last, Turn) and last.awaits_tools else ()
    if not any(call.name == SEARCH for call in calls):
        calls = (ToolCall.search(trajectory.question),)
        trajectory = trajectory.then(Turn("", calls))
    return trajectory.observing(Observation(message=reason, refused=True) for _ in calls)
