"""Reads a log of any layout, by the JMESPath expressions with which the user names its fields."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import jmespath
from msgspec.structs import asdict

from smartsearch.base._columns import Row, column_name
from smartsearch.base._settings import Settings
from smartsearch.logs._passages import DATE_FIELDS, SOURCE_FIELDS
from smartsearch.logs._values import decoded

_CONTENTS = ("transcript", "messages", "searches")


class LogFields(Settings, frozen=True):
    """Where a log's rows keep each thing, as JMESPath expressions. See `docs/logs.md`.

    `rows` finds the rows inside what the file holds. `query` and `results` are looked up in each of
    the `searches`, and `title` and `text` in each result. All others are looked up in the row.
    """

    rows: str | None = None
    id: str | None = None
    question: str | None = None
    gold: str | None = None
    transcript: str | None = None
    messages: str | None = None
    searches: str | None = None
    query: str = "query"
    results: str = "results"
    title: str | None = None
    text: str | None = None
    answer: str | None = None

    def __post_init__(self) -> None:
        for name, expression in self._expressions.items():
            try:
                jmespath.compile(expression)
            except ValueError as error:
                raise ValueError(f"log_fields.{name} is no JMESPath expression: {error}") from error
        if len(self._expressions.keys() & _CONTENTS) > 1:
            raise ValueError(f"log_fields takes only one of {', '.join(_CONTENTS)}")
        describes_searches = self._expressions.keys() & {"title", "text", "answer"}
        has_own_names = (self.query, self.results) != ("query", "results")
        if (describes_searches or has_own_names) and not self.searches:
            raise ValueError("query, results, title, text and answer need log_fields.searches")
        if self.title and not self.text:
            raise ValueError("log_fields.title needs log_fields.text")

    @property
    def _expressions(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @property
    def names_content(self) -> bool:
        """Whether it says where the agent's part is, so that no format needs to be recognised."""
        return bool(self._expressions.keys() & _CONTENTS)

    @property
    def columns(self) -> list[str]:
        """The names that it looks up in a row, by which the header of a table is known."""
        names = ("rows", "id", "question", "gold", "answer", *_CONTENTS)
        expressions = [getattr(self, name) for name in names]
        return [name for expression in expressions if expression for name in _names(expression)]

    def rows_in(self, value: Row) -> list[Any]:
        """Return the rows that `rows` finds in a value of the file."""
        rows = self._find("rows", value)
        if not isinstance(rows, list):
            raise ValueError(self._missing("rows", "list", value))
        return rows

    def named_in(self, row: Row) -> dict[str, Any]:
        """Return the named fields of a row, under the names that our readers know."""
        if self == LogFields(rows=self.rows):
            return {}
        # A table holds lists and objects as JSON in its cells, and its header was normalised.
        cells = {name: row[column_name(name)] for name in self.columns if column_name(name) in row}
        row = {name: decoded(value) for name, value in (cells | dict(row)).items()}
        named = {}
        for name, ours in (("id", "id"), ("question", "question"), ("gold", "golden_answers")):
            if name in self._expressions:
                named[ours] = self._find(name, row)
        if self.transcript:
            named["transcript"] = self._find("transcript", row)
            if not isinstance(named["transcript"], str):
                raise ValueError(self._missing("transcript", "text", row))
        elif self.messages:
            named["messages"] = decoded(self._find("messages", row))
            if not isinstance(named["messages"], list):
                raise ValueError(self._missing("messages", "list", row))
        elif self.searches:
            named["messages"] = self._as_messages(row)
        return named

    def _as_messages(self, row: Row) -> list[Row]:
        """Write a row's searches and its answer as the items of a conversation."""
        searches = self._find("searches", row)
        if not isinstance(searches, list):
            raise ValueError(self._missing("searches", "list", row))
        items: list[Row] = []
        for search in searches:
            query = self._find("query", search)
            if query is None:
                raise ValueError(self._missing("query", "query", search))
            items.append({"type": "search_call", "query": query, "results": self._results(search)})
        answer = self._find("answer", row) if self.answer else None
        return [*items, {"role": "assistant", "content": "" if answer is None else str(answer)}]

    def _results(self, search: object) -> Any:
        results = self._find("results", search)
        if not self.text or not isinstance(decoded(results), list):
            return results
        passages = []
        for result in decoded(results):
            title = self._find("title", result) if self.title else None
            text = self._find("text", result)
            # Its address and its date are still found under their usual names.
            fields = result.items() if isinstance(result, dict) else ()
            kept = {name: value for name, value in fields if name in (*SOURCE_FIELDS, *DATE_FIELDS)}
            passages.append({**kept, "title": title or "", "text": text or ""})
        return passages

    def _find(self, name: str, value: object) -> Any:
        return jmespath.search(getattr(self, name), value)

    def _missing(self, name: str, wanted: str, value: object) -> str:
        there = f"the fields {list(value)}" if isinstance(value, dict) else repr(value)
        return f"log_fields.{name}={getattr(self, name)} finds no {wanted} in {there:.300}"


@cache
def _names(expression: str) -> tuple[str, ...]:
    return tuple(_field_names(jmespath.compile(expression).parsed))


def _field_names(node: Any) -> Iterator[str]:
    """Yield the names of fields in a parsed expression."""
    if isinstance(node, dict):
        if node["type"] == "field":
            yield node["value"]
        for child in node["children"]:
            yield from _field_names(child)
