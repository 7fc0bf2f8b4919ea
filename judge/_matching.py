"""Finds the trajectory that each part of a sheet rates, by what the sheet shows of it.

An id does not suffice: a row with none is named after its line, and lines shift as a log rolls.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from judge._sheets import BY_CONTENT, Cells, Rating, RoundKey, blind, cells_of, content_name
from smartsearch.base._text import normalize_words
from smartsearch.logs import Logs

Rounds = Mapping[int, Cells]


@dataclass(frozen=True, eq=False)
class _Entry:
    """A trajectory of the logs, or one that only a sheet has. Its ratings go under `key`."""

    key: str
    rounds: Rounds
    is_logged: bool

    def up_to(self, last: int) -> tuple[Cells, ...]:
        return tuple(cells for number, cells in self.rounds.items() if number <= last)


class Catalogue:
    """The trajectories of the logs, and those of the sheets that were matched so far."""

    def __init__(self, logs: Logs) -> None:
        self._by_name = defaultdict[str, list[_Entry]](list)
        self._by_query = defaultdict[tuple[int, str], list[_Entry]](list)
        self._contents = Counter[str]()
        self._positional = set(map(blind, logs.positional_ids))
        for trace in logs.traces:
            name = blind(trace.trajectory.id)
            entry = _Entry(name, dict(enumerate(cells_of(trace), start=1)), is_logged=True)
            self._add(entry)
            if name not in self._positional:
                self._by_name[name].append(entry)

    def match(self, sheet: Mapping[RoundKey, Rating]) -> tuple[dict[RoundKey, Rating], list[str]]:
        """Return the ratings under the catalogue's keys, and the names that the logs lack."""
        shown = defaultdict[str, dict[int, Cells]](dict)
        for (name, number), rating in sorted(sheet.items()):
            shown[name][number] = rating.cells
        matched: dict[RoundKey, Rating] = {}
        missing: list[str] = []
        taken: set[_Entry] = set()
        for name, rounds in shown.items():
            entry = self._named(name, rounds, taken) or self._alike(name, rounds, taken)
            if entry is None:  # The logs lack it, but another sheet may rate it too.
                entry = _Entry(f"{name}/{self._contents.total()}", rounds, is_logged=False)
                self._add(entry)
            taken.add(entry)
            self._by_name[name].append(entry)
            matched |= {(entry.key, number): sheet[name, number] for number in rounds}
            if not entry.is_logged:
                missing.append(sheet[name, min(rounds)].trajectory)
        return matched, missing

    def _add(self, entry: _Entry) -> None:
        self._by_name[content_name(entry.rounds.values(), self._contents)].append(entry)
        for number, cells in entry.rounds.items():
            for query in set(_spellings(cells.query)):
                self._by_query[number, query].append(entry)

    def _named(self, name: str, rounds: Rounds, taken: set[_Entry]) -> _Entry | None:
        """Return the trajectory of this name, unless the sheet shows another one's rounds."""
        for entry in self._by_name[name]:
            if entry not in taken and (name.startswith(BY_CONTENT) or _agree(rounds, entry.rounds)):
                return entry
        return None

    def _alike(self, name: str, rounds: Rounds, taken: set[_Entry]) -> _Entry | None:
        """Return the trajectory that holds what the sheet shows, if that singles one out."""
        queries = [(number, normalize_words(cells.query)) for number, cells in rounds.items()]
        candidates = [self._by_query[number, query] for number, query in queries if query]
        if not candidates and name in self._positional:
            raise ValueError(
                "it names trajectories by their places in the log, which may have shifted. Keep "
                "the sheet's columns question, query and results, or export a new sheet."
            )
        alike = [
            entry
            for entry in min(candidates, key=len, default=[])
            if rounds.keys() <= entry.rounds.keys() and _agree(rounds, entry.rounds)
        ]
        # Trajectories that differ only after the last rated round would get the same ratings.
        last = max(rounds)
        beginnings = {entry.up_to(last) for entry in alike if entry.is_logged}
        shows_all = len(rounds) == last and any(cells.results for cells in rounds.values())
        if len(beginnings) > 1 and not shows_all:
            return None
        free = [entry for entry in alike if entry not in taken]
        return min(free, key=lambda entry: len(entry.rounds), default=None)


def _spellings(cell: str) -> tuple[str, str]:
    """Return a cell's words, and what is left of them once it is saved in a code page."""
    return normalize_words(cell), normalize_words(cell.encode("ascii", "replace").decode())


def _agree(first: Rounds, second: Rounds) -> bool:
    """Return whether no cell that both have differs by more than a spreadsheet would change."""
    for number in first.keys() & second.keys():
        for one, other in zip(first[number], second[number], strict=True):
            if one and other and not _is_same_text(one, other):
                return False
    return True


def _is_same_text(one: str, other: str) -> bool:
    return normalize_words(one) in _spellings(other) or normalize_words(other) in _spellings(one)
