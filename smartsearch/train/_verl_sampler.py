"""Our sampler's interface, over verl's servers."""

import math
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from smartsearch.llm import Sample, SamplingRequest, Tokenizer
from smartsearch.llm._vllm import stopping

# The current group's session: a name that keeps its requests on the server with its prefixes, and a
# set that collects the steps of the weights that sampled it.
SESSION: ContextVar[tuple[str, set[int]]] = ContextVar("session")


@dataclass
class VerlSampler:
    """Samples from the weights that verl is training.

    With `resumes`, a request that an update interrupts goes on under the new weights.
    `window` is the length of the servers' context.
    """

    tokenizer: Tokenizer
    resumes: bool
    window: int
    client: Any = None  # It is set once verl's servers are up.

    async def sample(self, request: SamplingRequest) -> Sample:
        session, versions = SESSION.get()
        parameters = {
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "top_k": -1,
            "repetition_penalty": 1.0,
            **stopping(self.tokenizer, request),
            "logprobs": True,
        }
        if not self.resumes:  # With a seed, a resumed request would use its first draws again.
            parameters["seed"] = request.seed
        reply = await self.client.generate(
            session, prompt_ids=list(request.prompt), sampling_params=parameters
        )
        ids = tuple(reply.token_ids)
        end = None
        if self.resumes:
            steps = {reply.extra_fields["min_global_steps"], reply.extra_fields["max_global_steps"]}
            versions.update(steps - {None})
            if len(steps) > 1:  # A server misses a stop string that an interruption has cut in two.
                end = self._first_stop(ids, request.stop)
        return Sample(ids[:end], tuple(reply.log_probs)[:end])

    async def prompt_logprobs(self, ids: tuple[int, ...]) -> list[float]:
        """Score the tokens. If a last result overfills the window, the first ones are not read."""
        unread = max(0, len(ids) + 1 - self.window)
        parameters = {"max_tokens": 1, "temperature": 1.0, "prompt_logprobs": 0}
        reply = await self.client.generate(
            SESSION.get()[0], prompt_ids=list(ids[unread:]), sampling_params=parameters
        )
        logprobs = [row[0] for row in reply.extra_fields["prompt_logprobs"][:-1]]
        return [math.nan] * unread + logprobs

    def _first_stop(self, ids: tuple[int, ...], stops: tuple[str, ...]) -> int | None:
        """Return where the first stop string ends, if that is before the last token."""
        for end in range(1, len(ids)):
            if any(stop in self.tokenizer.decode(ids[:end][-len(stop) :]) for stop in stops):
                return end
        return None
