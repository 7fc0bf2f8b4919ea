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

# Helpers that the commands share. Unlike the names in `__all__`, they may change in any release.
from smartsearch.llm._chat import Chat, ChatRequest, LocalChat
from smartsearch.llm._chat_wire import write_tool
from smartsearch.llm._checkpoints import Shape, is_exported, model_key, model_shape
from smartsearch.llm._endpoint import EndpointChat, LlmSettings
from smartsearch.llm._small_model import SMALL_MODEL, SMALL_MODEL_SETTINGS
from smartsearch.llm._tuning import allow_process_tuning
from smartsearch.llm._usage import Budget
