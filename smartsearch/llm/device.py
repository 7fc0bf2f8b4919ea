"""Where, and in which precision, local models compute."""

import functools
import gc
import warnings
from typing import Literal

import torch

Precision = Literal["auto", "fp32", "bf16"]


def choose_dtype(device: str, precision: Precision) -> torch.dtype:
    """`auto` is bf16 on a GPU and on a CPU with bf16 instructions, else fp32."""
    if precision == "auto":
        has_bf16 = device != "cpu" or torch.cpu._is_avx512_bf16_supported()
        return torch.bfloat16 if has_bf16 else torch.float32
    return torch.bfloat16 if precision == "bf16" else torch.float32


@functools.cache
def use_fast_cpu_kernels() -> torch.library.Library | None:
    """On AMD processors, sends this process's fp32 matrix products to oneDNN.

    PyTorch gives them to MKL, which there runs at less than half the speed. The override lasts as
    long as the returned library, which the cache keeps alive.
    """
    name = str(getattr(torch.cpu, "get_capabilities", dict)().get("cpu_name"))
    if not (torch.backends.mkldnn.is_available() and "AMD" in name):  # type: ignore[no-untyped-call]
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

    library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    with warnings.catch_warnings(action="ignore"):
        library.impl("mm", mm, "CPU")  # type: ignore[no-untyped-call]
        library.impl("addmm", addmm, "CPU")  # type: ignore[no-untyped-call]
    return library


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()
