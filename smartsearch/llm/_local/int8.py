"""Runs a frozen model's linear layers in 8-bit integers, in which a CPU is several times as fast.

Each row of the weights has a scale of its own, and so has each token's input. A few channels of an
input are far larger than the rest, and would leave those no digits. So inputs and weights are both
multiplied by an orthogonal matrix first, which spreads the large values out and leaves the product
as it was. That is the idea of QuaRot (Ashkboos et al., 2024).
"""

import functools
from typing import Any

import torch

from smartsearch.llm._checkpoints import Shape
from smartsearch.llm._device import return_freed_memory

# A pass of up to this many tokens mostly waits for the weights. More sequences would be little
# faster, and their caches would outweigh the model.
LARGEST_BATCH = 16
_LEAST_PARAMETERS = 10**9  # A smaller model is quick enough, and loses more by rounding.
_BLOCK = 64  # This many neighbouring channels are rotated together.
_LARGEST_WEIGHT = 127
# Inputs have 7 bits. With 8, a CPU that lacks VNNI would overflow as it adds products in pairs.
_LARGEST_INPUT = 63
_INPUT_ZERO = _LARGEST_INPUT + 1  # The kernel takes unsigned inputs, of which this stands for 0.
_ROWS_AT_ONCE = 256  # Weights are converted in pieces that fit the CPU's cache.


def suits(shape: Shape) -> bool:
    """Return whether a model of this shape should run in int8 on this CPU."""
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    has_kernels = is_x86 and torch.backends.mkldnn.is_available()
    # Experts and recurrent layers are no plain linear layers, so they would stay in fp32.
    is_plain = not (shape.is_hybrid or shape.num_experts or shape.num_local_experts)
    return has_kernels and is_plain and shape.parameters > _LEAST_PARAMETERS


@torch.no_grad()
def quantize(model: Any) -> None:
    """Turn the model's linear layers into int8, in place, and all else into fp32."""
    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) is torch.nn.Linear and layer.in_features % _BLOCK == 0:
                setattr(parent, name, Int8Linear(layer))
    model.float()
    return_freed_memory()


class Int8Linear(torch.nn.Module):
    """A linear layer whose product is in int8. It takes and gives fp32."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        integers = torch.empty(layer.weight.shape, dtype=torch.int8)
        self._scales = torch.empty(layer.out_features)
        for start in range(0, layer.out_features, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            rounded, scales = _rotate_and_round(layer.weight[rows].float(), _LARGEST_WEIGHT)
            integers[rows] = rounded
            self._scales[rows] = scales.flatten()
        self._packed = torch.ops.onednn.qlinear_prepack(integers, None)
        self._zeros = torch.zeros(layer.out_features, dtype=torch.long)
        self._bias = None if layer.bias is None else layer.bias.float()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rounded, token_scales = _rotate_and_round(inputs.flatten(0, -2), _LARGEST_INPUT)
        outputs: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            qx=rounded.add_(_INPUT_ZERO).to(torch.uint8),
            x_scale=1.0,
            x_zero_point=_INPUT_ZERO,
            qw=self._packed,
            w_scale=self._scales,
            w_zero_point=self._zeros,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        outputs *= token_scales
        if self._bias is not None:
            outputs += self._bias
        return outputs.view(*inputs.shape[:-1], len(self._scales))


def _rotate_and_round(rows: torch.Tensor, largest: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the rotated rows as whole numbers up to `largest`, and the scale of each row."""
    rotated = (rows.reshape(-1, _BLOCK) @ _hadamard()).view(rows.shape)
    peaks = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True))
    scales = peaks.clamp(min=torch.finfo().tiny) / largest
    return rotated.div_(scales).round_(), scales


@functools.cache
def _hadamard() -> torch.Tensor:
    """Return an orthogonal matrix whose entries are all of one size."""
    step = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5
    matrix = step
    while len(matrix) < _BLOCK:
        matrix = torch.kron(matrix, step)
    return matrix
