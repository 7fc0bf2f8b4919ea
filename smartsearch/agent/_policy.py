"""Policies: shown a trajectory, each writes the next turn."""

from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean
from typing import Literal, Protocol

from msgspec.structs import replace

from smartsearch.agent._renderer import Renderer, TokenSequence
from smartsearch.base import derive_seed
from smartsearch.base._parts import Part
from smartsearch.base._settings import Count, Positive, Settings
from smartsearch.llm import Sample, Sampler, SamplingRequest
from smartsearch.llm._sampler import Scorer
from smartsearch.records import Author, Trajectory, Turn

ANSWER_LEAD = "I have the answer."
# The tokens that these two answers share are those that a renderer puts around any answer.
_PROBE_ANSWERS = ("a", "1")


class Limits(Settings, frozen=True):
    """The limits of a rollout in training. `conf/common.yaml` explains them, under `agent`."""

    max_searches: Count = 5
    response_tokens: Count = 8192
    turn_tokens: Count = 2048
    temperature: Positive = 1.0
    reads: tuple[Literal["open", "find", "scrape"], ...] = ()
    context: Literal["keep", "discard_all", "notes"] = "keep"


class Policy(Protocol):
    async def next_turn(self, trajectory: Trajectory) -> Turn | None:
        """Return the next turn, or None if the context has no room for one."""


@dataclass(frozen=True)
class TokenPolicy(Part):
    """The trainable policy. `response_tokens` covers its turns and the results between them."""

    sampler: Sampler
    renderer: Renderer
    response_tokens: int
    turn_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0

    def room(self, trajectory: Trajectory) -> int:
        """Return how many more tokens the context can take."""
        return self._room(self.renderer.context(trajectory))

    def _room(self, context: TokenSequence) -> int:
        return self.response_tokens - (len(context.ids) - context.prompt_length)

    async def next_turn(self, trajectory: Trajectory) -> Turn | None:
        sample = await self._sample(trajectory)
        return self.renderer.read(trajectory, sample) if sample else None

    def dictate(self, before: Trajectory, turn: Turn) -> Turn:
        """Return a turn that a rewriter wrote whole, in the policy's tokens."""
        return self._as_rewritten(before, self._ids(before, turn))

    async def answer_after(self, before: Trajectory, thought: str) -> Turn | None:
        """Return a rewritten turn that has this thought, and then an answer sampled after it."""
        probes = [self._ids(before, Turn(thought, answer=probe)) for probe in _PROBE_ANSWERS]
        lead = _common_prefix(probes)
        sample = await self._sample(before, lead)
        return self._as_rewritten(before, (*lead, *sample.ids)) if sample else None

    async def answer_logprob(self, before: Trajectory, answer: str) -> float:
        """Return the mean log-prob of the answer's tokens, if the policy had to answer now."""
        assert isinstance(self.sampler, Scorer)
        turns = [self._ids(before, Turn(ANSWER_LEAD, answer=a)) for a in (answer, *_PROBE_ANSWERS)]
        prefix = _common_prefix(turns)
        suffix = _common_prefix([ids[::-1] for ids in turns])
        answer_length = max(1, len(turns[0]) - len(prefix) - len(suffix))
        ids = (*self.renderer.context(before).ids, *turns[0][: len(prefix) + answer_length])
        logprobs = await self.sampler.prompt_logprobs(ids)
        return fmean(logprobs[-answer_length:])

    def _ids(self, before: Trajectory, turn: Turn) -> tuple[int, ...]:
        """Return the ids that a turn adds to the context."""
        known = len(self.renderer.context(before).ids)
        return tuple(self.renderer.context(before.then(turn)).ids[known:])

    def _as_rewritten(self, before: Trajectory, ids: tuple[int, ...]) -> Turn:
        return replace(self.renderer.read(before, Sample(ids, ())), author=Author.REWRITER)

    async def _sample(self, trajectory: Trajectory, lead: tuple[int, ...] = ()) -> Sample | None:
        context = self.renderer.context(trajectory)
        room = self._room(context) - len(lead)
        if room <= 0:
            return None
        request = SamplingRequest(
            prompt=(*context.ids, *lead),
            max_tokens=min(room, self.turn_tokens),
            temperature=self.temperature,
            top_p=self.top_p,
            stop=self.renderer.stop(trajectory),
            seed=derive_seed(self.seed, trajectory.id, len(trajectory.steps)),
            session=trajectory.prompt,
        )
        return await self.sampler.sample(request)


def _common_prefix(sequences: list[tuple[int, ...]]) -> tuple[int, ...]:
    columns = takewhile(lambda ids: len(set(ids)) == 1, zip(*sequences, strict=False))
    return tuple(column[0] for column in columns)
