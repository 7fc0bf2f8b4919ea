"""Finds the columns that we read in a user's file, under their usual names or the user's."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

Row = Mapping[str, Any]


@lru_cache(1024)
def column_name(typed: str) -> str:
    """Normalise a name's letter case and gaps, so that "Final Answer" is `final_answer`."""
    return re.sub(r"[\s_-]+", "_", typed.strip().casefold())


@dataclass(frozen=True)
class Columns:
    """The columns that we read from one kind of file.

    `usual` maps each to the names that it may have in a file, the surest first. `own` maps it to
    the name that the user gave. A table's header is its first row with all the `needed` columns.
    The `ignored` names are read as if the file lacked them.
    """

    usual: Mapping[str, tuple[str, ...]]
    needed: tuple[str, ...]
    own: Mapping[str, str] = field(default_factory=dict)
    ignored: Collection[str] = ()

    def with_user_names(self, user_names: Mapping[Any, str | None]) -> "Columns":
        """Return these columns with the user's names for them, which win over the usual ones."""
        usual = dict(self.usual)
        own = {}
        for column, names in self.usual.items():
            name = user_names.get(column)
            if name:
                own[column] = name
                usual[column] = (column_name(name), *names)
        return replace(self, usual=usual, own=own)

    def require_user_names(self, names: Collection[str], among: Collection[str]) -> None:
        """Check that a file's `names` include the user's name for each column in `among`.

        `id` is not checked, because its name may be meant for another kind of file.
        """
        present = {column_name(name) for name in names}
        for column, name in self.own.items():
            if column != "id" and column in among and not _among(column_name(name), present):
                raise ValueError(lacking_column(column, name, names))

    def missing(self, names: Collection[str]) -> list[str]:
        """Return the needed columns that none of these names stands for."""
        return [
            column
            for column in self.needed
            if not any(_among(name, names) for name in self.usual[column])
        ]

    def reads(self, name: str) -> bool:
        return any(name in names for names in self.usual.values())

    def as_row(self, value: Any) -> Any:
        """Return the row that a file's value stands for. By default a row must be an object."""
        return value

    def rename(self, row: Row) -> Row:
        """Return the row with its names normalised, and each of our columns under our name too."""
        cells = {column_name(name): value for name, value in row.items()}
        if len(cells) < len(row):
            self.require_distinct([column_name(name) for name in row])
        for name in self.ignored:
            cells.pop(name, None)
        renamed = dict(cells)
        for column, names in self.usual.items():
            for name in names:
                if "." in name and name not in cells and name not in self.ignored:
                    for value in list(_nested(cells, name.split("."))):
                        cells[name] = value
            if column in self.own and (column != "id" or names[0] in cells):
                renamed[column] = cells.get(names[0])  # No usual name stands in for the user's.
                continue
            values = [cells[name] for name in names if name in cells]
            if values:
                renamed[column] = next((value for value in values if value not in (None, [])), None)
        return renamed

    def require_distinct(self, names: list[str]) -> None:
        for name in filter(self.reads, names):
            if names.count(name) > 1:
                raise ValueError(f"the column {name} is doubled")


def _among(name: str, names: Collection[str]) -> bool:
    """Return whether `name` is in `names`. For `output.pred`, `output` is enough."""
    return name in names or name.partition(".")[0] in names


def _nested(value: object, path: list[str]) -> Iterator[object]:
    """Yield the value at the path of a name like `output.pred`, if there is one."""
    if not path:
        yield value
    elif isinstance(value, dict):
        for name, inner in value.items():
            if column_name(str(name)) == path[0]:
                yield from _nested(inner, path[1:])
    elif isinstance(value, list) and re.fullmatch(r"\d+", path[0]):
        index = int(path[0])
        if index < len(value):
            yield from _nested(value[index], path[1:])


def lacking_column(column: str, name: str, names: Collection[str]) -> str:
    """Return the message for a column that the user named, and that the file lacks."""
    return f"data.columns.{column} is {name!r}, but the columns are {list(names)!s:.500}"


def filled(row: Row) -> dict[str, Any]:
    """Return the row without its empty cells."""
    return {name: value for name, value in row.items() if value not in (None, "")}
