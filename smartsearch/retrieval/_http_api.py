"""Describes a search API: what to send, and where the passages stand in its reply."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import jmespath
from msgspec import Struct, field

from smartsearch._base import digest
from smartsearch.records import Passage
from smartsearch.retrieval._retriever import Hit

_PLACEHOLDER = re.compile(r"\{(query|k|key)\}")


class HttpApi(Struct, frozen=True, forbid_unknown_fields=True):
    """`results` and the fields after it are JMESPath expressions. `docs/retrieval.md` has more."""

    request: dict[str, Any]
    results: str
    id: str = "id"
    title: str = "title"
    text: str = "text"
    contents: str = "contents"
    score: str = "score"
    url: str | None = None
    route: str = ""
    method: Literal["GET", "POST"] = "POST"
    headers: dict[str, str] = field(default_factory=lambda: {"Authorization": "Bearer {key}"})
    out_of_credit: str | None = None

    def __post_init__(self) -> None:
        for expression in (self.results, self.id, self.title, self.text, self.contents, self.score):
            jmespath.compile(expression)
        if "{query}" not in str(self.request):
            raise ValueError("the request must hold {query}")

    def write_request(self, query: str, k: int, key: str) -> dict[str, Any]:
        filled: dict[str, Any] = _fill(self.request, {"query": query, "k": k, "key": key})
        return filled

    def write_headers(self, key: str) -> dict[str, str]:
        wanted = {name: text for name, text in self.headers.items() if key or "{key}" not in text}
        return {name: text.replace("{key}", key) for name, text in wanted.items()}

    def read_hits(self, reply: object) -> list[Hit]:
        """Raises `ValueError` at a reply of another shape."""
        rows = jmespath.search(self.results, reply)
        if not isinstance(rows, list):
            raise ValueError(f"`results: {self.results}` finds no list")
        hits = [hit for rank, row in enumerate(rows, start=1) if (hit := self._hit(row, rank))]
        if rows and not hits:
            raise ValueError("no result has anything at `text`, `title` or `contents`")
        return hits

    def _hit(self, row: object, rank: int) -> Hit | None:
        name, title, text, contents = (
            _text(jmespath.search(expression, row))
            for expression in (self.id, self.title, self.text, self.contents)
        )
        if not (contents or title or text):
            return None
        name, score = name or digest(title, text, contents), jmespath.search(self.score, row)
        passage = Passage.from_contents(name, contents) if contents else Passage(name, title, text)
        return Hit(passage, float(score) if isinstance(score, int | float) else 1 / rank)


def _text(value: object) -> str:
    """A snippet may be cut in the middle of an emoji, and such a half cannot be stored."""
    return "" if value is None else str(value).encode(errors="replace").decode()


def _fill(template: Any, values: Mapping[str, object]) -> Any:
    """One pass over the template, so a query that holds `{key}` stays text."""
    if isinstance(template, dict):
        return {name: _fill(value, values) for name, value in template.items()}
    if isinstance(template, list):
        return [_fill(value, values) for value in template]
    if not isinstance(template, str):
        return template
    if alone := _PLACEHOLDER.fullmatch(template):
        return values[alone[1]]
    return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), template)
