"""Our sampler's interface, over verl's servers."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from smartsearch.llm import Sample, SamplingRequest, Tokenizer
from smartsearch.llm._vllm import stopping

# A session stays on the server that has its prefixes. It gathers the steps of the weights it met.
SESSION: ContextVar[tuple[str, set[int]]] = ContextVar("session")


@dataclass
class VerlSampler:
    """Samples from the weights that verl is training. Its `client` may resume requests."""

    tokenizer: Tokenizer
    resumes: bool
    client: Any = None  # Once its servers are up.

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
        ids, end = tuple(reply.token_ids), None
        if self.resumes:
            span = {reply.extra_fields[f"{edge}_global_steps"] for edge in ("min", "max")}
            versions.update(span - {None})
            end = self._end(ids, request.stop) if len(span) > 1 else None
        return Sample(ids[:end], tuple(reply.log_probs)[:end])

    async def prompt_logprobs(self, ids: tuple[int, ...]) -> list[float]:
        parameters = {"max_tokens": 1, "temperature": 1.0, "prompt_logprobs": 0}
        reply = await self.client.generate(
            SESSION.get()[0], prompt_ids=list(ids), sampling_params=parameters
        )
        return [row[0] for row in reply.extra_fields["prompt_logprobs"][:-1]]

    def _end(self, ids: tuple[int, ...], stops: tuple[str, ...]) -> int | None:
        """A server cannot see a stop string that an interruption has cut in two."""
        for end in range(1, len(ids)):
            if any(stop in self.tokenizer.decode(ids[:end][-len(stop) :]) for stop in stops):
                return end
        return None
