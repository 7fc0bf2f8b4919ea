"""Asks a model, and never asks it the same thing twice."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from smartsearch._errors import UnreadableError
from smartsearch._hashing import digest
from smartsearch._llm.chat import Chat, ChatRequest, Messages, Reply
from smartsearch._runs.cache import Memo, Store

FORMAT = 1
Answer = TypeVar("Answer")
_VERDICT = re.compile(r"\W*(?:(?:verdict|answer|useful)\W+)?(yes|no)\b", re.IGNORECASE)
_VERDICT_TOKENS = 16
_ALTERNATIVES = 10
# With less than this on "yes" and "no" together, the model was about to say something else.
_LEAST_MASS = 0.25


class Asker:
    """A reply is cached under the model's identity and the request, once it has proved readable."""

    def __init__(self, chat: Chat, cache: Store | None, thinking_tokens: int) -> None:
        self.chat = chat
        self._memo = None if cache is None else Memo(cache, Reply)
        self._thinking_tokens = thinking_tokens
        self._thinks = False

    async def ask(self, request: ChatRequest, read: Callable[[Reply], Answer]) -> Answer:
        """`read` raises `UnreadableError` at a reply that is of no use."""
        if self._memo is None:
            return read(await self._reply(request))
        key = digest(FORMAT, self.chat.identity, request)
        return await self._memo.fetch(key, lambda: self._reply(request), read)

    async def probability_of_yes(self, messages: Messages) -> float:
        """From the first token's odds where they are given. From the text, it is 0 or 1."""
        request = ChatRequest(messages, _VERDICT_TOKENS, alternatives=_ALTERNATIVES)
        if self.chat.gives_probabilities:
            with suppress(UnreadableError):
                return await self.ask(replace(request, max_tokens=1), read_verdict)
        return await self.ask(request, read_verdict)

    async def _reply(self, request: ChatRequest) -> Reply:
        """A model that is seen to think is given room for it from then on."""
        if not self._thinks:
            reply = await self.chat.reply(request)
            if not (_was_thinking(reply) and self._thinking_tokens):
                return reply
            self._thinks = True
        room = request.max_tokens + self._thinking_tokens
        return await self.chat.reply(replace(request, max_tokens=room))


def _was_thinking(reply: Reply) -> bool:
    """Some servers hide a thought, which then shows as a reply that ran out before it began."""
    return reply.truncated and (reply.thought is not None or not (reply.text or reply.calls))


def read_verdict(reply: Reply) -> float:
    if reply.thought is None:
        yes, no = (
            sum(math.exp(p) for token, p in reply.alternatives if token.strip().lower() == word)
            for word in ("yes", "no")
        )
        if yes + no >= _LEAST_MASS:
            return yes / (yes + no)
    if match := _VERDICT.match(reply.text):
        return float(match[1].lower() == "yes")
    if _was_thinking(reply):
        raise UnreadableError("the model was still thinking: raise its thinking_tokens")
    raise UnreadableError(f"the reply begins with neither Yes nor No: {reply.text!r:.80}")
