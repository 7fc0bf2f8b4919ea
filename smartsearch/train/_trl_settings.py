"""Translates a job into TRL's arguments, and into the command that starts it on every rank."""

import math
import os
import socket
import sys
from pathlib import Path
from typing import Any

from smartsearch.llm import Hardware
from smartsearch.runs._children import free_port
from smartsearch.runs._stored import write_json
from smartsearch.train import _jobs as jobs
from smartsearch.train._ray_guard import LOOPBACK

_ENCODER_BATCH = 16
ZERO3_FILE = "deepspeed.json"
# transformers fills in each "auto" from the trainer's own arguments.
ZERO3 = {
    "train_batch_size": "auto",
    "train_micro_batch_size_per_gpu": "auto",
    "gradient_accumulation_steps": "auto",
    "gradient_clipping": "auto",
    "bf16": {"enabled": "auto"},
    "zero_optimization": {
        "stage": 3,
        "reduce_bucket_size": "auto",
        "stage3_prefetch_bucket_size": "auto",
        "stage3_param_persistence_threshold": "auto",
        "stage3_gather_16bit_weights_on_model_save": True,
    },
}
# Only a shell on the node itself knows which node it is.
_WITH_NODE_RANK = 'exec "$0" "$1" "$2" --machine_rank "${NODE_RANK:-$SLURM_NODEID}" "${@:3}"'


def arguments(job: jobs.TrlJob, folder: Path) -> dict[str, Any]:
    """Return the trainer's arguments. The global batch is the same for any number of ranks."""
    from smartsearch.llm._device import choose_dtype

    train, hardware = job.train, job.hardware
    per_rank = train.batch_size // hardware.world_size
    # An encoder is small, and what it reads is short.
    largest_batch = _ENCODER_BATCH if job.useful_weight else hardware.micro_batch_size
    micro_batch = math.gcd(per_rank, largest_batch)
    shared = {
        "output_dir": str(folder / jobs.CHECKPOINTS),
        "learning_rate": train.learning_rate,
        "lr_scheduler_type": "cosine",
        "warmup_steps": train.warmup if job.steps > 1 else 0,  # A first warm-up step has rate 0.
        "num_train_epochs": train.epochs,
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": per_rank // micro_batch,
        "bf16": choose_dtype(hardware.device, hardware.precision).itemsize == 2,
        "gradient_checkpointing": hardware.gradient_checkpointing,
        "deepspeed": str(folder / ZERO3_FILE) if hardware.uses_zero3 else None,
        # With `use_cpu`, accelerate would pass DeepSpeed over.
        "use_cpu": hardware.device == "cpu" and not hardware.uses_zero3,
        "seed": job.seed,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "save_strategy": "no",  # Our callback asks for the checkpoints.
        "report_to": jobs.loggers(job.watch) or "none",
        "disable_tqdm": True,
    }
    if job.useful_weight:
        return {**shared, "remove_unused_columns": False}
    shared["max_length"] = None
    if job.preference is None:
        return {**shared, "dataset_kwargs": {"skip_prepare_dataset": True}}
    likelihood = job.preference.likelihood
    if likelihood:
        shared |= {"loss_type": ["sigmoid", "sft"], "loss_weights": [1.0, likelihood]}
    return {**shared, "beta": job.preference.beta, "remove_unused_columns": False}


def lora(rank: int) -> dict[str, Any]:
    """Return the arguments of PEFT's `LoraConfig` for an adapter of this rank."""
    return {
        "r": rank,
        "lora_alpha": 2 * rank,
        "target_modules": "all-linear",
        "task_type": "CAUSAL_LM",
    }


def launch(folder: Path, hardware: Hardware) -> tuple[list[str], dict[str, str]]:
    """Return the command that runs the job in `folder`, and its environment variables."""
    worker = ["-m", "smartsearch.train._worker", "trl_trainers", str(folder)]
    if not hardware.uses_zero3:
        return [sys.executable, *worker], {}
    write_json(folder / ZERO3_FILE, ZERO3)
    settings = folder / "accelerate.json"
    write_json(settings, _accelerate_settings(hardware, folder))
    command = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", str(settings)]
    command += worker
    environment: dict[str, str] = {"DS_ACCELERATOR": hardware.device}
    if hardware.nodes == 1:
        return command, {**environment, "GLOO_SOCKET_IFNAME": LOOPBACK}
    return [*hardware.on_each_node, "bash", "-c", _WITH_NODE_RANK, *command], environment


def _accelerate_settings(hardware: Hardware, folder: Path) -> dict[str, object]:
    """Return a whole config for accelerate, so that the user's default one has no say."""
    this_node = os.environ.get("MASTER_ADDR") or socket.gethostname()
    return {
        "compute_environment": "LOCAL_MACHINE",
        "distributed_type": "DEEPSPEED",
        "deepspeed_config": {
            "deepspeed_config_file": str(folder / ZERO3_FILE),
            "deepspeed_multinode_launcher": "standard",
        },
        "num_machines": hardware.nodes,
        "num_processes": hardware.world_size,
        "main_process_ip": "127.0.0.1" if hardware.nodes == 1 else this_node,
        "main_process_port": free_port(),
        "rdzv_backend": "static",
        "same_network": True,
    }
