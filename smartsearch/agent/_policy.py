"""Policies: shown a trajectory, each writes the next turn."""

from dataclasses import dataclass
from typing import Protocol

from smartsearch._base import derive_seed
from smartsearch._base.settings import Count, Positive, Settings
from smartsearch.agent._renderer import Renderer, TokenSequence
from smartsearch.llm import Sampler, SamplingRequest
from smartsearch.records import Trajectory, Turn


class Limits(Settings, frozen=True):
    """Of a rollout in training. `conf/common.yaml` has them under `agent`."""

    KEYED = "max_searches response_tokens turn_tokens temperature"
    max_searches: Count = 5
    response_tokens: Count = 8192
    turn_tokens: Count = 2048
    temperature: Positive = 1.0


class Policy(Protocol):
    async def next_turn(self, trajectory: Trajectory) -> Turn | None:
        """The next turn, or None when the context has no room for one."""


@dataclass(frozen=True)
class TokenPolicy:
    """The trainable policy. `response_tokens` covers its turns and the results between them."""

    sampler: Sampler
    renderer: Renderer
    response_tokens: int
    turn_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0

    def room(self, trajectory: Trajectory) -> int:
        """The tokens that the context can still take."""
        return self._room(self.renderer.context(trajectory))

    def _room(self, context: TokenSequence) -> int:
        return self.response_tokens - (len(context.ids) - context.prompt_length)

    async def next_turn(self, trajectory: Trajectory) -> Turn | None:
        context = self.renderer.context(trajectory)
        if (room := self._room(context)) <= 0:
            return None
        request = SamplingRequest(
            prompt=tuple(context.ids),
            max_tokens=min(room, self.turn_tokens),
            temperature=self.temperature,
            top_p=self.top_p,
            stop=self.renderer.stop(trajectory),
            seed=derive_seed(self.seed, trajectory.id, len(trajectory.steps)),
        )
        sample = await self.sampler.sample(request)
        return self.renderer.read(trajectory, sample)
