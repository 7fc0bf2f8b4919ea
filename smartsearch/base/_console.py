"""What the user sees. As a library we only log: a command calls `use_terminal`."""

import io
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_log = logging.getLogger("smartsearch")
# Questions and passages are printed as they are: no markup, and no terminal control codes.
_CONTROL_CODES = dict.fromkeys([*range(9), *range(11, 32), *range(127, 160)])
_LINE_SECONDS = 10
_out, _bars = Console(quiet=True, markup=False), Console(quiet=True)


def use_terminal() -> None:
    """The real one, also while other libraries' output is sent to a log."""
    global _out, _bars
    _log.setLevel(logging.WARNING)  # Until a run's log takes it. Hydra's would print lines again.
    if isinstance(sys.__stdout__, io.TextIOWrapper):  # A terminal may lack a question's script.
        sys.__stdout__.reconfigure(errors="backslashreplace")
    _out = Console(file=sys.__stdout__, markup=False, highlight=False, emoji=False)
    if not _out.is_terminal:
        _out.width = 200  # A file has no edge to fold a table at.
    _bars = Console(file=sys.__stderr__)


def say(message: str = "", style: str | None = None) -> None:
    _log.log(logging.WARNING if style == "yellow" and _out.quiet else logging.INFO, message)
    _out.print(message.translate(_CONTROL_CODES), style=style, soft_wrap=True)


def aside(message: str) -> None:
    """What is about the command, and no part of its result."""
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
    """A progress bar, or in a file a line now and then. Yields the function that advances it."""
    if not (_bars.is_terminal or _bars.quiet):
        with _progress_lines(label, total, done) as advance:
            yield advance
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    options: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
    with Progress(
        *columns, console=_bars, refresh_per_second=2, disable=_bars.quiet, **options
    ) as bar:
        task = bar.add_task(label, total=total, completed=done)
        yield lambda count: bar.advance(task, count)


@contextmanager
def _progress_lines(label: str, total: int | None, first: int) -> Iterator[Callable[[int], None]]:
    done, began, ended = first, time.monotonic(), threading.Event()
    start: tuple[float, int] | None = None  # Of the pace, which leaves out a slow start-up.

    def advance(count: int) -> None:
        nonlocal done, start
        done += count
        start = start or ((time.monotonic(), done) if count else None)

    def line() -> str:
        spent = time.monotonic() - began
        text = f"{label}: {done:,}{f' of {total:,}' if total else ''} in {_duration(spent)}"
        if total and start and done < total:
            since, then = start if done > start[1] else (began, first)
            left = (time.monotonic() - since) * (total - done) / (done - then)
            text += f", about {_duration(left)} left"
        return text

    def tell() -> None:
        # Ever more seldom, so that a run of days leaves a short log.
        while not ended.wait(min(600, max(_LINE_SECONDS, (time.monotonic() - began) / 10))):
            aside(line())

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield advance
    finally:
        ended.set()
    aside(line())


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
