"""What the columns of a file are called: by us, usually, and by this user."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

Row = Mapping[str, Any]


@lru_cache(1024)
def column_name(typed: str) -> str:
    """Letter case and the kind of gap make no difference, so "Final Answer" is `final_answer`."""
    return re.sub(r"[\s_-]+", "_", typed.strip().casefold())


@dataclass(frozen=True)
class Columns:
    """`usual` has the names of each column that we read, the surest first.

    A table's header is its first row that has all the `needed` ones. `own` has the names that
    a user gave. The `ignored` columns are read as if the file lacked them.
    """

    usual: Mapping[str, tuple[str, ...]]
    needed: tuple[str, ...]
    own: Mapping[str, str] = field(default_factory=dict)
    ignored: Collection[str] = ()

    def called(self, theirs: Mapping[Any, str | None]) -> "Columns":
        """Where a row has a user's own name for a column, no usual one stands in for it."""
        own = {ours: name for ours in self.usual if (name := theirs.get(ours))}
        first = {ours: (column_name(name), *self.usual[ours]) for ours, name in own.items()}
        return replace(self, usual={**self.usual, **first}, own=own)

    def require_own(self, names: Collection[str], among: Collection[str]) -> None:
        """`id` is let pass, because it may be meant for another kind of file."""
        for ours, name in self.own.items():
            if (
                ours != "id"
                and ours in among
                and not _among(column_name(name), {*map(column_name, names)})
            ):
                raise ValueError(lacking_column(ours, name, names))

    def missing(self, names: Collection[str]) -> list[str]:
        return [ours for ours in self.needed if not any(_among(n, names) for n in self.usual[ours])]

    def reads(self, name: str) -> bool:
        return any(name in names for names in self.usual.values())

    def rename(self, row: Row) -> Row:
        """The row with each column that we read under our name too."""
        given = {column_name(name): value for name, value in row.items()}
        if len(given) < len(row):
            self.require_distinct([column_name(name) for name in row])
        for name in self.ignored:
            given.pop(name, None)
        renamed = dict(given)
        for ours, names in self.usual.items():
            for name in names:
                if "." in name and name not in given and name not in self.ignored:
                    for value in list(_nested(given, name.split("."))):
                        given[name] = value
            if ours in self.own and (ours != "id" or names[0] in given):
                renamed[ours] = given.get(names[0])
            elif values := [given[name] for name in names if name in given]:
                renamed[ours] = next((value for value in values if value not in (None, [])), None)
        return renamed

    def require_distinct(self, names: list[str]) -> None:
        for name in filter(self.reads, names):
            if names.count(name) > 1:
                raise ValueError(f"the column {name} is doubled")


def _among(name: str, names: Collection[str]) -> bool:
    return name in names or name.partition(".")[0] in names


def _nested(value: object, path: list[str]) -> Iterator[object]:
    """What a name like `output.pred` leads to, if anything."""
    if not path:
        yield value
    elif isinstance(value, dict):
        for name, inner in value.items():
            if column_name(str(name)) == path[0]:
                yield from _nested(inner, path[1:])
    elif isinstance(value, list) and re.fullmatch(r"\d+", path[0]):
        for item in value[int(path[0]) :][:1]:
            yield from _nested(item, path[1:])


def lacking_column(ours: str, name: str, names: Collection[str]) -> str:
    return f"data.columns.{ours} is {name!r}, but the columns are {list(names)!s:.500}"


def filled(row: Row) -> dict[str, Any]:
    return {name: value for name, value in row.items() if value not in (None, "")}
