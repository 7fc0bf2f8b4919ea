"""Samples from a transformers model in this process."""

import asyncio
import logging
from collections import deque
from collections.abc import Mapping
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any

import torch

from smartsearch.base._batching import on_model_thread, wait_on_model_thread
from smartsearch.base._console import aside
from smartsearch.llm._checkpoints import load_pretrained
from smartsearch.llm._local import int8
from smartsearch.llm._local.decoder import CHEAP_PASS_TOKENS, Decoder, Generation
from smartsearch.llm._local.kv_cache import ATTENTION
from smartsearch.llm._local.plain_decoder import PlainDecoder
from smartsearch.llm._sampler import Sample, SamplingRequest
from smartsearch.llm._tokenizer import Tokenizer

_ATTENTION_LAYERS = {"attention", "full_attention", "sliding_attention"}
_PROBE = "The river that runs through the capital of France is called the Seine."
# The batching decoder's logits may differ from the plain one's by this share of their spread.
# Rounding alone stays well below it.
_LARGEST_GAP = 0.1
_LARGEST_GAP_IN_FP32 = 0.001


def _batching_decoder(
    model: Any, tokenizer: Tokenizer, cache_bytes: int, batch_bytes: int, dtype: torch.dtype
) -> Decoder | None:
    """Return the fast decoder, or None unless it can reproduce the model's own logits."""
    layers = getattr(model.config.get_text_config(), "layer_types", None) or ()
    if not _ATTENTION_LAYERS.issuperset(layers):
        return None
    ids = tokenizer.encode(_PROBE)
    expected = PlainDecoder(model, tokenizer).logits(ids)
    original_attention = model.config._attn_implementation
    try:
        model.set_attn_implementation(ATTENTION)
        cheap_tokens = int8.LARGEST_BATCH if dtype == torch.int8 else CHEAP_PASS_TOKENS
        decoder = Decoder(model, tokenizer, cache_bytes, batch_bytes, cheap_tokens)
        # Reading backwards exposes any layer that depends on order and bypasses our attention.
        gaps = (decoder.logits_read_backwards(ids) - expected).std(-1) / expected.std(-1)
        largest = _LARGEST_GAP_IN_FP32 if dtype == torch.float32 else _LARGEST_GAP
        # Use the median: in a mixture of experts, rounding may send one token to another expert.
        if gaps.median() < largest:
            return decoder
    except Exception:  # An architecture that does not fit our cache may raise anything.
        logging.getLogger(__name__).info("The batching decoder failed.", exc_info=True)
    model.set_attn_implementation(original_attention)
    return None


def _add_low_rank(
    down: torch.Tensor, up: torch.Tensor, _: object, inputs: tuple[torch.Tensor], out: torch.Tensor
) -> torch.Tensor:
    """A forward hook that adds a LoRA's term to a layer's output."""
    return out + inputs[0] @ down.t() @ up.t()


class LocalSampler:
    """A sampler that batches up to `batch_size` requests, whose KV caches must fit `batch_bytes`.

    A waiting request takes the first free place. With `dtype=torch.int8`, the linear layers compute
    in that, on a CPU, and their weights can no longer be changed.
    """

    def __init__(
        self,
        model: str,
        tokenizer: Tokenizer,
        device: str = "cpu",
        dtype: torch.dtype = torch.float32,
        batch_size: int = 64,
        cache_bytes: int = 2**30,
        batch_bytes: int = 2**32,
        auto_class: str = "AutoModelForCausalLM",
    ) -> None:
        def load() -> Decoder | PlainDecoder:
            if dtype == torch.int8:
                network = load_pretrained(auto_class, model, dtype="auto").eval()
                int8.quantize(network)
            else:
                network = load_pretrained(auto_class, model, dtype=dtype).to(device).eval()
            batching = _batching_decoder(network, tokenizer, cache_bytes, batch_bytes, dtype)
            if batching is None:
                aside(f"The local sampler cannot batch {model}, so it writes one reply at a time.")
            return batching or PlainDecoder(network, tokenizer)

        self._decoder = wait_on_model_thread(load)
        self.dtype = dtype
        self._batch_size = batch_size
        self._waiting: deque[Generation] = deque()
        self._replies: dict[Generation, asyncio.Future[Sample]] = {}
        self._driver: asyncio.Task[None] | None = None
        self._interrupting = False
        self._adapter_hooks: list[torch.utils.hooks.RemovableHandle] = []

    @property
    def prefilled_tokens(self) -> int:
        """How many prompt tokens the model has read, not counting those found in the cache."""
        return self._decoder.prefilled_tokens

    async def sample(self, request: SamplingRequest) -> Sample:
        generation = Generation(request)
        self._replies[generation] = asyncio.get_running_loop().create_future()
        self._waiting.append(generation)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        try:
            return await self._replies[generation]
        except asyncio.CancelledError:  # Nobody will read it, so it gives up its place.
            generation.is_abandoned = True
            if generation in self._waiting:
                self._waiting.remove(generation)
                del self._replies[generation]
            raise

    async def prompt_logprobs(self, ids: tuple[int, ...]) -> list[float]:
        return await on_model_thread(self._decoder.score, ids)

    async def interrupt(self) -> None:
        """End every request after its current token."""
        if self._driver is not None:
            self._interrupting = True
            await self._driver
            self._interrupting = False

    async def load_weights(self, weights: Mapping[str, torch.Tensor]) -> None:
        """Replace the named tensors, and keep the others."""

        @torch.no_grad()
        def load() -> None:
            for name, tensor in weights.items():
                attrgetter(name)(self._decoder.model).copy_(tensor)
            self._decoder.forget()  # Its KV cache came from the old weights.

        await on_model_thread(load)

    async def load_adapter(self, adapter: Mapping[str, torch.Tensor], scale: float) -> None:
        """Replace the LoRA by `adapter`, whose tensors are named as PEFT names them.

        It is not merged into the weights, because bf16 would lose much of it.
        """

        def load() -> None:
            while self._adapter_hooks:
                self._adapter_hooks.pop().remove()
            for name, down in adapter.items():
                if ".lora_A" in name:
                    path = name.removeprefix("base_model.model.").partition(".lora_A")[0]
                    up = adapter[name.replace(".lora_A", ".lora_B")] * scale
                    layer = self._decoder.model.get_submodule(path)
                    add = partial(_add_low_rank, down.to(layer.weight), up.to(layer.weight))
                    self._adapter_hooks.append(layer.register_forward_hook(add))
            self._decoder.forget()

        await on_model_thread(load)

    async def free_caches(self) -> None:
        await on_model_thread(self._decoder.forget)

    async def _drive(self) -> None:
        """Step the decoder until every request has its reply, or until an interruption."""
        try:
            while self._replies and not self._interrupting:
                free_places = self._batch_size - len(self._decoder.running)
                fit_in_memory = self._decoder.admissible(islice(self._waiting, free_places))
                joining = [self._waiting.popleft() for _ in range(fit_in_memory)]
                for ended in await on_model_thread(self._decoder.step, joining):
                    self._reply(ended, interrupted=False)
            for unfinished in list(self._replies):
                self._reply(unfinished, interrupted=True)
        except Exception as error:
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_exception(error)
        self._replies.clear()
        self._waiting.clear()
        self._decoder.running.clear()

    def _reply(self, generation: Generation, interrupted: bool) -> None:
        reply = self._replies.pop(generation)
        if not reply.done():
            ids, logprobs = tuple(generation.ids), tuple(generation.logprobs)
            reply.set_result(Sample(ids, logprobs, generation.alternatives, interrupted))
