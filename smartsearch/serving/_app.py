"""Puts OpenAI's routes, the search routes and the MCP tools into one web app, behind its guards."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.cors import CORSMiddleware

from smartsearch.retrieval._access import Guard, UploadDeadline
from smartsearch.serving._chat import ChatRoutes
from smartsearch.serving._http import as_json, error_of
from smartsearch.serving._responses import ResponsesRoute
from smartsearch.serving._retrieve import add_search_routes
from smartsearch.serving._service import Answer, RefusalError, Service, new_id
from smartsearch.serving._sources import Source

_History = list[str | dict[str, Any]] | None  # Alternating texts, or chat messages.
_METHODS = ["GET", "POST", "DELETE"]


def make_app(service: Service, address: str = "127.0.0.1", key: str = "") -> FastAPI:
    """Return the app for a server that listens on `address`. Clients must send `key`, if any."""
    tools = _mcp_tools(service)
    max_bytes = service.settings.max_body_kb * 1024
    # With no sessions, a call ends when its client hangs up. `Guard` checks hosts for all routes.
    mcp = tools.streamable_http_app(
        stateless_http=True,
        max_request_body_size=max_bytes,
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
    )
    # FastAPI's documentation page would load scripts from other hosts.
    app = FastAPI(openapi_url=None, lifespan=lambda _: tools.session_manager.run())
    chat = ChatRoutes(service, int(time.time()))

    async def health() -> Response:
        return as_json({"status": "healthy", "requests": service.requests})

    def on_refusal(_: Request, refusal: Exception) -> Response:
        assert isinstance(refusal, RefusalError)
        return _refuse(refusal.status, str(refusal))

    app.add_api_route("/v1/models", chat.models)
    app.add_api_route("/v1/chat/completions", chat.complete, methods=["POST"])
    app.add_api_route("/v1/responses", ResponsesRoute(service).create, methods=["POST"])
    app.add_api_route("/v1/{rest:path}", _no_such_route, methods=_METHODS)
    app.add_api_route("/health", health)
    add_search_routes(app, service)
    app.mount("/", mcp)
    app.add_exception_handler(RefusalError, on_refusal)
    app.add_middleware(UploadDeadline, seconds=service.settings.max_seconds, refuse=_refuse)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=max_bytes)
    app.add_middleware(Guard, key=key, address=address, refuse=_refuse)
    if key:
        # Any web page that has the key may ask. A browser sends no key with its preflight, so this
        # is added last, and answers before the guard does.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=["*"],
            allow_methods=_METHODS,
            allow_headers=["*"],
            allow_private_network=True,
        )
    return app


async def _no_such_route() -> Response:
    return _refuse(
        404,
        "Of OpenAI's routes, this server has GET /v1/models, POST /v1/chat/completions and "
        "POST /v1/responses. It stores no responses.",
    )


def _refuse(status: int, reason: str) -> Response:
    return as_json(error_of(RefusalError(status, reason)), status)


def _mcp_tools(service: Service) -> MCPServer:
    server = MCPServer(service.settings.name, log_level=None)
    read_only = ToolAnnotations(read_only_hint=True)

    async def ask(question: str, history: _History = None) -> Answer:
        """Answers one question by searching as often as it needs, and gives its sources.

        `history` holds the earlier questions and answers in turn, the oldest first.
        """
        with _as_tool_errors():
            answer, _ = await service.ask(question, new_id(), history=history)
        return answer

    if service.can_answer:  # A client's model should not be offered a tool that always fails.
        server.add_tool(ask, annotations=read_only)

    @server.tool(annotations=read_only)
    async def search(query: str, k: int | None = None, history: _History = None) -> list[Source]:
        """Finds the k passages that best match a query, the best first.

        `history` holds the earlier questions and answers in turn, the oldest first.
        """
        with _as_tool_errors():
            hits = await service.search(query, k, history)
        return [service.links.source(hit.passage) for hit in hits]

    return server


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except RefusalError as refusal:
        raise ToolError(str(refusal)) from None
