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
from smartsearch.data._history import Said, history_of
from smartsearch.llm._usage import Usage
from smartsearch.records import Trajectory, Turn
from smartsearch.serving._service import HUNG_UP, Answer, RefusalError, Service, new_id

_NO_ANSWER = "I found no answer."
_Work = asyncio.Task[tuple[Answer, Usage]]
_Narration = asyncio.Queue[str | None]  # The agent's thoughts and calls. None marks their end.


class _Part(Struct):
    type: str
    text: str = ""


class _Message(Struct):
    role: str
    content: str | list[_Part] | None = None
    tool_calls: list[Any] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content)
        return self.content or ""


class _StreamOptions(Struct):
    include_usage: bool | None = False


class _Body(Struct):
    """The fields of a chat request that we read."""

    messages: list[_Message]
    n: int | None = 1
    stream: bool | None = False
    stream_options: _StreamOptions | None = None

    @property
    def question(self) -> str:
        asked = [message.content or "" for message in self.messages if message.role == "user"]
        content = asked[-1] if asked else ""
        if isinstance(content, str):
            return content
        if any(part.type != "text" for part in content):
            raise RefusalError(400, "The agent reads only text. Leave out images and files.")
        return "\n".join(part.text for part in content)

    @property
    def history(self) -> tuple[str, ...]:
        """The questions and answers before the user's last message."""
        said = (Said(m.role, m.text) for m in self.messages if not m.tool_calls)
        return history_of(said)[:-2]


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def error_of(refusal: RefusalError) -> dict[str, object]:
    """Return a refusal in the shape of OpenAI's errors."""
    kind = "invalid_request_error" if refusal.status < 500 else "server_error"
    return {"error": {"message": str(refusal), "type": kind, "param": None, "code": None}}


@dataclass(frozen=True)
class ChatRoutes:
    """The handlers of the two routes. `started` is when the server began, in Unix time."""

    service: Service
    started: int

    async def models(self) -> Response:
        about = {"object": "model", "created": self.started, "owned_by": "smartsearch"}
        return as_json({"object": "list", "data": [{"id": self.service.settings.name, **about}]})

    async def complete(self, request: Request) -> Response:
        body = await _read_body(request)
        question = self.service.check(body.question)
        request_id = new_id()
        head = {"id": request_id, "created": int(time.time()), "model": self.service.settings.name}

        narration = _Narration()
        watch = _narrator(narration) if body.stream else unwatched
        work = asyncio.create_task(self.service.ask(question, request_id, watch, body.history))
        work.add_done_callback(lambda _: narration.put_nowait(None))
        cancel_on_hang_up(work, request)

        # A stream's status goes out with its first line, so the work must first ask for its place.
        await asyncio.sleep(0)
        is_refused = work.done() and not work.cancelled() and work.exception() is not None
        if body.stream and not is_refused:
            with_usage = bool(body.stream_options and body.stream_options.include_usage)
            events = _stream(head, work, narration, with_usage)
            return StreamingResponse(events, media_type="text/event-stream")
        return await _whole_reply(head, work)


async def _read_body(request: Request) -> _Body:
    try:
        body = msgspec.json.decode(await request.body(), type=_Body)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RefusalError(400, f"Bad request: {error}") from error
    if body.n not in (None, 1):
        raise RefusalError(400, "n must be 1.")
    return body


def cancel_on_hang_up(work: asyncio.Future[Any], request: Request) -> None:
    """Cancel the work if the client hangs up. The request's body must have been read."""
    # After the body, all that can come from the client is its hanging up.
    hang_up = asyncio.ensure_future(request.receive())
    hang_up.add_done_callback(lambda _: work.cancel())
    work.add_done_callback(lambda _: hang_up.cancel())


async def _whole_reply(head: dict[str, Any], work: _Work) -> Response:
    await asyncio.wait([work])
    if work.cancelled():
        return Response(status_code=HUNG_UP)
    answer, usage = work.result()
    message = {"role": "assistant", "content": answer.answer or _NO_ANSWER}
    ending = _ending(answer, message=message)
    return as_json({**head, "object": "chat.completion", **ending, "usage": _token_counts(usage)})


async def _stream(
    head: dict[str, Any], work: _Work, narration: _Narration, with_usage: bool
) -> AsyncIterator[bytes]:
    """Yield a streamed reply's events: each thought and call as it happens, then the answer."""
    head = head | {"object": "chat.completion.chunk"}

    def event(value: object) -> bytes:
        return b"data: " + msgspec.json.encode(value) + b"\n\n"

    def chunk(**delta: str) -> bytes:
        return event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})

    yield chunk(role="assistant", content="")
    while (line := await narration.get()) is not None:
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
    if with_usage:
        yield event(head | {"choices": [], "usage": _token_counts(usage)})
    yield b"data: [DONE]\n\n"


def _narrator(narration: _Narration) -> Watcher:
    """Return a watcher that describes each new turn. Of several trajectories it follows one."""
    followed_id = ""
    turns_seen = 0

    def watch(trajectory: Trajectory) -> None:
        nonlocal followed_id, turns_seen
        followed_id = followed_id or trajectory.id
        if trajectory.id == followed_id:
            for turn in trajectory.turns[turns_seen:]:
                narration.put_nowait(_describe(turn))
            turns_seen = len(trajectory.turns)

    return watch


def _describe(turn: Turn) -> str:
    calls = [f"{call.name}: {', '.join(call.arguments.values())}" for call in turn.calls]
    return "".join(f"{line}\n" for line in (turn.thought, *calls) if line)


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
