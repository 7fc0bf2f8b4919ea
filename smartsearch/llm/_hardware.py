"""The machine that a run is on."""

import math
from importlib.util import find_spec
from typing import Literal

from smartsearch.base._settings import Count, Natural, Positive, Settings, Share
from smartsearch.llm._checkpoints import Shape


class MemoryShares(Settings, frozen=True):
    """The share of a GPU's memory that vLLM takes, for each use of a model."""

    policy: Share = 0.6
    judge: Share = 0.15
    teacher: Share = 0.7
    labeller: Share = 0.9


class Hardware(Settings, frozen=True):
    """The devices that models run on, and how. `conf/common.yaml` says what each key means."""

    device: Literal["cpu", "cuda"] = "cpu"
    ranks: Count = 1
    nodes: Count = 1
    on_each_node: tuple[str, ...] = ()
    ray_address: str | None = None
    zero3: bool = False
    flash_attention: bool = False
    offload: bool = False
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    micro_batch_size: Count = 2
    gradient_checkpointing: bool = False
    sampler: Literal["local", "vllm"] = "local"
    sampler_batch_size: Count = 64
    prefix_cache_mb: Natural = 1024
    batch_cache_mb: Natural = 4096
    in_flight: Count = 64
    memory: MemoryShares = MemoryShares()
    fused_logits: bool = False
    tensor_parallel: Count = 1
    gpu_gib: Positive | None = None

    def gpus_per_copy(self, use: str, shape: Shape) -> int:
        """Return the number of GPUs over which one copy of a served model is split.

        That is as many as its use asks for and its heads allow. The other GPUs get more copies.
        """
        wanted = {"policy": math.gcd(self.tensor_parallel, self.ranks), "judge": 1}
        most = wanted.get(use, self.ranks)
        return max(n for n in range(1, most + 1) if most % n == 0 and shape.splits_over(n))

    @property
    def world_size(self) -> int:
        return self.ranks * self.nodes

    @property
    def uses_zero3(self) -> bool:
        return self.zero3 or self.world_size > 1

    @property
    def attention(self) -> str:
        return "flash_attention_2" if self.flash_attention and find_spec("flash_attn") else "sdpa"
