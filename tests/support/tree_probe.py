"""A plugin for verl's workers: repeats each pass without a prefix tree, and records the gaps."""

import json
import os
from pathlib import Path
from unittest.mock import patch

import torch

from smartsearch.train._prefix_tree import PrefixTree
from smartsearch.train._verl_plugin.cpu_backend import CpuEngine

_forward_step = CpuEngine.forward_step


def _forward_twice(self, micro_batch, loss_function, forward_only):
    with torch.no_grad(), patch.object(PrefixTree, "suits", return_value=False):
        _, plain = _forward_step(self, micro_batch, None, forward_only=True)
    loss, output = _forward_step(self, micro_batch, loss_function, forward_only)
    rows = zip(micro_batch["input_ids"].unbind(), micro_batch["loss_mask"].unbind(), strict=True)
    masks = [torch.nn.functional.pad(mask, (len(ids) - len(mask), 0)) for ids, mask in rows]
    before_trained = torch.cat(masks).roll(-1).bool()
    gaps = [
        (values.values() - plain["model_output"][name].values())[before_trained]
        for name, values in output["model_output"].items()
    ]
    record = {
        "is_tree": "wanted" in self.prepare_model_inputs(micro_batch)[1],
        "is_update": not forward_only,
        "gap": max(torch.cat(gaps).abs().tolist(), default=0),
    }
    with Path(os.environ["TREE_PROBE"]).open("a") as file:
        print(json.dumps(record), file=file)
    return loss, output


CpuEngine.forward_step = _forward_twice
