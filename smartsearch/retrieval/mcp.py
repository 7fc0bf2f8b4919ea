"""A tool of an MCP server as a retriever, over HTTP or a child process's pipes."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INVALID_PARAMS, CallToolResult, TextContent, Tool

from smartsearch.base import OutageError, SmartSearchError
from smartsearch.base._api_keys import hide_key
from smartsearch.base._errors import RefusedQueryError
from smartsearch.base._parts import Description, PickledAfresh
from smartsearch.retrieval._http import LOOPBACK, HttpApi
from smartsearch.retrieval._retriever import Hit
from smartsearch.retrieval._text_results import split_results

_COUNTS = ("k", "top_k", "topk", "top_n", "limit", "count", "max_results", "num_results")
_Session = tuple[Client, HttpApi]


class McpRetriever(PickledAfresh):
    """Searches with a tool of an MCP server, which is an address or a command.

    With no `api`, the tool's schema tells its arguments. An address is sent the key as a bearer
    token, and a command finds it in `key_variable`.
    """

    def __init__(
        self,
        server: str | Sequence[str],
        tool: str = "search",
        api: HttpApi | None = None,
        key: str = "",
        key_variable: str | None = None,
        timeout: float = 60,
        concurrency: int = 64,
    ) -> None:
        self.cache_key = Description("McpRetriever", {"server": server, "tool": tool, "api": api})
        self._server = server
        self._tool = tool
        self._api = api
        self._key = key
        self._key_variable = key_variable
        self._timeout = timeout
        self._places = asyncio.Semaphore(concurrency)
        self._keeper: asyncio.Task[None] | None = None
        self._is_denied = False

    async def search(self, query: str, k: int) -> list[Hit]:
        async with self._places:
            if self._keeper is None or self._keeper.done() or self._keeper.cancelling():
                self._session = asyncio.Future[_Session]()
                self._keeper = asyncio.create_task(self._keep(self._session))
            keeper = self._keeper  # Another search may replace it while this one waits.
            try:
                async with asyncio.timeout(self._timeout):
                    client, api = await asyncio.shield(self._session)
                    arguments = api.write_request(query, k, self._key)
                    reply = await client.call_tool(self._tool, arguments)
            except SmartSearchError:
                raise
            except Exception as error:  # The SDK's errors have no common class.
                if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
                    raise RefusedQueryError(self._describe(f"refused: {error}")) from None
                # One slow search is no cause to end the others, or a server that is starting.
                if not isinstance(error, TimeoutError) and not keeper.cancelling():
                    keeper.cancel()
                raise self._failure(error) from None
        if reply.is_error:
            raise RefusedQueryError(self._describe(f"refused: {' '.join(_texts(reply))}"))
        try:
            return api.read_hits(_payload(reply) if self._api else _rows(_payload(reply)))[:k]
        except ValueError as error:
            event = f"sent a reply that does not fit retriever.api ({error}): {_payload(reply)}"
            raise SmartSearchError(self._describe(event)) from None

    async def _keep(self, session: asyncio.Future[_Session]) -> None:
        """Hold a session open until cancelled. The SDK must close it in the task that opened it."""
        failure: BaseException = ConnectionError("the session was closed")
        try:
            async with self._connected() as client:
                try:
                    session.set_result((client, await self._find_api(client)))
                except SmartSearchError as error:
                    session.set_exception(error)
                    return
                await asyncio.Future()  # This waits for ever.
        except Exception as error:
            failure = error
        finally:
            if not session.done():
                session.set_exception(failure)
                session.exception()  # This stops asyncio's warning, if nobody waits any more.

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        async def note_denial(response: httpx2.Response) -> None:
            self._is_denied |= response.status_code in (401, 403)

        async with AsyncExitStack() as stack:
            server = self._server
            if isinstance(server, str):
                http = httpx2.AsyncClient(
                    headers=(self._api or _usual_api("query")).write_headers(self._key),
                    timeout=None,
                    trust_env=urlsplit(server).hostname not in LOOPBACK,
                    event_hooks={"response": [note_denial]},
                )
                await stack.enter_async_context(http)
                transport = streamable_http_client(server, http_client=http)
            else:
                env = {self._key_variable: self._key} if self._key_variable else None
                child = StdioServerParameters(command=server[0], args=list(server[1:]), env=env)
                transport = stdio_client(child, sys.__stderr__ or sys.stderr)
            yield await stack.enter_async_context(Client(transport))

    async def _find_api(self, client: Client) -> HttpApi:
        """Look for the tool among the server's, page by page, and return how to call it."""
        tools: dict[str, Tool] = {}
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if self._tool in tools:
                return self._api or self._guess_api(tools[self._tool].input_schema)
            cursor = page.next_cursor
            if not cursor:
                names = ", ".join(tools)
                fault = f"has no tool {self._tool}. Choose retriever.tool= among: {names}"
                raise SmartSearchError(self._describe(fault))

    def _guess_api(self, schema: Mapping[str, Any]) -> HttpApi:
        known = schema.get("properties", {})
        count = next((name for name in _COUNTS if name in known), None)
        needed = [name for name in schema.get("required", ()) if name != count]
        if not needed and "query" in known:
            needed = ["query"]
        if len(needed) != 1:
            fault = f"wants {needed or list(known)}. Say in retriever.api what to send"
            raise SmartSearchError(self._describe(fault))
        return _usual_api(needed[0], count)

    def _failure(self, error: BaseException) -> SmartSearchError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._is_denied:
            fault = "wants a key. Name its variable in retriever.api_key_env"
            return SmartSearchError(self._describe(fault))
        if isinstance(error, FileNotFoundError | PermissionError):
            return SmartSearchError(self._describe(f"cannot be started: {error}"))
        return OutageError(self._describe(f"did not answer: {error!r}"))

    def _describe(self, event: str) -> str:
        name = self._server if isinstance(self._server, str) else self._server[0]
        return f"The MCP server {name} {hide_key(self._key, event):.400}"


def _usual_api(query_argument: str, count_argument: str | None = None) -> HttpApi:
    """Describe a tool that takes these arguments, and whose results have the usual fields."""
    request = {query_argument: "{query}"}
    if count_argument:
        request[count_argument] = "{k}"
    text = "text || content || snippet || description"
    return HttpApi(request, results="@", id="id || url || link", title="title || name", text=text)


def _texts(reply: CallToolResult) -> list[str]:
    return [part.text for part in reply.content if isinstance(part, TextContent)]


def _payload(reply: CallToolResult) -> object:
    if reply.structured_content is not None:
        return reply.structured_content
    parts = list(map(_parsed, _texts(reply)))
    return parts[0] if len(parts) == 1 else parts


def _parsed(text: str) -> object:
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if isinstance(value, dict | list):
            return value
    return text


def _rows(payload: object) -> list[object]:
    """Return the results in a reply: its list, wherever that stands, or those that a text lists."""
    if isinstance(payload, dict):
        if list(payload) == ["result"]:  # The SDK wraps any value that is no object in this way.
            inner = payload["result"]
            return _rows(_parsed(inner) if isinstance(inner, str) else inner)
        lists = [value for value in payload.values() if isinstance(value, list)]
        if lists and not payload.keys() & {"text", "content", "contents", "snippet"}:
            payload = max(lists, key=lambda rows: len(str(rows)))
    rows = payload if isinstance(payload, list) else [payload]
    results: list[object] = []
    for row in filter(None, rows):
        results += split_results(row) if isinstance(row, str) else [row]
    return results
