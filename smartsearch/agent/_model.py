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
    """How vLLM serves a model. `use` names the share of `hardware.memory` that the server takes."""

    use: Use = "policy"
    longest_context: int = 32768
    logs: Path = Path()


def make_renderer(tokenizer: Tokenizer, spec: ProtocolSpec) -> ProtocolRenderer:
    if spec.name == "native":
        return NativeRenderer(tokenizer, spec)
    return TagRenderer(tokenizer, spec)


class Model(PickledAfresh):
    """A Hugging Face model, given by its name or its folder.

    A model that SmartSearch trained brings its protocol with it, as `spec`. `protocol` chooses
    another of our renderers, and `renderer` makes your own from the tokenizer.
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
        self.path = str(path)
        self.hardware = hardware or Hardware()
        self._make_renderer = renderer
        self.serving = serving or Serving()
        self._servers = ExitStack()
        default_spec = ProtocolSpec(INSTRUCTIONS["smartsearch"])
        self.spec = spec or ProtocolSpec.saved_with(Path(path)) or default_spec
        if protocol and protocol != self.spec.name:
            self.spec = ProtocolSpec(INSTRUCTIONS[protocol], protocol)
        self.cache_key = (model_key(self.path), self.spec)

    def at(self, path: str | Path) -> "Model":
        """Return the model at another path, with this one's hardware and protocol."""
        return Model(path, self.hardware, self._make_renderer, self.spec, self.serving)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.path)

    @cached_property
    def renderer(self) -> Renderer:
        make = self._make_renderer
        return make(self.tokenizer) if make else make_renderer(self.tokenizer, self.spec)

    def policy(self, limits: Limits | None = None, seed: int = 0) -> TokenPolicy:
        """Return a policy that samples as in training, or a greedy one if there are no `limits`."""
        if limits is None:
            return TokenPolicy(self, self.renderer, response_tokens=16384, turn_tokens=2048)
        return TokenPolicy(
            self,
            self.renderer,
            limits.response_tokens,
            limits.turn_tokens,
            limits.temperature,
            seed=seed,
        )

    def chat(self) -> CachedChat:
        """Return the model as a chat, which is how a judge or a rewriter asks it."""
        return CachedChat(LocalChat(self, self.cache_key))

    async def sample(self, request: SamplingRequest) -> Sample:
        sample = await self._sampler.sample(request)
        add_usage(tokens=len(sample.ids), prompt_tokens=len(request.prompt))
        return sample

    async def load(self) -> None:
        """Load the weights or start the server now, by sampling one token."""
        await self.sample(SamplingRequest((0,), max_tokens=1))

    def unload(self) -> None:
        """Free the weights and their caches, before a trainer needs the memory."""
        self._servers.close()
        if vars(self).pop("_sampler", None) is not None:
            from smartsearch.llm._device import release_memory

            release_memory()

    @cached_property
    def _sampler(self) -> Sampler:
        return self._serve() if self.hardware.sampler == "vllm" else self.load_sampler()

    def _serve(self) -> Sampler:
        from smartsearch.llm._vllm import VllmSampler, VllmServer

        hardware = self.hardware
        use = self.serving.use
        shape = model_shape(self.path)
        window = shape.window(self.serving.longest_context)
        split = hardware.gpus_per_copy(use, shape)
        options = {
            "dtype": "float32" if hardware.precision == "fp32" else "bfloat16",
            "gpu-memory-utilization": getattr(hardware.memory, use),
            "tensor-parallel-size": split,
            "data-parallel-size": hardware.ranks // split,
            "max-model-len": window,
            "max-num-seqs": hardware.sampler_batch_size,
        }
        log = self.serving.logs / f"vllm-{use}.log"
        server = self._servers.enter_context(closing(VllmServer(self.path, options, log)))
        return VllmSampler(server.complete, self.tokenizer, window, shape.vocab_size)

    def load_sampler(self, auto_class: str = "AutoModelForCausalLM") -> "LocalSampler":
        """Load the weights into a new sampler in this process, through a class of transformers."""
        tokenizer = self.tokenizer  # This comes first, as it imports transformers the quick way.
        import torch

        from smartsearch.llm._device import choose_dtype
        from smartsearch.llm._local import int8
        from smartsearch.llm._local.sampler import LocalSampler

        hardware = self.hardware
        if hardware.device == "cuda" and not torch.cuda.is_available():
            raise SmartSearchError("PyTorch finds no GPU. Use hardware=cpu.")
        dtype = choose_dtype(hardware.device, hardware.precision)
        batch_size = hardware.sampler_batch_size
        is_frozen = self.serving.use != "policy"
        may_choose = hardware.device == "cpu" and hardware.precision == "auto"
        if is_frozen and may_choose and int8.suits(model_shape(self.path)):
            dtype, batch_size = torch.int8, min(batch_size, int8.LARGEST_BATCH)
        return LocalSampler(
            self.path,
            tokenizer,
            hardware.device,
            dtype,
            batch_size,
            hardware.prefix_cache_mb * 2**20,
            hardware.batch_cache_mb * 2**20,
            auto_class,
        )
