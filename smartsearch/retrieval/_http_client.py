"""A retriever behind HTTP: our server, Search-R1's, the method's authors', Serper, or your own."""

import asyncio
import logging
from urllib.parse import urlsplit

import httpx

from smartsearch._base import OutageError, SmartSearchError
from smartsearch._base.errors import RefusedQueryError
from smartsearch._base.keys import hide_key
from smartsearch.retrieval._http_api import HttpApi
from smartsearch.retrieval._retriever import Hit

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MAX_REPLY_BYTES = 2**25


def _drop_query(record: logging.LogRecord) -> bool:
    """httpx logs each request's address, and that of a GET API may hold its key."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            part.copy_with(query=None) if isinstance(part, httpx.URL) else part
            for part in record.args
        )
    return True


class HttpRetriever:
    def __init__(
        self, api: HttpApi, url: str, key: str = "", timeout: float = 60, concurrency: int = 64
    ) -> None:
        if key:
            logging.getLogger("httpx").addFilter(_drop_query)
        self.cache_key = (url, api)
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
            trust_env=address.hostname not in _LOOPBACK,  # A proxy cannot reach our loopback.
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
        fields, method = self._api.write_request(query, k, self._key), self._api.method
        params, body = (fields, None) if method == "GET" else (None, fields)
        async with self._client.stream(method, self._url, params=params, json=body) as response:
            content = bytearray()
            async for block in response.aiter_bytes():
                content += block
                if len(content) > _MAX_REPLY_BYTES:
                    raise RefusedQueryError(self._describe("sent more than 32 MiB"))
        return httpx.Response(response.status_code, content=bytes(content))

    def _failure(self, response: httpx.Response) -> SmartSearchError:
        status, broke = response.status_code, self._api.out_of_credit
        message = self._describe(f"answered {status}: {response.text}")
        if status in (401, 403):
            return SmartSearchError(f"{message}\nName its key's variable in retriever.api_key_env.")
        if status == 402 or (broke and broke.casefold() in response.text.casefold()):
            return SmartSearchError(f"{message}\nAdd credit, and the same command resumes.")
        if status in (408, 429) or status >= 500:
            return OutageError(message)
        if status in (400, 413, 414, 422):
            return RefusedQueryError(message)
        return SmartSearchError(f"{message}\nCheck retriever.url.")

    def _describe(self, event: str) -> str:
        return f"The search service {self._url} {hide_key(self._key, event):.400}"
