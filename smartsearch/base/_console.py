"""What the user sees. As a library we only log: a command calls `use_terminal`."""

import io
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_log = logging.getLogger("smartsearch")
# Questions and passages are printed as they are: no markup, and no terminal control codes.
_CONTROL_CODES = dict.fromkeys([*range(9), *range(11, 32), *range(127, 160)])
_LINE_SECONDS = 10
_out = Console(quiet=True, markup=False)  # For results, on stdout.
_bars = Console(quiet=True)  # For progress, on stderr.


def use_terminal() -> None:
    """Print to the real terminal from now on, also while other libraries' output goes to a log."""
    global _out, _bars
    # Hydra's handler would print each line again. A run's log lowers this level once it is open.
    _log.setLevel(logging.WARNING)
    if isinstance(sys.__stdout__, io.TextIOWrapper):  # A terminal may lack a question's script.
        sys.__stdout__.reconfigure(errors="backslashreplace")
    _out = Console(file=sys.__stdout__, markup=False, highlight=False, emoji=False)
    if not _out.is_terminal:
        _out.width = 200  # A file has no edge to fold a table at.
    _bars = Console(file=sys.__stderr__)


def say(message: str = "", style: str | None = None) -> None:
    """Print and log a line. With no terminal, a yellow one is logged as a warning."""
    _log.log(logging.WARNING if style == "yellow" and _out.quiet else logging.INFO, message)
    _out.print(message.translate(_CONTROL_CODES), style=style, soft_wrap=True)


def aside(message: str) -> None:
    """Print a remark to stderr, where it is no part of the command's result."""
    _bars.print(Text(message.translate(_CONTROL_CODES)), soft_wrap=True)


def heading(title: str) -> None:
    say(f"\n== {title} ==", "bold")


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, column in enumerate(columns):
        table.add_column(column, justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value).translate(_CONTROL_CODES)) for value in row))
    _out.print(table)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


@contextmanager
def progress(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, or in a file a line now and then. Yield a function that advances it."""
    if not (_bars.is_terminal or _bars.quiet):
        with _progress_lines(label, total, done) as advance:
            yield advance
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns,
        console=_bars,
        refresh_per_second=2,
        disable=_bars.quiet,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(label, total=total, completed=done)
        yield lambda count: bar.advance(task, count)


@contextmanager
def _progress_lines(label: str, total: int | None, first: int) -> Iterator[Callable[[int], None]]:
    done = first
    began = time.monotonic()
    ended = threading.Event()
    # The time and the count at the first advance. A pace from there leaves out a slow start-up.
    first_advance: tuple[float, int] | None = None

    def advance(count: int) -> None:
        nonlocal done, first_advance
        done += count
        if count and not first_advance:
            first_advance = (time.monotonic(), done)

    def line() -> str:
        of_total = f" of {total:,}" if total else ""
        text = f"{label}: {done:,}{of_total} in {_duration(time.monotonic() - began)}"
        if total and first_advance and done < total:
            since, done_then = first_advance
            if done <= done_then:
                since, done_then = began, first
            left = (time.monotonic() - since) * (total - done) / (done - done_then)
            text += f", about {_duration(left)} left"
        return text

    def print_lines() -> None:
        # The pauses grow, so that a run of days leaves a short log.
        while not ended.wait(min(600, max(_LINE_SECONDS, (time.monotonic() - began) / 10))):
            aside(line())

    threading.Thread(target=print_lines, daemon=True).start()
    try:
        yield advance
    finally:
        ended.set()
    aside(line())


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
