"""Trains with verl's engine alone, with no Ray: `python -m support.verl_engine TASKS.json`.

It has a process of its own, because verl patches transformers' classes.
For each model, a task's folder is given verl's checkpoint `NAME/` and a result `NAME.pt`.
"""

import gc
import json
import os
import sys
import traceback
from pathlib import Path

import torch
from tensordict import TensorDict
from verl.utils.config import omega_conf_to_dataclass
from verl.utils.tensordict_utils import assign_non_tensor
from verl.workers.engine import EngineRegistry

from smartsearch.agent import Limits
from smartsearch.llm import Hardware
from smartsearch.runs._stored import write_json
from smartsearch.train import _jobs as jobs
from smartsearch.train._verl_settings import overrides
from smartsearch.train._verl_trainer import verl_config

from support.families import ROWS
from support.records import QUESTION


def start_engine(config, model):
    config.actor_rollout_ref.model.path = model
    actor = omega_conf_to_dataclass(config.actor_rollout_ref.actor)
    engine = EngineRegistry.new(
        model_type="language_model",
        backend="fsdp2",
        model_config=omega_conf_to_dataclass(config.actor_rollout_ref.model),
        engine_config=actor.engine,
        optimizer_config=actor.optim,
        checkpoint_config=actor.checkpoint,
    )
    torch.manual_seed(0)
    engine.initialize()
    return engine


def batch():
    def nested(rows):
        return torch.nested.as_nested_tensor(list(map(torch.tensor, rows)), layout=torch.jagged)

    fields = {
        "input_ids": nested(ROWS),
        "position_ids": nested(range(len(row)) for row in ROWS),
        "loss_mask": nested([1] * (len(row) - 1) for row in ROWS),
    }
    data = TensorDict(fields, batch_size=len(ROWS))
    sizes = {"use_dynamic_bsz": False, "micro_batch_size_per_gpu": len(ROWS)}
    assign_non_tensor(data, temperature=1.0, use_remove_padding=False, **sizes)
    return data


def likelihood_loss(model_output, **_):
    return -model_output["log_probs"].values().mean(), {}


def logprobs(engine):
    with engine.eval_mode():
        rows = engine.infer_batch(batch())["model_output"]["log_probs"].unbind()
    return [row[:-1].tolist() for row in rows]


def sent_to_the_sampler(engine):
    weights, _ = engine.get_per_tensor_param(base_sync_done=True)
    return {name: weight.detach().clone() for name, weight in weights}


def train(engine, steps, checkpoint):
    result = {"logprobs before": logprobs(engine), "sent before": sent_to_the_sampler(engine)}
    with engine.train_mode():
        for _ in range(steps):
            engine.train_batch(batch(), likelihood_loss)
    engine.save_checkpoint(str(checkpoint))
    frozen = [weight for weight in engine.module.parameters() if not weight.requires_grad]
    return result | {
        "logprobs": logprobs(engine),
        "sent": sent_to_the_sampler(engine),
        "frozen": {str(weight.dtype) for weight in frozen},
        "buffers": {str(buffer.dtype) for buffer in engine.module.buffers()},
    }


def run(folder, models, steps, rank, learning_rate, precision, plugins):
    settings = jobs.GrpoSettings(lora_rank=rank, learning_rate=learning_rate)
    hardware, watch = Hardware(precision=precision), jobs.MonitoringSettings()
    job = jobs.RlJob("", "test", settings, Limits(), hardware, watch, 0, [QUESTION] * 64)
    Path(folder).mkdir()
    write_json(Path(folder, jobs.JOB), job)
    os.environ[jobs.FOLDER_VARIABLE] = folder
    config = verl_config(overrides(job, Path(folder)))
    config.actor_rollout_ref.model.external_lib += plugins
    config.actor_rollout_ref.actor.optim.total_training_steps = steps
    for name, model in models.items():
        try:
            result = train(start_engine(config, model), steps, Path(folder, name))
        except Exception:  # One family's failure must not hide how the others fare.
            result = {"error": traceback.format_exc()}
        torch.save(result, Path(folder, f"{name}.pt"))


if __name__ == "__main__":
    gc.freeze()  # verl often collects garbage, and would go through all that was imported.
    tasks = json.loads(Path(sys.argv[1]).read_text())
    store = torch.distributed.FileStore(f"{sys.argv[1]}.store", 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    for task in tasks:
        run(**task)
