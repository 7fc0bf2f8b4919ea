"""A plugin for verl's workers. It records each token's weight, as the loss's gradient shows it."""

import json
import os
from pathlib import Path

import torch
from verl.workers.utils import losses

_pad, _choose_loss = losses.no_padding_2_padding, losses.get_policy_loss_fn
_batch = {}


def _noting_the_batch(values, data):
    _batch.update(ids=data["input_ids"].unbind(), tokens=data["batch_num_tokens"])
    return _pad(values, data)


def _probed_loss(**given):
    loss, metrics = _choose_loss("vanilla")(**given)
    (gradient,) = torch.autograd.grad(loss, given["log_prob"], retain_graph=True)
    weights = -gradient * int(_batch["tokens"]) / given["advantages"]
    with Path(os.environ["LOSS_PROBE"]).open("a") as file:
        for row, (ids, mask) in enumerate(zip(_batch["ids"], given["response_mask"], strict=True)):
            if given["advantages"][row].abs().max() > 0.01:
                seen = (ids, given["old_log_prob"][row, mask], weights[row, mask])
                print(json.dumps([values.tolist() for values in seen]), file=file)
    return loss, metrics


losses.no_padding_2_padding = _noting_the_batch
losses.get_policy_loss_fn = lambda _: _probed_loss
