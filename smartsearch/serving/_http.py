"""Helpers that the routes share: JSON in and out, OpenAI's errors, and a client's hang-up."""

import asyncio
from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response

from smartsearch.serving._service import RefusalError

_Body = TypeVar("_Body")


async def read_body(request: Request, kind: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(await request.body(), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RefusalError(400, f"Bad request: {error}") from error


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def as_event(value: object, name: str = "") -> bytes:
    """Return one server-sent event, whose data is JSON."""
    heading = f"event: {name}\n" if name else ""
    return f"{heading}data: ".encode() + msgspec.json.encode(value) + b"\n\n"


def error_of(refusal: RefusalError) -> dict[str, object]:
    """Return a refusal in the shape of OpenAI's errors."""
    kind = "invalid_request_error" if refusal.status < 500 else "server_error"
    return {"error": {"message": str(refusal), "type": kind, "param": None, "code": None}}


def cancel_on_hang_up(work: asyncio.Future[Any], request: Request) -> None:
    """Cancel the work if the client hangs up. The request's body must have been read."""
    # After the body, all that can come from the client is its hanging up.
    hang_up = asyncio.ensure_future(request.receive())
    hang_up.add_done_callback(lambda _: work.cancel())
    work.add_done_callback(lambda _: hang_up.cancel())
