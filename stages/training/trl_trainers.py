"""SFT and DPO on TRL's trainers, fed with our own token ids and loss masks."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch
from datasets import Dataset
from peft import LoraConfig
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback, set_seed
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer
from trl.trainer import utils as trl_utils

from smartsearch.llm.checkpoints import load_pretrained
from smartsearch.llm.device import choose_dtype
from stages.training import jobs

# TRL computes logits at the trained positions alone only where it has Triton. That is all that this
# name decides in that module, and on a CPU the masked positions' logits are much of a step's time.
trl_utils._use_triton = lambda _: True


class _MaskedDpoTrainer(DPOTrainer):
    def _prepare_dataset(self, dataset: Any, *_: object, **__: object) -> Any:
        """The pairs are tokens already."""
        return dataset


def _collate_pairs(pairs: Sequence[Mapping[str, list[int]]]) -> dict[str, torch.Tensor]:
    """TRL's own collator would score retrieved text. It wants the chosen rows first."""

    def column(name: str) -> list[torch.Tensor]:
        return [torch.tensor(p[f"{side}_{name}"]) for side in ("chosen", "rejected") for p in pairs]

    ids = column("ids")
    return {
        "input_ids": pad_sequence(ids, batch_first=True),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in ids], batch_first=True),
        "completion_mask": pad_sequence(column("mask"), batch_first=True),
    }


class _History(TrainerCallback):
    def __init__(self, path: Path) -> None:
        self._path = path

    def on_log(self, _: Any, state: Any, __: Any, logs: dict[str, float], **___: object) -> None:
        if "loss" not in logs:
            return
        if not math.isfinite(logs["loss"] + logs["grad_norm"]):
            raise FloatingPointError("The loss diverged. Lower the learning rate.")
        with self._path.open("a") as file:
            print(json.dumps({"step": state.global_step, "data": logs}), file=file)


def _arguments(job: jobs.TrlJob, folder: Path) -> dict[str, Any]:
    train, hardware = job.train, job.hardware
    micro_batch = math.gcd(train.batch_size, hardware.micro_batch_size)
    return {
        "output_dir": str(folder / jobs.CHECKPOINTS),
        "learning_rate": train.learning_rate,
        "lr_scheduler_type": "cosine",
        "warmup_steps": train.warmup,
        "num_train_epochs": train.epochs,
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": train.batch_size // micro_batch,
        "max_length": None,
        "bf16": choose_dtype(hardware.device, hardware.precision) is torch.bfloat16,
        "gradient_checkpointing": hardware.gradient_checkpointing,
        "use_cpu": hardware.device == "cpu",
        "seed": job.seed,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def build_trainer(job: jobs.TrlJob, folder: Path) -> Any:
    set_seed(job.seed)
    with (folder / jobs.EXAMPLES).open() as file:
        examples = Dataset.from_list([json.loads(line) for line in file])
    shared = {
        # The weights stay in fp32, because bf16 would round small updates away.
        "model": load_pretrained(AutoModelForCausalLM, job.model, dtype=torch.float32),
        "processing_class": load_pretrained(AutoTokenizer, job.model),
        "train_dataset": examples,
        "callbacks": [_History(folder / jobs.HISTORY)],
    }
    arguments = _arguments(job, folder)
    if job.preference is None:
        config = SFTConfig(**arguments, dataset_kwargs={"skip_prepare_dataset": True})
        return SFTTrainer(**shared, args=config)
    rank = job.preference.lora_rank
    return _MaskedDpoTrainer(
        **shared,
        args=DPOConfig(**arguments, beta=job.preference.beta, remove_unused_columns=False),
        data_collator=_collate_pairs,
        peft_config=LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
        ),
    )


def main(folder: Path) -> None:
    job = msgspec.json.decode((folder / jobs.JOB).read_bytes(), type=jobs.TrlJob)
    trainer = build_trainer(job, folder)
    trainer.train()
    model = trainer.model.merge_and_unload() if job.preference else trainer.model
    model.config.use_cache = True
    model.save_pretrained(folder / jobs.EXPORT)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
