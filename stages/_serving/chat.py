"""OpenAI's `/v1/models` and `/v1/chat/completions`. The last user's message is the question."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import msgspec
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Struct

from smartsearch.agent._loop import Watcher, unwatched
from smartsearch.llm._usage import Usage
from smartsearch.records import Trajectory, Turn
from stages._serving.service import HUNG_UP, Answer, RefusalError, Service, new_id

_NO_ANSWER = "I found no answer."
_Work = asyncio.Task[tuple[Answer, Usage]]


class _Part(Struct):
    type: str
    text: str = ""


class _Message(Struct):
    role: str
    content: str | list[_Part] | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = False


class _Body(Struct):
    messages: list[_Message]
    n: int | None = 1
    stream: bool | None = False
    stream_options: _StreamOptions | None = None

    @property
    def question(self) -> str:
        content = next((m.content for m in reversed(self.messages) if m.role == "user"), None) or ""
        if isinstance(content, str):
            return content
        if any(part.type != "text" for part in content):
            raise RefusalError(400, "The agent reads text alone.")
        return "\n".join(part.text for part in content)


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def error_of(refusal: RefusalError) -> dict[str, object]:
    kind = "invalid_request_error" if refusal.status < 500 else "server_error"
    return {"error": {"message": str(refusal), "type": kind, "param": None, "code": None}}


@dataclass(frozen=True)
class ChatRoutes:
    service: Service
    started: int

    async def models(self) -> Response:
        about = {"object": "model", "created": self.started, "owned_by": "smartsearch"}
        return as_json({"object": "list", "data": [{"id": self.service.settings.name, **about}]})

    async def complete(self, request: Request) -> Response:
        try:
            body = msgspec.json.decode(await request.body(), type=_Body)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise RefusalError(400, f"Bad request: {error}") from error
        if body.n not in (None, 1):
            raise RefusalError(400, "n must be 1.")
        question, name = self.service.check(body.question), new_id()
        head = {"id": name, "created": int(time.time()), "model": self.service.settings.name}
        lines = asyncio.Queue[str | None]()
        watch = _narrator(lines) if body.stream else unwatched
        work = asyncio.create_task(self.service.ask(question, name, watch))
        # Once the body has been read, all that can come from the client is its hanging up.
        listener = asyncio.ensure_future(request.receive())
        listener.add_done_callback(lambda _: work.cancel())
        work.add_done_callback(lambda _: listener.cancel())
        work.add_done_callback(lambda _: lines.put_nowait(None))
        # A stream's status goes out with its first line, so the work must first ask for its place.
        await asyncio.sleep(0)
        is_refused = work.done() and not work.cancelled() and work.exception()
        if body.stream and not is_refused:
            counts = bool(body.stream_options and body.stream_options.include_usage)
            events = _events(head | {"object": "chat.completion.chunk"}, work, lines, counts)
            return StreamingResponse(events, media_type="text/event-stream")
        await asyncio.wait([work])
        if work.cancelled():
            return Response(status_code=HUNG_UP)
        answer, usage = work.result()
        message = {"role": "assistant", "content": answer.answer or _NO_ANSWER}
        reply = _ending(answer, message=message) | {"usage": _counts(usage)}
        return as_json(head | {"object": "chat.completion"} | reply)


async def _events(
    head: dict[str, Any], work: _Work, lines: asyncio.Queue[str | None], counts: bool
) -> AsyncIterator[bytes]:
    def event(value: object) -> bytes:
        return b"data: " + msgspec.json.encode(value) + b"\n\n"

    def chunk(**delta: str) -> bytes:
        return event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})

    yield chunk(role="assistant", content="")
    while (line := await lines.get()) is not None:
        yield chunk(reasoning_content=line)
    if work.cancelled():
        return
    try:
        answer, usage = work.result()
    except RefusalError as refusal:
        yield event(error_of(refusal))
        return
    yield chunk(content=answer.answer or _NO_ANSWER)
    yield event(head | _ending(answer, delta={}))
    if counts:
        yield event(head | {"choices": [], "usage": _counts(usage)})
    yield b"data: [DONE]\n\n"


def _narrator(lines: asyncio.Queue[str | None]) -> Watcher:
    """Tells each thought and call once. Of several trajectories it follows the first to move."""
    followed, told = "", 0

    def watch(trajectory: Trajectory) -> None:
        nonlocal followed, told
        if (followed := followed or trajectory.id) == trajectory.id:
            for turn in trajectory.turns[told:]:
                lines.put_nowait(_describe(turn))
            told = len(trajectory.turns)

    return watch


def _describe(turn: Turn) -> str:
    calls = (f"{call.name}: {', '.join(call.arguments.values())}" for call in turn.calls)
    return "".join(f"{line}\n" for line in (turn.thought, *calls) if line)


def _ending(answer: Answer, **said: object) -> dict[str, Any]:
    finish = "stop" if answer.answer or answer.stop == "malformed" else "length"
    finish = "content_filter" if answer.stop == "content_filter" else finish
    return {"choices": [{"index": 0, **said, "finish_reason": finish}], **vars(answer)}


def _counts(usage: Usage) -> dict[str, int]:
    read, written = usage.prompt_tokens, usage.tokens
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
