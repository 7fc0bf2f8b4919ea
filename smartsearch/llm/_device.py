"""The precision that local models compute in, and what makes a CPU faster at it."""

import ctypes
import functools
import gc
import platform
import sys
import warnings
from typing import Literal

import torch

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
Precision = Literal["auto", "fp32", "bf16"]


def tune_cpu() -> None:
    _keep_freed_memory()
    _speed_up_products()


def _keep_freed_memory() -> None:
    """Keep glibc from returning large tensors to the kernel, after which every page would fault."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def _by_onednn(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """Multiply with oneDNN. PyTorch's usual MKL leaves AMD's AVX-512 unused, at half the speed."""
    # oneDNN is fast only on a dense weight, in either order.
    weight = b.t() if b.is_contiguous() else b.t().contiguous()
    product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(a, weight, bias, "none", [], "")
    return product


def _weight_first(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """Multiply the transposes, which MKL does up to twice as fast when there are few rows."""
    product = torch.mm(b.t(), a.t(), out=a.new_empty(0)).t().contiguous()
    return product if bias is None else product.add_(bias)


@functools.cache
def _speed_up_products() -> torch.library.Library | None:
    """Replace this process's fp32 matrix products where another way is faster.

    The override lasts as long as the returned library, which the cache keeps alive.
    """
    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    is_amd = "AMD" in str(capabilities.get("cpu_name"))
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    if is_amd and has_avx512 and torch.backends.mkldnn.is_available():
        linear = _by_onednn
        row_counts = range(1, sys.maxsize)
    elif torch.backends.mkl.is_available():
        linear = _weight_first
        row_counts = range(2 if is_amd else 8, 65)
    else:
        return None

    def suits(a: torch.Tensor, b: torch.Tensor) -> bool:
        return len(a) in row_counts and a.dtype == b.dtype == torch.float32 and b.numel() >= 2**14

    # With `out=`, these call PyTorch's own product, and not the override again.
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


def choose_dtype(device: str, precision: Precision) -> torch.dtype:
    """Return a precision's dtype. `auto` is bf16 on a GPU or a CPU that has it, and else fp32."""
    if precision == "auto":
        has_bf16 = device != "cpu" or torch.cpu._is_avx512_bf16_supported()
        return torch.bfloat16 if has_bf16 else torch.float32
    return torch.bfloat16 if precision == "bf16" else torch.float32


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
    return_freed_memory()
