"""Two process-wide settings, each of which about halves a model's time on a CPU."""

import ctypes
import functools
import platform
import warnings

import torch

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def tune_cpu() -> None:
    _keep_freed_memory()
    _multiply_with_onednn()


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and the next one faults in every page."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


@functools.cache
def _multiply_with_onednn() -> torch.library.Library | None:
    """On AMD processors, sends this process's fp32 matrix products to oneDNN.

    PyTorch gives them to MKL, which there runs at less than half the speed. The override lasts as
    long as the returned library, which the cache keeps alive.
    """
    name = str(getattr(torch.cpu, "get_capabilities", dict[str, str])().get("cpu_name"))
    if not (torch.backends.mkldnn.is_available() and "AMD" in name):
        return None

    def linear(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        # oneDNN is fast only on a dense weight, in either order.
        weight = b.t() if b.is_contiguous() else b.t().contiguous()
        product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(a, weight, bias, "none", [], "")
        return product

    def suits(a: torch.Tensor, b: torch.Tensor) -> bool:
        return a.dtype == b.dtype == torch.float32 and a.numel() > 0 and b.numel() >= 2**14

    def mm(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return linear(a, b, None) if suits(a, b) else torch.mm(a, b, out=a.new_empty(0))

    def addmm(bias: torch.Tensor, a: torch.Tensor, b: torch.Tensor, **scale: float) -> torch.Tensor:
        if suits(a, b) and not scale and bias.shape == b.shape[1:]:
            return linear(a, b, bias.contiguous())
        return torch.addmm(bias, a, b, out=a.new_empty(0), **scale)

    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):
        library.impl("mm", mm, "CPU")
        library.impl("addmm", addmm, "CPU")
    return library
