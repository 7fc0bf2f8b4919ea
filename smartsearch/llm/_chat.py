"""Chats: the interface to a model that is asked in words, its cache, and a local one."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.base import UnreadableError, digest
from smartsearch.base._parts import PickledAfresh
from smartsearch.base._text import one_line
from smartsearch.llm._sampler import Sampler, SamplingRequest
from smartsearch.llm._tokenizer import Tokenizer
from smartsearch.records import ToolCall
from smartsearch.runs._cache import Memo, Store

Messages = tuple[dict[str, Any], ...]
THINK, END_THINK = "<think>", "</think>"
FORMAT = 1
Answer = TypeVar("Answer")
_VERDICT = re.compile(r"\W*(?:(?:verdict|answer|useful)\W+)?(yes|no)\b", re.IGNORECASE)
_VERDICT_TOKENS = 16
_ALTERNATIVES = 10
# If "yes" and "no" together are less likely than this, the model was about to say something else.
_MIN_VERDICT_PROBABILITY = 0.25


class ChatRequest(Struct, frozen=True, omit_defaults=True):
    """A request to a chat, whose reply continues from `opening`.

    `alternatives` asks for that many of the likeliest first tokens.
    """

    messages: Messages
    max_tokens: int
    opening: str = ""
    alternatives: int = 0
    temperature: float = 0.0
    seed: int = 0
    stop: tuple[str, ...] = ()
    tools: tuple[dict[str, Any], ...] = ()
    top_p: float = 1.0


class Reply(Struct, frozen=True, omit_defaults=True):
    """A chat's reply. `thought` is None unless the model began by thinking, and is not in `text`.

    `alternatives` holds the likeliest first tokens with their log-probs, if the model gives them.
    `echo` holds the fields that the server wants sent back with this reply.
    """

    text: str
    thought: str | None = None
    truncated: bool = False
    alternatives: tuple[tuple[str, float], ...] = ()
    calls: tuple[ToolCall, ...] = ()
    echo: dict[str, Any] = {}


class Chat(Protocol):
    """A model that is asked in words."""

    @property
    def cache_key(self) -> object:
        """All that shapes a reply, besides the request."""

    @property
    def gives_probabilities(self) -> bool:
        """Whether `Reply.alternatives` can be relied on."""

    def count_tokens(self, messages: Messages) -> int: ...

    async def reply(self, request: ChatRequest) -> Reply: ...


def labelled_prompt(
    instructions: str, lines: Iterable[str], examples: Sequence[str] = ()
) -> Messages:
    """Return a prompt in which each of `lines` is one line, so that none can pose as another.

    `examples` are the requests and replies, in turn, of the worked examples before it.
    """
    worked = zip(cycle(("user", "assistant")), examples, strict=False)
    return (
        {"role": "system", "content": instructions},
        *({"role": role, "content": text} for role, text in worked),
        {"role": "user", "content": "\n".join(map(one_line, lines))},
    )


def question_lines(question: str, history: Sequence[str] = ()) -> list[str]:
    """Return a question's lines for `labelled_prompt`, after those of its earlier turns."""
    earlier = zip(cycle(("Earlier question", "Earlier answer")), history, strict=False)
    return [*(f"{label}: {text}" for label, text in earlier), f"Question: {question}"]


def split_thought(text: str) -> tuple[str | None, str]:
    """Return the thought, or None, and the text after it. A chat template may have opened it."""
    if END_THINK not in text and not text.lstrip().startswith(THINK):
        return None, text
    thought, _, rest = text.partition(END_THINK)
    return thought.strip().removeprefix(THINK).strip(), rest


