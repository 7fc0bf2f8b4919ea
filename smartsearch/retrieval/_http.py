"""A retriever behind HTTP: our server, Search-R1's, the method's authors', Serper, or your own."""

import asyncio
import logging
import re
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

import httpx
import jmespath
from msgspec import Struct, field
from msgspec.structs import replace

from smartsearch.base import OutageError, SmartSearchError, digest
from smartsearch.base._api_keys import hide_key
from smartsearch.base._errors import RefusedQueryError
from smartsearch.base._parts import Description, PickledAfresh
from smartsearch.records import Passage
from smartsearch.retrieval._documents import with_provenance
from smartsearch.retrieval._retriever import Hit

_PLACEHOLDER = re.compile(r"\{(query|k|key)\}")
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MAX_REPLY_BYTES = 2**25


class HttpApi(Struct, frozen=True, forbid_unknown_fields=True):
    """How to ask a search service, and where its reply has the results. See `docs/retrieval.md`.

    `results` and the five fields after it are JMESPath expressions.
    """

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
        """Return the hits in a reply. Raise `ValueError` if it has another shape."""
        rows = jmespath.search(self.results, reply)
        if not isinstance(rows, list):
            raise ValueError(f"`results: {self.results}` finds no list")
        found = [self._hit(row, rank) for rank, row in enumerate(rows, start=1)]
        hits = [hit for hit in found if hit]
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
        name = name or digest(title, text, contents)
        score = jmespath.search(self.score, row)
        passage = Passage.from_contents(name, contents) if contents else Passage(name, title, text)
        if isinstance(row, dict):
            inner = row.get("document")
            fields = inner if isinstance(inner, dict) else row
            passage = replace(with_provenance(passage, fields), anchor=_text(fields.get("anchor")))
        return Hit(passage, float(score) if isinstance(score, int | float) else 1 / rank)


def _text(value: object) -> str:
    """Return a value as text that can be stored, even if it was cut in the middle of an emoji."""
    return "" if value is None else str(value).encode(errors="replace").decode()


def _fill(template: Any, values: Mapping[str, object]) -> Any:
    """Fill a template's placeholders in one pass, so that `{key}` in a query stays text."""
    if isinstance(template, dict):
        return {name: _fill(value, values) for name, value in template.items()}
    if isinstance(template, list):
        return [_fill(value, values) for value in template]
    if not isinstance(template, str):
        return template
    if match := _PLACEHOLDER.fullmatch(template):  # A lone `{k}` stays a number.
        return values[match[1]]
    return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), template)


def _drop_query(record: logging.LogRecord) -> bool:
    """Remove the query from the addresses that httpx logs, since that of a GET may hold the key."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            part.copy_with(query=None) if isinstance(part, httpx.URL) else part
            for part in record.args
        )
    return True


class HttpRetriever(PickledAfresh):
    """Searches a service over HTTP, as its `api` describes."""

    def __init__(
        self, api: HttpApi, url: str, key: str = "", timeout: float = 60, concurrency: int = 64
    ) -> None:
        if key:
            logging.getLogger("httpx").addFilter(_drop_query)
        self.cache_key = Description("HttpRetriever", {"url": url, "api": api})
        address = urlsplit(url)
        self._url = url if address.path.strip("/") else url.rstrip("/") + api.route
        self._api = api
        self._key = key
        self._timeout = timeout
        self._places = asyncio.Semaphore(concurrency)
        self._client = httpx.AsyncClient(
            headers=api.write_headers(key),
            timeout=None,
            limits=httpx.Limits(max_connections=concurrency),
            trust_env=address.hostname not in LOOPBACK,  # A proxy cannot reach our loopback.
        )

    async def search(self, query: str, k: int) -> list[Hit]:
        try:
            async with self._places, asyncio.timeout(self._timeout):
                response = await self._send(query, k)
        except (httpx.RequestError, TimeoutError) as error:
            raise OutageError(self._describe(f"did not answer: {error!r}")) from None
        if not response.is_success:
            raise self._failure(response)
        try:
            return self._api.read_hits(response.json())[:k]
        except (ValueError, RecursionError) as error:
            event = f"sent a reply that does not fit retriever.api ({error}): {response.text}"
            raise SmartSearchError(self._describe(event)) from None

    async def _send(self, query: str, k: int) -> httpx.Response:
        fields = self._api.write_request(query, k, self._key)
        method = self._api.method
        params = fields if method == "GET" else None
        body = fields if method == "POST" else None
        async with self._client.stream(method, self._url, params=params, json=body) as response:
            content = bytearray()
            async for block in response.aiter_bytes():
                content += block
                if len(content) > _MAX_REPLY_BYTES:
                    raise RefusedQueryError(self._describe("sent more than 32 MiB"))
        return httpx.Response(response.status_code, content=bytes(content))

    def _failure(self, response: httpx.Response) -> SmartSearchError:
        """Return the kind of error that a refusal calls for: an outage, a bad query, or a stop."""
        status = response.status_code
        no_credit = self._api.out_of_credit
        message = self._describe(f"answered {status}: {response.text}")
        if status in (401, 403):
            return SmartSearchError(f"{message}\nName its key's variable in retriever.api_key_env.")
        if status == 402 or (no_credit and no_credit.casefold() in response.text.casefold()):
            return SmartSearchError(f"{message}\nAdd credit, and the same command resumes.")
        if status in (408, 429) or status >= 500:
            return OutageError(message)
        if status in (400, 413, 414, 422):
            return RefusedQueryError(message)
        return SmartSearchError(f"{message}\nCheck retriever.url.")

    def _describe(self, event: str) -> str:
        return f"The search service {self._url} {hide_key(self._key, event):.400}"
