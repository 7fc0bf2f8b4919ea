"""Translates a job into TRL's arguments."""

import math
from pathlib import Path
from typing import Any

from smartsearch.llm._local.device import choose_dtype
from smartsearch.train import _jobs as jobs
from smartsearch.train._ranks import ZERO3_FILE


def arguments(job: jobs.TrlJob, folder: Path) -> dict[str, Any]:
    """The global batch is the config's, whatever the number of ranks."""
    train, hardware = job.train, job.hardware
    per_rank = train.batch_size // hardware.world_size
    micro_batch = math.gcd(per_rank, hardware.micro_batch_size)
    shared = {
        "output_dir": str(folder / jobs.CHECKPOINTS),
        "learning_rate": train.learning_rate,
        "lr_scheduler_type": "cosine",
        "warmup_steps": train.warmup if job.steps > 1 else 0,  # A first warm-up step has rate 0.
        "num_train_epochs": train.epochs,
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": per_rank // micro_batch,
        "max_length": None,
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
    if job.preference is None:
        return {**shared, "dataset_kwargs": {"skip_prepare_dataset": True}}
    return {**shared, "beta": job.preference.beta, "remove_unused_columns": False}


def lora(preference: jobs.Preference) -> dict[str, Any]:
    rank = preference.lora_rank
    return {
        "r": rank,
        "lora_alpha": 2 * rank,
        "target_modules": "all-linear",
        "task_type": "CAUSAL_LM",
    }