class CachedChat(PickledAfresh):
    """A chat that is asked nothing twice. A reply is kept once it has proved readable."""

    def __init__(
        self, inner: Chat, cache: Store | None = None, thinking_tokens: int = 2048
    ) -> None:
        self.inner = inner
        self.cache_key = inner.cache_key
        self.count_tokens = inner.count_tokens
        self._memo = None if cache is None else Memo(cache, Reply)
        self._thinking_tokens = thinking_tokens
        self._thinks = False

    async def ask(self, request: ChatRequest, read: Callable[[Reply], Answer]) -> Answer:
        """Return what `read` makes of the reply. If it raises `UnreadableError`, none is kept."""
        if self._memo is None:
            return read(await self._reply(request))
        key = digest(FORMAT, self.cache_key, request)
        return await self._memo.fetch(key, lambda: self._reply(request), read)

    async def probability_of_yes(self, messages: Messages) -> float:
        """Return the probability of "yes" as the first token, or 0 or 1 if only text is given."""
        request = ChatRequest(messages, _VERDICT_TOKENS, alternatives=_ALTERNATIVES)
        if self.inner.gives_probabilities:
            with suppress(UnreadableError):
                return await self.ask(replace(request, max_tokens=1), read_verdict)
        return await self.ask(request, read_verdict)

    async def _reply(self, request: ChatRequest) -> Reply:
        """Ask the model. Once it has been seen to think, every request gets room for a thought."""
        if not self._thinks:
            reply = await self.inner.reply(request)
            if not (_was_thinking(reply) and self._thinking_tokens):
                return reply
            self._thinks = True
        room = request.max_tokens + self._thinking_tokens
        return await self.inner.reply(replace(request, max_tokens=room))


def _was_thinking(reply: Reply) -> bool:
    """Return whether the reply was cut off in a thought. A hidden thought leaves it empty."""
    return reply.truncated and (reply.thought is not None or not (reply.text or reply.calls))


def read_verdict(reply: Reply) -> float:
    """Return the probability that the reply means "yes"."""

    def probability_of(word: str) -> float:
        return sum(math.exp(p) for token, p in reply.alternatives if token.strip().lower() == word)

    if reply.thought is None:
        yes, no = probability_of("yes"), probability_of("no")
        if yes + no >= _MIN_VERDICT_PROBABILITY:
            return yes / (yes + no)
    if match := _VERDICT.match(reply.text):
        return float(match[1].lower() == "yes")
    if _was_thinking(reply):
        raise UnreadableError("the model was still thinking: raise its thinking_tokens")
    raise UnreadableError(f"the reply begins with neither Yes nor No: {reply.text!r:.80}")


def _first_line(messages: Messages) -> str:
    """Return the first line of the user's message. In a judge's prompt, that is the question."""
    return next((m["content"] for m in messages if m["role"] == "user"), "").partition("\n")[0]


class LocalModel(Sampler, Protocol):
    @property
    def tokenizer(self) -> Tokenizer: ...


@dataclass(frozen=True)
class LocalChat:
    """A chat with a local model, through its chat template."""

    model: LocalModel
    cache_key: object
    template_options: Mapping[str, Any] = field(default_factory=dict)
    gives_probabilities = True

    def count_tokens(self, messages: Messages) -> int:
        return len(self.model.tokenizer.chat(messages, **self.template_options))

    async def reply(self, request: ChatRequest) -> Reply:
        tokenizer = self.model.tokenizer
        prompt = tokenizer.chat(request.messages, **self.template_options)
        in_thought = tokenizer.decode(prompt[-len(THINK) :]).rstrip().endswith(THINK)
        if request.opening:
            closing = f"{END_THINK}\n\n" if in_thought else ""
            prompt += tokenizer.encode(closing + request.opening)
            in_thought = False
        sample = await self.model.sample(
            SamplingRequest(
                prompt,
                request.max_tokens,
                request.temperature,
                top_p=request.top_p,
                stop=request.stop,
                seed=request.seed,
                alternatives=request.alternatives,
                session=_first_line(request.messages),
            )
        )
        written, ended = tokenizer.decode_turn(sample.ids)
        thought, text = split_thought(THINK + written if in_thought else written)
        return Reply(
            text,
            thought,
            truncated=not ended and not any(stop in written for stop in request.stop),
            alternatives=tuple((tokenizer.decode([t]), p) for t, p in sample.alternatives.items()),
        )
