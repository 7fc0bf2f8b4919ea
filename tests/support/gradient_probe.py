"""Records at which logits a trainer's loss has a gradient."""

import json
import os

import torch
from transformers import LlamaModel


def watch(record):
    """Calls `record(ids, touched)` for each sequence in a backward pass. Returns the undoing.

    A position's logits depend on its last hidden state alone, so that state's gradient tells.
    """
    original = LlamaModel.forward

    def forward(self, input_ids=None, **options):
        output = original(self, input_ids=input_ids, **options)

        def note(gradient):
            for ids, touched in zip(input_ids, gradient.abs().sum(-1) > 0, strict=True):
                record(ids.tolist(), touched.int().tolist())

        if torch.is_grad_enabled() and output.last_hidden_state.requires_grad:
            output.last_hidden_state.register_hook(note)
        return output

    LlamaModel.forward = forward
    return lambda: setattr(LlamaModel, "forward", original)


def trained_text(tokenizer, ids, touched):
    """The text of the tokens whose prediction had a gradient."""
    return tokenizer.decode([token for token, hit in zip(ids[1:], touched, strict=False) if hit])


def _append(ids, touched):
    with open(os.environ["GRADIENT_PROBE"], "a") as file:  # noqa: PTH123
        print(json.dumps([ids, touched]), file=file)


if "GRADIENT_PROBE" in os.environ:  # verl's workers load this module as a plugin.
    watch(_append)
