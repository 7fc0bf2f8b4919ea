"""Sheets on which people rate rounds: written blind, and read back as a spreadsheet saved them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from judge._grader import each_in_context
from judge._model import RUBRIC
from smartsearch.base import SmartSearchError, digest
from smartsearch.base._columns import Columns, Row
from smartsearch.base._files import reading
from smartsearch.base._rows import read_rows
from smartsearch.logs import Trace
from smartsearch.records import Passage

# A round is known by its trajectory's blind name and its number, which counts from 1.
RoundKey = tuple[str, int]
_REQUIRED = ("trajectory", "round", "useful")
_COLUMNS = (
    "trajectory",
    "round",
    "question",
    "correct answer",
    "query",
    "results",
    "useful",
    "rubric",
)
_LABELS = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "0,0"), False),
    "": None,
}
_TOTALS = ("total", "totals", "grand total", "sum")
_WHOLE_NUMBER = re.compile(r"(\d+)(?:[.,]0*)?(?:[eE]\+?0+)?")  # Such as 2, 2,0 or 2.0E+00.
_BLIND = re.compile(r"[ct]-[0-9a-f]{12}")
BY_CONTENT = "c-"  # Begins a name that is made from what a trajectory holds.
_RESET = "The agent's context was reset before this round. Disregard the earlier ones."
_CELL_CHARACTERS = 32_000  # Excel holds 32,767.


class Cells(NamedTuple):
    """What a sheet shows of one round. A cell is blank where a rater removed it."""

    question: str = ""
    query: str = ""
    results: str = ""


class Rating(Struct, frozen=True):
    """One rater's label for one round. `useful` is None where it is unrated."""

    trajectory: str
    question: str
    useful: bool | None
    probability: float | None = None
    cells: Cells = Cells()


def blind(trajectory_id: str) -> str:
    """Return a name that hides the id, which would tell a rater the model and the stage."""
    return trajectory_id if _BLIND.fullmatch(trajectory_id) else f"t-{digest(trajectory_id)[:12]}"


def cells_of(trace: Trace) -> list[Cells]:
    return [_cells(trace.question.text, r.query, r.passages) for r in trace.trajectory.rounds]


def _cells(question: str, query: str, passages: Sequence[Passage]) -> Cells:
    results = "\n\n".join(f"{p.title}: {p.text}".removeprefix(": ") for p in passages)
    return Cells(_as_text(question), _as_text(query), _as_text(results))


def content_name(rounds: Iterable[Cells], seen: Counter[str]) -> str:
    """Name a trajectory by what it holds. `seen` counts equal ones, to tell them apart."""
    content = digest(list(rounds))
    seen[content] += 1
    return BY_CONTENT + digest(content, seen[content])[:12]


def export_sheet(path: Path, traces: Iterable[Trace], size: int, seed: int) -> int:
    """Write a sheet of up to `size` shuffled trajectories, and return how many it holds."""
    searching = [trace for trace in traces if trace.trajectory.rounds]
    sample = sorted(searching, key=lambda trace: digest(trace.trajectory.id, seed))[:size]
    content = write_sheet(sample)
    if path.exists() and path.read_bytes() != content:
        raise SmartSearchError(f"{path} may hold somebody's labels. Move it, or choose run_dir=.")
    path.write_bytes(content)
    return len(sample)


def write_sheet(traces: Sequence[Trace]) -> bytes:
    """Return a CSV file with a row for each round, and the rubric in its first row."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    seen = Counter[str]()
    rubric = f"Put yes or no under useful, given the earlier rounds of the trajectory. {RUBRIC}"
    for trace in traces:
        shown = cells_of(trace)
        name = content_name(shown, seen)
        answers = _as_text(" / ".join(trace.question.answers))
        histories = each_in_context(trace.trajectory)
        for number, (question, query, results) in enumerate(shown, start=1):
            is_after_reset = number > 1 and len(histories[number - 1]) == 1
            note = _RESET if is_after_reset else rubric
            if number == 1 and trace.question.history:
                note = _as_text(f"{note}\n{trace.question.prompt}")
            writer.writerow([name, number, question, answers, query, results, "", note])
            rubric = ""
    return text.getvalue().encode("utf-8-sig")  # The mark makes Excel read it as UTF-8.


def _as_text(cell: str) -> str:
    """Cut a cell to size, and quote one that a spreadsheet would run as a formula."""
    cell = cell.strip()[:_CELL_CHARACTERS]
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def read_sheet(path: Path) -> dict[RoundKey, Rating]:
    """Read the ratings in a sheet, or in the `verdicts.jsonl` of `smartsearch grade`."""
    ratings: dict[RoundKey, Rating] = {}
    columns = Columns({name: (name,) for name in _REQUIRED}, _REQUIRED)
    # The required columns are ASCII, so even a sheet in a Windows code page can be read.
    for where, row in read_rows(path, columns, errors="replace"):
        with reading(where):
            name, number, label = ("" if row[c] is None else str(row[c]).strip() for c in _REQUIRED)
            if name.lower().rstrip(":") in _TOTALS:
                continue
            if not name:
                raise ValueError("the trajectory is blank")
            whole = _WHOLE_NUMBER.fullmatch(number)
            if not whole:
                raise ValueError(f"the round must be a whole number, but is {number!r:.40}")
            if label.lower() not in _LABELS:
                raise ValueError(
                    f"useful must be yes, no, TRUE, FALSE, 1, 0 or blank, but is {label!r:.40}"
                )
            key = (blind(name), int(whole[1]))
            cells = _cells_in(row)
            question = str(row.get("question") or name)
            rating = Rating(name, question, _LABELS[label.lower()], cells=cells)
            if ratings.setdefault(key, rating).useful != rating.useful:
                raise ValueError(f"round {key[1]} of {name} is rated differently in an earlier row")
    return ratings


def _cells_in(row: Row) -> Cells:
    question, query, results = (str(row.get(name) or "") for name in Cells._fields)
    if isinstance(row.get("passages"), list):  # It is a row of verdicts.jsonl.
        return _cells(question, query, msgspec.convert(row["passages"], list[Passage]))
    return Cells(question, query, results)
