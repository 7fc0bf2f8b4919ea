"""The interface to a model that is asked in words: messages in, text out."""

from typing import Any, Protocol

from msgspec import Struct

from smartsearch._records.trajectory import ToolCall

Messages = tuple[dict[str, Any], ...]
THINK, END_THINK = "<think>", "</think>"


class ChatRequest(Struct, frozen=True, omit_defaults=True):
    """The reply goes on from `opening`. `alternatives` asks for the likeliest first tokens."""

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
    """`thought` is None unless the model began by thinking, and is never part of `text`.

    `alternatives` holds first tokens and their log-probs, where the model gives them. `echo` is as
    in a `Turn`.
    """

    text: str
    thought: str | None = None
    truncated: bool = False
    alternatives: tuple[tuple[str, float], ...] = ()
    calls: tuple[ToolCall, ...] = ()
    echo: dict[str, Any] = {}


class Chat(Protocol):
    @property
    def identity(self) -> object:
        """All that shapes a reply, besides the request."""

    @property
    def gives_probabilities(self) -> bool:
        """Whether `Reply.alternatives` can be relied on."""

    def count_tokens(self, messages: Messages) -> int: ...

    async def reply(self, request: ChatRequest) -> Reply: ...


def split_thought(text: str) -> tuple[str | None, str]:
    """The thought, if there is one, and what follows it. A chat template may have opened it."""
    if END_THINK not in text and not text.lstrip().startswith(THINK):
        return None, text
    thought, _, rest = text.partition(END_THINK)
    return thought.strip().removeprefix(THINK).strip(), rest
