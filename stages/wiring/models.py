"""A local language model. Nothing is loaded until it is used, so a finished run reruns quickly."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from smartsearch.agent.protocol import TagProtocol
from smartsearch.agent.tags import ProtocolSpec
from smartsearch.errors import SmartSearchError
from smartsearch.llm.checkpoints import model_identity
from smartsearch.llm.sampler import Sample, Sampler, SamplingRequest
from smartsearch.llm.vocabulary import Vocabulary
from stages.wiring.config import Config

if TYPE_CHECKING:
    from smartsearch.llm.local_sampler import LocalSampler


class Model:
    def __init__(self, path: str, config: Config) -> None:
        self.path = path
        self._hardware = config.hardware
        self._saved_spec = ProtocolSpec.saved_with(Path(path))
        self._spec = self._saved_spec or ProtocolSpec(config.model.instructions)
        self.identity = (model_identity(path), self._spec)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.path)

    @cached_property
    def protocol(self) -> TagProtocol:
        return TagProtocol(self.vocabulary, self._spec)

    def protocol_or(self, instructions: str) -> TagProtocol:
        """A model that SmartSearch trained keeps its own instructions."""
        return TagProtocol(self.vocabulary, self._saved_spec or ProtocolSpec(instructions))

    async def sample(self, request: SamplingRequest) -> Sample:
        return await self._sampler.sample(request)

    def unload(self) -> None:
        """Frees the weights and their caches, before a trainer needs the memory."""
        if vars(self).pop("_sampler", None) is not None:
            from smartsearch.llm.device import release_memory

            release_memory()

    @cached_property
    def _sampler(self) -> Sampler:
        return self.load_sampler()

    def load_sampler(self) -> "LocalSampler":
        import torch

        from smartsearch.llm.device import choose_dtype
        from smartsearch.llm.local_sampler import LocalSampler

        hardware = self._hardware
        if hardware.device == "cuda" and not torch.cuda.is_available():
            raise SmartSearchError("PyTorch finds no GPU. Use hardware=cpu.")
        return LocalSampler(
            self.path,
            self.vocabulary,
            hardware.device,
            choose_dtype(hardware.device, hardware.precision),
            hardware.sampler_batch_size,
            hardware.prefix_cache_mb * 2**20,
        )
