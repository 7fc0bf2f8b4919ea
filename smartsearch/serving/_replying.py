"""Gets the agent's reply to a chat, for both of OpenAI's APIs, which differ only in its layout."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from msgspec import Struct

from smartsearch.agent._loop import Watcher, unwatched
from smartsearch.base import NOT_FOUND
from smartsearch.data._history import Said, history_of
from smartsearch.llm._usage import Usage
from smartsearch.records import Stop, Trajectory, Turn
from smartsearch.serving._chores import reply_to_chore
from smartsearch.serving._citations import Citation, with_citations
from smartsearch.serving._http import as_json, cancel_on_hang_up
from smartsearch.serving._markdown import harmless
from smartsearch.serving._service import HUNG_UP, Answer, RefusalError, Service

_TEXT_PARTS = ("text", "input_text", "output_text")


class _Part(Struct):
    type: str
    text: str | None = None


class Message(Struct):
    """One message of a chat, in either API."""

    role: str
    content: str | list[_Part] | None = None
    tool_calls: list[Any] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text or "" for part in self.content)
        return self.content or ""

    @property
    def is_only_text(self) -> bool:
        parts = self.content if isinstance(self.content, list) else []
        return all(part.type in _TEXT_PARTS for part in parts)


@dataclass(frozen=True)
class Reply:
    """The agent's reply to a chat. `text` is the message, and `citations` are the links in it."""

    text: str
    answer: Answer
    usage: Usage = field(default_factory=Usage)
    citations: Sequence[Citation] = ()


class PendingReply:
    """A reply that is being worked on, until it is ready or its client hangs up."""

    def __init__(
        self,
        service: Service,
        request: Request,
        request_id: str,
        messages: Sequence[Message],
        is_streamed: bool,
    ) -> None:
        self._is_streamed = is_streamed
        self._narration = asyncio.Queue[str | None]()  # None marks its end.
        watch = _narrator(self._narration.put_nowait) if is_streamed else unwatched
        self._work = asyncio.create_task(_reply(service, request_id, messages, watch))
        self._work.add_done_callback(lambda _: self._narration.put_nowait(None))
        cancel_on_hang_up(self._work, request)

    async def respond(
        self,
        whole: Callable[[Reply], object],
        events: Callable[["PendingReply"], AsyncIterator[bytes]],
    ) -> Response:
        """Return the HTTP response, which is the `whole` reply's JSON or a stream of `events`."""
        # A stream's status goes out with its first line, so the work must first ask for its place.
        await asyncio.sleep(0)
        work = self._work
        is_refused = work.done() and not work.cancelled() and work.exception() is not None
        if self._is_streamed and not is_refused:
            return StreamingResponse(events(self), media_type="text/event-stream")
        reply = await self.result()
        return as_json(whole(reply)) if reply else Response(status_code=HUNG_UP)

    async def narration(self) -> AsyncIterator[str]:
        """Yield the thought and the calls of each turn, as the agent takes it."""
        while True:
            lines = await self._narration.get()
            if lines is None:
                return
            yield lines

    async def result(self) -> Reply | None:
        """Return the reply, or None if the client hung up. It may raise a `RefusalError`."""
        await asyncio.wait([self._work])
        return None if self._work.cancelled() else self._work.result()


async def _reply(
    service: Service, request_id: str, messages: Sequence[Message], watch: Watcher
) -> Reply:
    question = _question(messages)
    chore = reply_to_chore(question)
    if chore is not None:
        return Reply(chore, Answer(chore, str(Stop.ANSWERED), searches=[], sources=[]))
    said = (Said(message.role, message.text) for message in messages if not message.tool_calls)
    history = history_of(said)[:-2]  # The last exchange is the question's own.
    answer, usage = await service.ask(question, request_id, watch, history)
    text = answer.answer or NOT_FOUND
    if not service.settings.cite:
        return Reply(text, answer, usage)
    text, citations = with_citations(text, answer.sources)
    return Reply(text, answer, usage, citations)


def _question(messages: Sequence[Message]) -> str:
    """Return the user's last message, or nothing if there is none."""
    asked = [message for message in messages if message.role == "user"]
    if not asked:
        return ""
    if not asked[-1].is_only_text:
        raise RefusalError(400, "The agent reads only text. Leave out images and files.")
    return asked[-1].text


def _narrator(tell: Callable[[str], None]) -> Watcher:
    """Return a watcher that describes each new turn. Of several trajectories it follows one."""
    followed_id = ""
    turns_seen = 0

    def watch(trajectory: Trajectory) -> None:
        nonlocal followed_id, turns_seen
        followed_id = followed_id or trajectory.id
        if trajectory.id == followed_id:
            for description in filter(None, map(_describe, trajectory.turns[turns_seen:])):
                tell(f"{harmless(description)}\n\n")
            turns_seen = len(trajectory.turns)

    return watch


def _describe(turn: Turn) -> str:
    calls = [f"{call.name}: {', '.join(call.arguments.values())}" for call in turn.calls]
    return "\n".join(line for line in (turn.thought, *calls) if line)
