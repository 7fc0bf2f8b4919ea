"""Language models: samplers of tokens, and chats in words."""

from smartsearch.llm._chat import CachedChat
from smartsearch.llm._endpoint import endpoint
from smartsearch.llm._hardware import Hardware
from smartsearch.llm._sampler import Sample, Sampler, SamplingRequest
from smartsearch.llm._tokenizer import Tokenizer

__all__ = [
    "CachedChat",
    "Hardware",
    "Sample",
    "Sampler",
    "SamplingRequest",
    "Tokenizer",
    "endpoint",
]
