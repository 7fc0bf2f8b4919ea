"""The routes of the retrieval server, such as `/retrieve`, answered by the agent's service."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import FastAPI, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from smartsearch.base._errors import RefusedQueryError
from smartsearch.retrieval import Hit
from smartsearch.retrieval._retriever import ServerLimits
from smartsearch.retrieval.server import WINDOW, SearchRoutes
from smartsearch.serving._http import cancel_on_hang_up
from smartsearch.serving._service import HUNG_UP, RefusalError, Service

_Route = Callable[[Request], Awaitable[Response]]


def add_search_routes(app: FastAPI, service: Service) -> None:
    """Add the routes to the app. Each query counts as one request to the service."""
    settings = service.settings
    limits = ServerLimits(settings.max_body_kb, settings.max_queries, settings.max_k)
    window = min(WINDOW, settings.max_requests)  # One long list must not make the server busy.
    routes = SearchRoutes(partial(_find, service), limits, service.top_k, window=window)
    for route in (routes.retrieve, routes.search, routes.batch_search):
        app.add_api_route(f"/{route.__name__}", _until_hang_up(route), methods=["POST"])
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=HUNG_UP))


async def _find(service: Service, query: str, k: int, history: object) -> list[Hit]:
    """Search, and put a refusal in the form that the retrieval server's clients know."""
    try:
        return await service.search(query, k, history)
    except RefusalError as refusal:
        if refusal.status == 400:  # The request's other queries can still be answered.
            raise RefusedQueryError(str(refusal)) from None
        raise HTTPException(refusal.status, str(refusal)) from None


def _until_hang_up(route: _Route) -> _Route:
    """Return the route, made to stop its work when the client hangs up."""

    async def respond(request: Request) -> Response:
        await request.body()
        work = asyncio.ensure_future(route(request))
        cancel_on_hang_up(work, request)
        await asyncio.wait([work])
        return Response(status_code=HUNG_UP) if work.cancelled() else work.result()

    return respond
