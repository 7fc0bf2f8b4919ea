"""Merges a LoRA adapter into a model that is served in bf16, and extracts one from verl's."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel
from safetensors import safe_open
from safetensors.torch import save_file

from smartsearch.base import SmartSearchError
from smartsearch.llm._checkpoints import load_pretrained, trained_class
from smartsearch.train._trl_settings import lora

_LEAST_KEPT = 0.9  # The share of an adapter's change that must survive the merge.
_BELOW_BF16 = 2**16  # The low bits of an fp32, which bf16 lacks.


def merge(base: str, adapter: Path, into: Path) -> None:
    """Merge a saved adapter into the model `base`, and check that its change survives.

    The adapter is read back from disk, because ZeRO-3 has been known to save an empty one.
    """
    model = load_pretrained(trained_class(base), base, dtype=torch.float32)
    adapted = PeftModel.from_pretrained(model, str(adapter), torch_device="cpu")
    layers = [module for module in adapted.modules() if hasattr(module, "lora_A")]
    generator = torch.Generator().manual_seed(0)
    kept = whole = 0.0
    with torch.no_grad():
        for layer in layers:
            weight = layer.get_base_layer().weight
            change = layer.get_delta_weight("default")
            merged = weight + change
            # From weights that bf16 holds exactly, a small change would round back to them.
            if torch.equal(weight, weight.bfloat16().float()):
                merged = _round_stochastically(merged, generator)
            kept += float(((merged - weight) * change).sum())
            whole += float(change.square().sum())
            weight.copy_(merged)
    if not whole:
        raise SmartSearchError(f"The adapter in {adapter} is empty.")
    if kept < _LEAST_KEPT * whole:
        raise SmartSearchError(
            f"Merged, the model would keep {kept / whole:.0%} of the change in {adapter}, which "
            "is too small for its weights to hold. Raise the learning rate."
        )
    adapted.unload().save_pretrained(into)


def _round_stochastically(weight: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Round each value at random to a neighbour in bf16, so that on average nothing is lost."""
    noise = torch.randint(_BELOW_BF16, weight.shape, generator=generator, dtype=torch.int32)
    return ((weight.contiguous().view(torch.int32) + noise) & -_BELOW_BF16).view(torch.float32)


def keep_adapter_alone(folder: Path, rank: int) -> None:
    """Replace verl's checkpoint, a whole model under names that nothing loads, by its adapter."""
    tensors: dict[str, Any] = {}
    shards = sorted(folder.glob("model*.safetensors"))
    for path in shards:
        with safe_open(path, "pt") as shard:
            names = (name for name in shard.keys() if ".lora_" in name)  # noqa: SIM118
            tensors |= {name.replace(".default.", "."): shard.get_tensor(name) for name in names}
    save_file(tensors, folder / "adapter_model.safetensors")
    LoraConfig(**lora(rank)).save_pretrained(str(folder))
    for path in (*shards, *folder.glob("model*.index.json")):
        path.unlink()
