"""Keeps the frozen weights under a LoRA in bf16, which halves their memory, and all else in fp32.

verl's own `model_dtype=bf16` would also round RoPE's frequencies, and the adapter. Most of an
adapter's updates are too small for bf16, and would be lost.
"""

from typing import Any

import torch
from verl.workers.engine.fsdp import FSDPEngine

_add_adapter = FSDPEngine._build_lora_module


def _add_adapter_and_halve_the_rest(engine: Any, model: torch.nn.Module) -> torch.nn.Module:
    adapted: torch.nn.Module = _add_adapter(engine, model)
    for weight in adapted.parameters():
        if not weight.requires_grad:
            weight.data = weight.data.bfloat16()
    return adapted


FSDPEngine._build_lora_module = _add_adapter_and_halve_the_rest
