"""OpenAI's `/v1/responses`. The server stores nothing, so each request brings its whole chat."""

import itertools
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from fastapi import Request, Response
from msgspec import Struct

from smartsearch.llm._usage import Usage
from smartsearch.serving._http import as_event, error_of, read_body
from smartsearch.serving._replying import Message, PendingReply, Reply
from smartsearch.serving._service import RefusalError, Service, new_id

_Json = dict[str, Any]
_SEND_THE_CHAT = (
    "since this server stores nothing. Send the earlier messages themselves in `input`."
)


class _Format(Struct):
    type: str = "text"


class _Text(Struct):
    format: _Format | None = None


class _Body(Struct):
    """The fields of a request that we read, or that we must refuse."""

    input: str | list[_Json] = ""
    instructions: str | None = None
    stream: bool | None = False
    previous_response_id: str | None = None
    conversation: object = None
    prompt: object = None
    background: bool | None = False
    tool_choice: object = None
    text: _Text | None = None


@dataclass(frozen=True)
class ResponsesRoute:
    """The handler of the route."""

    service: Service

    async def create(self, request: Request) -> Response:
        body = await read_body(request, _Body)
        _refuse_unsupported(body)
        messages = list(_messages(body.input))
        layout = _Layout(self.service.settings.name, body.instructions)
        pending = PendingReply(self.service, request, layout.id, messages, bool(body.stream))
        return await pending.respond(layout.whole, layout.events)


def _refuse_unsupported(body: _Body) -> None:
    """Refuse what could not be passed over without giving the client a wrong result."""
    if body.previous_response_id:
        reason = f"`previous_response_id` is not supported, {_SEND_THE_CHAT}"
    elif body.conversation:
        reason = f"`conversation` is not supported, {_SEND_THE_CHAT}"
    elif body.prompt:
        reason = "A stored `prompt` is not supported. Send the question in `input`."
    elif body.background:
        reason = "`background` is not supported. Wait for the reply, or stream it."
    elif body.tool_choice not in (None, "auto", "none"):
        reason = "`tool_choice` must be auto or none, since the agent calls only its own tools."
    elif body.text and body.text.format and body.text.format.type != "text":
        reason = "`text.format` must be text. The bare answer is in the reply's field `answer`."
    else:
        return
    raise RefusalError(400, reason)


def _messages(items: str | list[_Json]) -> Iterator[Message]:
    """Yield the input's messages. Reasoning and tool calls are no part of a history."""
    if isinstance(items, str):
        yield Message("user", items)
        return
    for position, item in enumerate(items):
        # A message and a reference may both leave out their type.
        kind = item.get("type") or ("item_reference" if item.keys() == {"id"} else "message")
        if kind == "item_reference":
            raise RefusalError(400, f"An `item_reference` is not supported, {_SEND_THE_CHAT}")
        if kind == "message":
            try:
                yield msgspec.convert(item, Message)
            except msgspec.ValidationError as error:
                raise RefusalError(400, f"Bad request: input[{position}]: {error}") from error


