"""A local language model. Nothing is loaded until it is used, so a finished run reruns quickly."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from smartsearch.agent._native import NativeRenderer
from smartsearch.agent._policy import Limits, TokenPolicy
from smartsearch.agent._renderer import ProtocolRenderer, Renderer, TagRenderer
from smartsearch.agent._tags import INSTRUCTIONS, ProtocolName, ProtocolSpec
from smartsearch.base import SmartSearchError
from smartsearch.base._parts import PickledAfresh
from smartsearch.llm import CachedChat, Hardware, Sample, Sampler, SamplingRequest, Tokenizer
from smartsearch.llm._chat import LocalChat
from smartsearch.llm._checkpoints import model_key, model_shape
from smartsearch.llm._usage import add_usage

if TYPE_CHECKING:
    from smartsearch.llm._local.sampler import LocalSampler

Use = Literal["policy", "judge", "teacher", "labeller"]


@dataclass(frozen=True)
class Serving:
    """For `hardware.sampler=vllm`. `use` names the share of `hardware.memory` that it takes."""

    use: Use = "policy"
    longest_context: int = 32768
    logs: Path = Path()


def renderer_of(tokenizer: Tokenizer, spec: ProtocolSpec) -> ProtocolRenderer:
    return (NativeRenderer if spec.name == "native" else TagRenderer)(tokenizer, spec)


class Model(PickledAfresh):
    """A Hugging Face model, by its name or folder. One that SmartSearch trained has its own `spec`.

    `protocol` chooses another of our renderers. `renderer` makes your own from the tokenizer.
    """

    def __init__(
        self,
        path: str | Path,
        hardware: Hardware | None = None,
        renderer: Callable[[Tokenizer], Renderer] | None = None,
        spec: ProtocolSpec | None = None,
        serving: Serving | None = None,
        protocol: ProtocolName | None = None,
    ) -> None:
        self.path, self.hardware = str(path), hardware or Hardware()
        self._make_renderer, self._serving = renderer, serving or Serving()
        self._servers = ExitStack()
        usual = ProtocolSpec(INSTRUCTIONS["smartsearch"])
        self.spec = spec or ProtocolSpec.saved_with(Path(path)) or usual
        if protocol and protocol != self.spec.name:
            self.spec = ProtocolSpec(INSTRUCTIONS[protocol], protocol)
        self.cache_key = (model_key(self.path), self.spec)

    def at(self, path: str | Path) -> "Model":
        """Other weights, used in the same way."""
        return Model(path, self.hardware, self._make_renderer, self.spec, self._serving)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.path)

    @cached_property
    def renderer(self) -> Renderer:
        make = self._make_renderer
        return make(self.tokenizer) if make else renderer_of(self.tokenizer, self.spec)

    def policy(self, limits: Limits | None = None, seed: int = 0) -> TokenPolicy:
        """The model as it samples in training, or greedily where no `limits` are given."""
        if limits is None:
            return TokenPolicy(self, self.renderer, 16384, 2048)
        budget = (limits.response_tokens, limits.turn_tokens)
        return TokenPolicy(self, self.renderer, *budget, limits.temperature, seed=seed)

    def chat(self) -> CachedChat:
        """The model as a judge or a rewriter asks it."""
        return CachedChat(LocalChat(self, self.cache_key))

    async def sample(self, request: SamplingRequest) -> Sample:
        sample = await self._sampler.sample(request)
        add_usage(tokens=len(sample.ids), prompt_tokens=len(request.prompt))
        return sample

    async def load(self) -> None:
        await self.sample(SamplingRequest((0,), max_tokens=1))

    def unload(self) -> None:
        """Frees the weights and their caches, before a trainer needs the memory."""
        self._servers.close()
        if vars(self).pop("_sampler", None) is not None:
            from smartsearch.llm._local.device import release_memory

            release_memory()

    @cached_property
    def _sampler(self) -> Sampler:
        return self._serve() if self.hardware.sampler == "vllm" else self.load_sampler()

    def _serve(self) -> Sampler:
        from smartsearch.llm._vllm import VllmSampler, VllmServer

        hardware, shape = self.hardware, model_shape(self.path)
        use, longest = self._serving.use, self._serving.longest_context
        window = min(longest, shape.max_position_embeddings or longest)
        split = hardware.split_of(use)
        options = {
            "dtype": "float32" if hardware.precision == "fp32" else "bfloat16",
            "gpu-memory-utilization": getattr(hardware.memory, use),
            "tensor-parallel-size": split,
            "data-parallel-size": hardware.ranks // split,
            "max-model-len": window,
            "max-num-seqs": hardware.sampler_batch_size,
        }
        log = self._serving.logs / f"vllm-{use}.log"
        server = self._servers.enter_context(closing(VllmServer(self.path, options, log)))
        return VllmSampler(server.complete, self.tokenizer, window, shape.vocab_size)

    def load_sampler(self) -> "LocalSampler":
        tokenizer = self.tokenizer  # First, because it imports transformers the quick way.
        import torch

        from smartsearch.llm._local.device import choose_dtype
        from smartsearch.llm._local.sampler import LocalSampler

        hardware = self.hardware
        if hardware.device == "cuda" and not torch.cuda.is_available():
            raise SmartSearchError("PyTorch finds no GPU. Use hardware=cpu.")
        return LocalSampler(
            self.path,
            tokenizer,
            hardware.device,
            choose_dtype(hardware.device, hardware.precision),
            hardware.sampler_batch_size,
            hardware.prefix_cache_mb * 2**20,
            hardware.batch_cache_mb * 2**20,
        )
