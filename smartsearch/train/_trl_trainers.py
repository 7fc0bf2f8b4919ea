"""The child process of SFT, DPO and a cross-encoder: TRL's trainers on our ids and masks."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch
from accelerate import DistributedType, PartialState
from datasets import Dataset
from peft import LoraConfig
from torch.nn.utils.rnn import pad_sequence
from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.integrations.deepspeed import unset_hf_deepspeed_config
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer
from trl.trainer import utils as trl_utils

from smartsearch.base import SmartSearchError
from smartsearch.llm._checkpoints import copy_processor, load_pretrained
from smartsearch.llm._device import release_memory
from smartsearch.train import _jobs as jobs
from smartsearch.train import _trl_settings as trl_settings
from smartsearch.train._adapters import merge
from smartsearch.train._checkpoints import Checkpoints, check_export

# TRL skips the logits of masked positions only if it believes that it has Triton, and on a CPU they
# take much of a step's time. This function decides nothing else in that module.
trl_utils._use_triton = lambda _: True


class _MaskedDpoTrainer(DPOTrainer):
    def _prepare_dataset(self, dataset: Any, *_: object, **__: object) -> Any:
        """Skip tokenizing, because the pairs are tokens already."""
        return dataset


def _collate_pairs(pairs: Sequence[Mapping[str, list[int]]]) -> dict[str, torch.Tensor]:
    """Pad the pairs, with the chosen rows first. TRL's own collator would score retrieved text."""

    def column(name: str) -> list[torch.Tensor]:
        return [torch.tensor(p[f"{side}_{name}"]) for side in ("chosen", "rejected") for p in pairs]

    ids = column("ids")
    return {
        "input_ids": pad_sequence(ids, batch_first=True),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in ids], batch_first=True),
        "completion_mask": pad_sequence(column("mask"), batch_first=True),
    }


def _collate_rounds(tokenizer: Any, max_length: int, rows: Sequence[Mapping[str, Any]]) -> Any:
    """Tokenize each passage with its round's context. `sizes` counts each round's passages."""
    pairs = [(row["context"], passage) for row in rows for passage in row["passages"]]
    batch = tokenizer(
        pairs, padding=True, truncation=True, max_length=max_length, return_tensors="pt"
    )
    sizes = torch.tensor([len(row["passages"]) for row in rows])
    useful = torch.tensor([float(row["useful"]) for row in rows])
    return {**batch, "sizes": sizes, "useful": useful}


class _EncoderTrainer(Trainer):
    """Trains a cross-encoder. A round's score is its best passage's, as when the judge runs."""

    def __init__(self, job: jobs.TrlJob, **shared: Any) -> None:
        tokenizer = shared["processing_class"]
        max_length = min(job.train.max_tokens, tokenizer.model_max_length)
        super().__init__(**shared, data_collator=partial(_collate_rounds, tokenizer, max_length))
        self.model_accepts_loss_kwargs = False  # So the loss is a mean over the micro-batches.
        self._weight = job.useful_weight

    def compute_loss(self, model: Any, inputs: Any, **_: object) -> torch.Tensor:
        sizes = inputs.pop("sizes").tolist()
        useful = inputs.pop("useful")
        scores = torch.stack([part.max() for part in model(**inputs).logits[:, 0].split(sizes)])
        return torch.nn.functional.binary_cross_entropy_with_logits(
            scores.float(), useful.float(), pos_weight=useful.new_tensor(self._weight)
        )


