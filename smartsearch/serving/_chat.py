"""OpenAI's `/v1/models` and `/v1/chat/completions`. The last user's message is the question."""

import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import Request, Response
from msgspec import Struct

from smartsearch.llm._usage import Usage
from smartsearch.serving._http import as_event, as_json, error_of, read_body
from smartsearch.serving._replying import Message, PendingReply, Reply
from smartsearch.serving._service import Answer, RefusalError, Service, new_id


class _StreamOptions(Struct):
    include_usage: bool | None = False


class _Body(Struct):
    """The fields of a chat request that we read."""

    messages: list[Message]
    n: int | None = 1
    stream: bool | None = False
    stream_options: _StreamOptions | None = None


@dataclass(frozen=True)
class ChatRoutes:
    """The handlers of the two routes. `started` is when the server began, in Unix time."""

    service: Service
    started: int

    async def models(self) -> Response:
        about = {"object": "model", "created": self.started, "owned_by": "smartsearch"}
        return as_json({"object": "list", "data": [{"id": self.service.settings.name, **about}]})

    async def complete(self, request: Request) -> Response:
        body = await read_body(request, _Body)
        if body.n not in (None, 1):
            raise RefusalError(400, "n must be 1.")
        request_id = new_id()
        head = {"id": request_id, "created": int(time.time()), "model": self.service.settings.name}
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        pending = PendingReply(self.service, request, request_id, body.messages, bool(body.stream))
        return await pending.respond(partial(_whole, head), partial(_events, head, with_usage))


def _whole(head: dict[str, Any], reply: Reply) -> dict[str, Any]:
    ending = _ending(reply.answer, message={"role": "assistant", "content": reply.text})
    return {**head, "object": "chat.completion", **ending, "usage": _token_counts(reply.usage)}


async def _events(
    head: dict[str, Any], with_usage: bool, pending: PendingReply
) -> AsyncIterator[bytes]:
    """Yield a streamed reply's events: each thought and call as it happens, then the answer."""
    head = head | {"object": "chat.completion.chunk"}

    def chunk(**delta: str) -> bytes:
        return as_event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})

    yield chunk(role="assistant", content="")
    async for lines in pending.narration():
        yield chunk(reasoning_content=lines)
    try:
        reply = await pending.result()
    except RefusalError as refusal:
        yield as_event(error_of(refusal))
        return
    if reply is None:
        return
    yield chunk(content=reply.text)
    yield as_event(head | _ending(reply.answer, delta={}))
    if with_usage:
        yield as_event(head | {"choices": [], "usage": _token_counts(reply.usage)})
    yield b"data: [DONE]\n\n"


def _ending(answer: Answer, **content: object) -> dict[str, Any]:
    """Return a reply's last choice, which holds `content`, and the fields that we add to it."""
    if answer.stop == "content_filter":
        reason = "content_filter"
    elif answer.answer or answer.stop in ("malformed", "searched"):
        reason = "stop"
    else:
        reason = "length"
    return {"choices": [{"index": 0, **content, "finish_reason": reason}], **vars(answer)}


def _token_counts(usage: Usage) -> dict[str, int]:
    read, written = usage.prompt_tokens, usage.tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
