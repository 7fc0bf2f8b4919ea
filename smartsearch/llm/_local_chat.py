"""A chat with a local model. Its sampler batches the requests, and reuses what they share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from smartsearch.llm._chat import END_THINK, THINK, ChatRequest, Messages, Reply, split_thought
from smartsearch.llm._sampler import Sampler, SamplingRequest
from smartsearch.llm._tokenizer import Tokenizer


class LocalModel(Sampler, Protocol):
    @property
    def tokenizer(self) -> Tokenizer: ...


@dataclass(frozen=True)
class LocalChat:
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
            prompt += tokenizer.encode(f"{END_THINK}\n\n" * in_thought + request.opening)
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
            )
        )
        ended = sample.ids[-1] == tokenizer.end_of_turn
        written = tokenizer.decode(sample.ids[:-1] if ended else sample.ids)
        thought, text = split_thought(THINK * in_thought + written)
        return Reply(
            text,
            thought,
            truncated=not ended and not any(stop in written for stop in request.stop),
            alternatives=tuple((tokenizer.decode([t]), p) for t, p in sample.alternatives.items()),
        )