class _HistoryCallback(TrainerCallback):
    """Keeps the history and the checkpoints. A step is logged before it is saved."""

    def __init__(self, job: jobs.TrlJob, folder: Path) -> None:
        self._job = job
        self._folder = folder

    def on_step_end(self, _: Any, state: Any, control: Any, **__: object) -> None:
        step = state.global_step
        control.should_save = step % self._job.watch.save_every == 0 and step < self._job.steps

    def on_log(self, _: Any, state: Any, __: Any, logs: dict[str, float], **___: object) -> None:
        if "loss" not in logs:
            return
        if not math.isfinite(logs["loss"] + logs.get("grad_norm", 0)):
            raise SmartSearchError(
                f"The loss of step {state.global_step} is not finite. Lower the learning rate."
            )
        if state.is_world_process_zero:
            jobs.add_to_history(self._folder, state.global_step, logs)
            Checkpoints(self._folder).trust_last()

    def on_save(self, _: Any, state: Any, __: Any, **___: object) -> None:
        PartialState().wait_for_everyone()
        if state.is_world_process_zero:
            Checkpoints(self._folder).add(state.global_step)


def _allow_zero3_on_cpus() -> None:
    """Give accelerate a backend for the CPU, and stop DeepSpeed compiling one that it can spare."""
    import deepspeed

    PartialState._prepare_backend = lambda *_: ("gloo", DistributedType.MULTI_CPU)
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def build_trainer(job: jobs.TrlJob, folder: Path) -> Any:
    hardware = job.hardware
    if hardware.uses_zero3 and hardware.device == "cpu":
        _allow_zero3_on_cpus()
    # The arguments are made before the model, so that ZeRO-3 loads it in shards.
    trl_class = DPOConfig if job.preference else SFTConfig
    arguments_class = TrainingArguments if job.useful_weight else trl_class
    arguments = arguments_class(**trl_settings.arguments(job, folder))
    # bf16 would round small updates away, but DeepSpeed keeps a copy in fp32 by itself.
    dtype = torch.bfloat16 if arguments.bf16 and hardware.uses_zero3 else torch.float32
    options = {"dtype": dtype, "attn_implementation": hardware.attention}
    if job.useful_weight:
        set_seed(job.seed)  # An encoder with no head of one score is given a new one.
        options = {"dtype": dtype, "num_labels": 1, "ignore_mismatched_sizes": True}
    with (folder / jobs.EXAMPLES).open() as file:
        examples = Dataset.from_list([json.loads(line) for line in file])
    shared = {
        "args": arguments,
        "model": load_pretrained(job.auto_class, job.model, **options),
        "processing_class": load_pretrained("AutoTokenizer", job.model),
        "train_dataset": examples,
        "callbacks": [_HistoryCallback(job, folder)],
    }
    set_seed(job.seed)
    if job.useful_weight:
        return _EncoderTrainer(job, **shared)
    lora = LoraConfig(**trl_settings.lora(job.adapter_rank)) if job.adapter_rank else None
    if job.preference is None:
        return SFTTrainer(**shared, peft_config=lora)
    return _MaskedDpoTrainer(**shared, data_collator=_collate_pairs, peft_config=lora)


def _train(job: jobs.TrlJob, folder: Path, into: Path) -> None:
    trainer = build_trainer(job, folder)
    checkpoints = Checkpoints(folder)
    if trainer.is_deepspeed_enabled != job.hardware.uses_zero3:
        raise SmartSearchError("accelerate did not start the engine that hardware= asks for.")
    last = checkpoints.kept.last
    trainer.train(resume_from_checkpoint=str(checkpoints.folder(last)) if last else None)
    trainer.model.config.use_cache = True
    trainer.save_model(str(into))
    PartialState().wait_for_everyone()


def train_and_export(folder: Path) -> None:
    job = msgspec.json.decode((folder / jobs.JOB).read_bytes(), type=jobs.TrlJob)
    export = folder / jobs.EXPORT
    adapter = folder / jobs.CHECKPOINTS / "adapter"
    _train(job, folder, adapter if job.adapter_rank else export)
    if PartialState().is_main_process:
        unset_hf_deepspeed_config()  # From here on, a model loads whole.
        release_memory()
        if job.adapter_rank:
            merge(job.model, adapter, export)
        copy_processor(job.model, export)
        (export / "training_args.bin").unlink(missing_ok=True)
        check_export(export, job.auto_class)
