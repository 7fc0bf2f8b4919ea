"""A retriever as a web app, on the routes of Search-R1 and of the SmartSearch authors.

Every query is a coroutine of its own, so the retriever batches across requests. A large request
is searched a window at a time, so others get their turn, and its reply waits on disk."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, TypeVar

import msgspec
import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from msgspec import Meta, Struct
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect

from smartsearch.base import SmartSearchError
from smartsearch.base._errors import RefusedQueryError
from smartsearch.records import Passage
from smartsearch.retrieval._access import Guard, UploadDeadline
from smartsearch.retrieval._documents import PROVENANCE
from smartsearch.retrieval._retriever import MAX_QUERY_CHARACTERS, Hit, Retriever, ServerLimits

Body = TypeVar("Body")
# Searches for a query's k best hits. The last argument is the history, as the client sent it.
Find = Callable[[str, int, object], Awaitable[list[Hit]]]
_K = Annotated[int, Meta(ge=1)]
WINDOW = 64
_BLOCK = 2**20
_KEEP_ALIVE_SECONDS = 120  # Longer than a client's, which would otherwise reuse a closing socket.


class _Retrieve(Struct):
    queries: list[str]
    topk: _K | None = None
    return_scores: bool = False
    history: object = None


class _Search(Struct):
    query: str
    top_n: _K | None = None
    return_score: bool = False
    history: object = None


class _BatchSearch(Struct):
    query: list[str]
    top_n: _K | None = None
    return_score: bool = False
    history: object = None


@dataclass(frozen=True)
class SearchRoutes:
    """The handlers of the routes. A request has at most `window` queries under way at once."""

    find: Find
    limits: ServerLimits
    default_k: int
    passages: int | None = None
    window: int = WINDOW

    async def retrieve(self, request: Request) -> Response:
        body = await _read(request, _Retrieve)
        view = _scored_documents if body.return_scores else _documents
        (result,), errors = await self._search_each(
            request, body.queries, body.topk, body.history, view
        )
        # Search-R1's trainer reads `result` whatever the status, so a refusal has one too.
        refused = bool(errors) and len(errors) == len(body.queries)
        end = b"]"
        if errors:
            end += b',"errors":' + msgspec.json.encode(errors)
        if refused:
            end += b',"detail":' + msgspec.json.encode(errors[0])
        return _streamed(b'{"result":[', result, end, b"}", status=400 if refused else 200)

    async def search(self, request: Request) -> Response:
        body = await _read(request, _Search)
        found, errors = await self._search_each(
            request, [body.query], body.top_n, body.history, _documents, _scores
        )
        if errors:
            raise HTTPException(400, errors[0])
        documents, scores = found
        if body.return_score:
            return _streamed(b"[", documents, b",", scores, b"]")
        return _streamed(documents)

    async def batch_search(self, request: Request) -> Response:
        body = await _read(request, _BatchSearch)
        found, errors = await self._search_each(
            request, body.query, body.top_n, body.history, _documents, _scores
        )
        if errors and len(errors) == len(body.query):
            raise HTTPException(400, errors[0])
        documents, scores = found
        if body.return_score:
            return _streamed(b"[[", documents, b"],[", scores, b"]]")
        return _streamed(b"[", documents, b"]")

    async def health(self) -> Response:
        return JSONResponse({"status": "healthy", "passages": self.passages})

    async def _search_each(
        self,
        request: Request,
        queries: Sequence[str],
        k: int | None,
        history: object,
        *views: Callable[[Sequence[Hit]], object],
    ) -> tuple[list[IO[bytes]], dict[int, str]]:
        """Search for each query. Return a file for each view of the hits, and the errors.

        A file holds the view's JSON for every query, with commas between. A bad query gets no hits,
        and an error under its position.
        """
        k = self.default_k if k is None else self._checked(k)
        most = self.limits.max_queries
        if len(queries) > most:
            raise HTTPException(413, f"{len(queries)} queries are above serve.max_queries={most}.")
        errors: dict[int, str] = {}

        async def search(position: int, query: str) -> list[Hit]:
            try:
                return await self.find(_usable(query), k, history)
            except RefusedQueryError as error:
                errors[position] = str(error)
                return []
            except SmartSearchError as error:
                raise HTTPException(503, str(error)) from error

        files: list[IO[bytes]] = [SpooledTemporaryFile(_BLOCK) for _ in views]  # noqa: SIM115
        for first in range(0, len(queries), self.window):
            if first and await request.is_disconnected():
                raise ClientDisconnect
            window = enumerate(queries[first : first + self.window], first)
            found = await _all_or_none([search(position, query) for position, query in window])
            for file, view in zip(files, views, strict=True):
                if first > 0:
                    file.write(b",")
                file.write(b",".join(msgspec.json.encode(view(hits)) for hits in found))
        return files, errors

    def _checked(self, k: int) -> int:
        if self.passages is not None and k > self.passages:
            raise HTTPException(400, f"k={k} is above the corpus's {self.passages} passages.")
        if k > self.limits.max_k:
            raise HTTPException(400, f"k={k} is above serve.max_k={self.limits.max_k}.")
        return k


def make_app(
    retriever: Retriever,
    limits: ServerLimits,
    default_k: int,
    passages: int | None = None,
    token: str = "",
    address: str = "127.0.0.1",
    upload_seconds: float = 600,
) -> FastAPI:
    """Build the web app. `address` is the one that it listens on."""
    routes = SearchRoutes(
        lambda query, k, _: retriever.search(query, k), limits, default_k, passages
    )
    app = FastAPI(openapi_url=None)  # Its documentation page would load scripts from other hosts.
    for route in (routes.retrieve, routes.search, routes.batch_search):
        app.add_api_route(f"/{route.__name__}", route, methods=["POST"])
    app.add_api_route("/health", routes.health)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))
    app.add_middleware(UploadDeadline, seconds=upload_seconds, refuse=_refuse)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=limits.max_body_kb * 1024)
    app.add_middleware(Guard, key=token, address=address, refuse=_refuse)
    return app


def _refuse(status: int, reason: str) -> Response:
    return JSONResponse({"detail": reason}, status)


async def _read(request: Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await request.body(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(400, f"Bad request: {error}") from error


async def _all_or_none(searches: Sequence[Awaitable[list[Hit]]]) -> list[list[Hit]]:
    """Run searches together. If one fails, stop the others, whose hits nobody would get."""
    tasks = [asyncio.ensure_future(search) for search in searches]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _usable(query: str) -> str:
    query = query.strip()
    if not query:
        raise RefusedQueryError("The query is blank.")
    if len(query) > MAX_QUERY_CHARACTERS:
        raise RefusedQueryError(f"The query is longer than {MAX_QUERY_CHARACTERS} characters.")
    return query


def _documents(hits: Sequence[Hit]) -> list[dict[str, str]]:
    return [_document(hit.passage) for hit in hits]


def _document(passage: Passage) -> dict[str, str]:
    names = (*PROVENANCE, "url", "anchor")
    known = {name: getattr(passage, name) for name in names if getattr(passage, name)}
    return {"id": passage.id, "contents": passage.contents, **known}


def _scores(hits: Sequence[Hit]) -> list[float]:
    return [hit.score for hit in hits]


def _scored_documents(hits: Sequence[Hit]) -> list[dict[str, object]]:
    return [{"document": _document(hit.passage), "score": hit.score} for hit in hits]


def _streamed(*parts: bytes | IO[bytes], status: int = 200) -> Response:
    """Return a JSON response that sends these bytes and written files, one after another."""
    length = sum(len(part) if isinstance(part, bytes) else part.tell() for part in parts)

    async def blocks() -> AsyncIterator[bytes]:
        for part in parts:
            with BytesIO(part) if isinstance(part, bytes) else part as file:
                file.seek(0)
                while block := file.read(_BLOCK):
                    yield block
                    await asyncio.sleep(0)  # This gives other requests their turn.

    return StreamingResponse(blocks(), status, {"Content-Length": str(length)}, "application/json")


def listen(host: str, port: int) -> socket.socket:
    """Open a socket, on any free port if `port` is 0. Connections wait until an app is served."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SmartSearchError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another port= or host=."
        ) from error
    # Without it, a reply's body waits some 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)


@contextmanager
def serving(app: FastAPI) -> Iterator[str]:
    """Serve the app on loopback, from a thread, until the block ends. Yield its address."""
    server = make_server(app)
    with listen("127.0.0.1", 0) as listener:
        url = url_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
