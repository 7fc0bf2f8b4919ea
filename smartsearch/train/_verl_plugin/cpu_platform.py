"""Presents the CPU to verl as an accelerator. Every Ray process imports it, so it is light."""

from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace

import psutil
import torch
from verl.plugin.platform.platform_base import PlatformBase
from verl.plugin.platform.platform_manager import PlatformRegistry

from smartsearch.llm._tuning import hide_unused_packages

hide_unused_packages()


def _nothing(*_: object, **__: object) -> None:
    pass


def _resident_bytes(*_: object) -> int:
    return psutil.Process().memory_info().rss


def _free_and_total_bytes(*_: object) -> tuple[int, int]:
    memory = psutil.virtual_memory()
    return memory.available, memory.total


# verl calls these on a device's module as it would on `torch.cuda`.
_CUDA_CALLS = {
    "empty_cache": _nothing,
    "get_device_name": lambda *_: "CPU",
    "get_rng_state": torch.get_rng_state,
    "set_rng_state": torch.set_rng_state,
    "manual_seed": torch.manual_seed,
    "mem_get_info": _free_and_total_bytes,
    "memory_allocated": _resident_bytes,
    "memory_reserved": _resident_bytes,
    "max_memory_allocated": _resident_bytes,
    "max_memory_reserved": _resident_bytes,
}


@PlatformRegistry.register(platform="cpu")
class CpuPlatform(PlatformBase):
    device_name = "cpu"
    vendor_name = "generic"
    device_module = SimpleNamespace(**{**vars(torch.cpu), **_CUDA_CALLS})

    set_device = synchronize = empty_cache = set_allocator_settings = _nothing
    profiler_start = profiler_stop = cudart = _nothing
    manual_seed = manual_seed_all = staticmethod(torch.manual_seed)

    def is_available(self) -> bool:
        return True

    def is_ipc_supported(self) -> bool:
        return False

    def current_device(self) -> str:
        """Return "cpu". Other platforms give an index, but verl only ever moves tensors to it."""
        return self.device_name

    def device_count(self) -> int:
        return 1

    def get_device_capability(self, device_index: int = 0) -> tuple[None, None]:
        return None, None

    def communication_backend_name(self) -> str:
        return "gloo"

    def nvtx_range(self, msg: str) -> AbstractContextManager[None]:
        return nullcontext()

    # verl places its workers on GPUs alone, so Ray is told of one that does not exist.
    def ray_resource_name(self) -> str:
        return "GPU"

    def visible_devices_envvar(self) -> str:
        return "CUDA_VISIBLE_DEVICES"

    def ray_noset_envvars(self) -> list[str]:
        return []