class _Layout:
    """Writes one reply in this API's layout, whole or as numbered events."""

    def __init__(self, model: str, instructions: str | None) -> None:
        self.id = new_id("resp_")
        self._message_id = new_id("msg_")
        self._numbers = itertools.count()
        self._output: list[_Json] = []  # The items that are finished.
        self._head = {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "instructions": instructions,
            "error": None,
            "incomplete_details": None,
            "parallel_tool_calls": False,
            "tool_choice": "none",
            "tools": [],
            "store": False,
        }

    def whole(self, reply: Reply) -> _Json:
        self._output.append(self._message("completed", [_text_part(reply)]))
        return self._finished(reply)

    async def events(self, pending: PendingReply) -> AsyncIterator[bytes]:
        """Yield the thoughts and calls as a summary of reasoning, and then the message."""
        yield self._event("response.created", response=self._response("in_progress"))
        yield self._event("response.in_progress", response=self._response("in_progress"))
        async for event in self._reasoning_events(pending.narration()):
            yield event
        try:
            reply = await pending.result()
        except RefusalError as refusal:
            error = {"code": "server_error", "message": str(refusal)}
            # The official SDK raises only where an event holds an error in the usual shape too.
            yield self._event("error", **error, **error_of(refusal), param=None)
            yield self._event("response.failed", response=self._response("failed", error=error))
            return
        if reply is None:
            return
        for event in self._message_events(reply):
            yield event
        response = self._finished(reply)
        yield self._event(f"response.{response['status']}", response=response)

    async def _reasoning_events(self, narration: AsyncIterator[str]) -> AsyncIterator[bytes]:
        """Yield the events of one reasoning item, or none if there is nothing to narrate."""
        text = await anext(narration, None)
        if text is None:
            return
        item = {"id": new_id("rs_"), "type": "reasoning", "summary": []}
        place = {"item_id": item["id"], "output_index": len(self._output), "summary_index": 0}
        part = {"type": "summary_text", "text": ""}
        yield self._item_added(item)
        yield self._event("response.reasoning_summary_part.added", **place, part=part)
        yield self._event("response.reasoning_summary_text.delta", **place, delta=text)
        async for lines in narration:
            text += lines
            yield self._event("response.reasoning_summary_text.delta", **place, delta=lines)
        part["text"] = text
        yield self._event("response.reasoning_summary_text.done", **place, text=text)
        yield self._event("response.reasoning_summary_part.done", **place, part=part)
        yield self._item_done(item | {"summary": [part]})

    def _message_events(self, reply: Reply) -> Iterator[bytes]:
        place = {"item_id": self._message_id, "output_index": len(self._output), "content_index": 0}
        part = _text_part(reply)
        empty_part = part | {"text": "", "annotations": []}
        yield self._item_added(self._message("in_progress", []))
        yield self._event("response.content_part.added", **place, part=empty_part)
        yield self._event("response.output_text.delta", **place, delta=reply.text, logprobs=[])
        for index, annotation in enumerate(part["annotations"]):
            added = {"annotation_index": index, "annotation": annotation}
            yield self._event("response.output_text.annotation.added", **place, **added)
        yield self._event("response.output_text.done", **place, text=reply.text, logprobs=[])
        yield self._event("response.content_part.done", **place, part=part)
        yield self._item_done(self._message("completed", [part]))

    def _item_added(self, item: _Json) -> bytes:
        return self._event("response.output_item.added", output_index=len(self._output), item=item)

    def _item_done(self, item: _Json) -> bytes:
        index = len(self._output)
        self._output.append(item)
        return self._event("response.output_item.done", output_index=index, item=item)

    def _event(self, kind: str, **fields: object) -> bytes:
        return as_event({"type": kind, "sequence_number": next(self._numbers), **fields}, kind)

    def _message(self, status: str, content: list[_Json]) -> _Json:
        message = {"id": self._message_id, "type": "message", "role": "assistant"}
        return {**message, "status": status, "content": content}

    def _response(self, status: str, **fields: object) -> _Json:
        return {**self._head, "status": status, "output": self._output, **fields}

    def _finished(self, reply: Reply) -> _Json:
        """Return the whole response. An agent that found nothing has still completed its reply."""
        fields = {"usage": _token_counts(reply.usage), **vars(reply.answer)}
        if reply.answer.stop == "content_filter":
            details = {"reason": "content_filter"}
            return self._response("incomplete", incomplete_details=details, **fields)
        return self._response("completed", **fields)


def _text_part(reply: Reply) -> _Json:
    annotations = [{"type": "url_citation", **vars(citation)} for citation in reply.citations]
    return {"type": "output_text", "text": reply.text, "annotations": annotations}


def _token_counts(usage: Usage) -> _Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "output_tokens": usage.tokens,
        "total_tokens": usage.prompt_tokens + usage.tokens,
        # Clients require these, which we do not count apart.
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
