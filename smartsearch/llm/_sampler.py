"""The interface to a model that is sampled: token ids in, token ids and log-probs out."""

from typing import Protocol, runtime_checkable

from msgspec import Struct


class SamplingRequest(Struct, frozen=True):
    """A request for tokens, up to an end-of-turn token or the one that completes a `stop` string.

    `alternatives` asks for that many of the likeliest first tokens. Temperature 0 is greedy.
    Requests of one `session` begin alike, so they go to the replica that has their prefix.
    """

    prompt: tuple[int, ...]
    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    stop: tuple[str, ...] = ()
    seed: int = 0
    alternatives: int = 0
    session: str = ""


class Sample(Struct, frozen=True):
    """Sampled ids and their log-probs. An `interrupted` sample ends early, and may be empty.

    `alternatives` maps each of the likeliest first tokens to its log-prob.
    """

    ids: tuple[int, ...]
    logprobs: tuple[float, ...]
    alternatives: dict[int, float] = {}
    interrupted: bool = False


class Sampler(Protocol):
    async def sample(self, request: SamplingRequest) -> Sample: ...


@runtime_checkable
class Scorer(Protocol):
    async def prompt_logprobs(self, ids: tuple[int, ...]) -> list[float]:
        """Return the log-prob of each token but the first, given the tokens before it."""
