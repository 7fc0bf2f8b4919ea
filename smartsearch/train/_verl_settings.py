"""Translates a job into overrides of verl's config."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from smartsearch.llm import Hardware, Shape, _vllm
from smartsearch.train import _jobs as jobs
from smartsearch.train._jobs import GrpoSettings
from smartsearch.train._trl_settings import lora

_PLUGIN = "smartsearch.train._verl_plugin"
_OBJECT_STORE_BYTES = 2**31  # Only what is used takes memory: one tensor at a time.


def overrides(job: jobs.RlJob, folder: Path, resume: Path | None = None) -> list[str]:
    """Return a job's overrides of verl's config. `+` marks a key that verl's file lacks."""
    layers = [
        _method(job),
        _partial_rollouts(job.settings),
        _files(job, folder, resume),
        _machine(job),
        _adapter(job),
        _vllm_server(job),
    ]
    return [*(line for layer in layers for line in _lines(layer)), *job.settings.verl]


def unfit_settings(model: str, shape: Shape, hardware: Hardware) -> Iterator[str]:
    """Yield each reason why verl would train this model wrongly on this hardware."""
    if hardware.fused_logits and hardware.device == "cuda" and shape.rescales_logits:
        yield (
            f"{model} scales or caps its logits, which verl's fused kernels leave out, so RL would "
            "train on wrong log-probs. Set hardware.fused_logits=false."
        )


def prefill_tokens(shape: Shape) -> int:
    """Return how many tokens of one prompt vLLM reads in a pass, in RL.

    Where a prompt is scored, each of them gets a row of logits, for which vLLM keeps no memory.
    A hybrid model must be allowed a whole block of its cache, which may be 2,000 tokens or more.
    """
    return 4096 if shape.is_hybrid else 1024


def ray_options(hardware: Hardware) -> dict[str, object]:
    """Return the arguments of `ray.init`."""
    if hardware.ray_address:
        return {"address": hardware.ray_address}
    # Ray's CPUs are tickets, not cores: verl's actors need them, however few cores there are.
    tickets = 3 + 3 * hardware.ranks
    local = {"address": "local", "include_dashboard": False, "num_gpus": hardware.ranks}
    if hardware.device == "cpu":
        return {**local, "num_cpus": tickets, "object_store_memory": _OBJECT_STORE_BYTES}
    return {**local, "num_cpus": max(tickets, os.cpu_count() or 0)}


def environment(job: jobs.RlJob, folder: Path) -> dict[str, str]:
    """Return the environment variables of the driver, and of each of Ray's workers."""
    shared = {
        jobs.FOLDER_VARIABLE: str(folder),
        "TRANSFER_QUEUE_ENABLE": "1",
        **_vllm.environment(),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    if job.hardware.device != "cpu":
        return shared
    import torch

    # Sampling and training take turns, so each may use every core. Ray would give them one.
    threads = max(1, torch.get_num_threads() // job.hardware.ranks)
    return {
        **shared,
        "VERL_PLATFORM": "cpu",
        "VERL_USE_EXTERNAL_MODULES": f"{_PLUGIN}.cpu_platform",
        "TQ_NUM_THREADS": "1",
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(threads)),
    }


def _method(job: jobs.RlJob) -> dict[str, object]:
    rl = job.settings
    return {
        "algorithm": {"adv_estimator": "grpo", "use_kl_in_reward": False},
        "data": {
            "train_batch_size": job.schedule.batch_size,
            "max_prompt_length": jobs.PROMPT_TOKENS,
            "max_response_length": job.limits.response_tokens,
            "seed": job.seed,
        },
        "actor_rollout_ref.actor": {
            "optim.lr": rl.learning_rate,
            "ppo_mini_batch_size": job.schedule.mini_batch_size,
            **dict.fromkeys(("clip_ratio", "clip_ratio_low", "clip_ratio_high"), rl.clip),
            "use_kl_loss": rl.kl > 0,
            "kl_loss_coef": rl.kl,
            "kl_loss_type": "low_var_kl",
        },
        "actor_rollout_ref.rollout": {
            "n": rl.group_size,
            "temperature": job.limits.temperature,
            "calculate_log_probs": False,
        },
        "trainer": {"total_epochs": rl.epochs, "val_before_train": False},
    }


def _partial_rollouts(rl: GrpoSettings) -> dict[str, object]:
    if not rl.partial_rollouts:
        return {}
    return {
        "trainer.v1": {
            "trainer_mode": "colocate_async",
            "colocate_async.num_warmup_batches": rl.oversample - 1,
            # Dropping late groups would favour short ones.
            "sampler.max_off_policy_threshold": None,
        },
        "algorithm.rollout_correction": {
            "rollout_is": "token",
            "rollout_is_threshold": rl.importance_cap,
        },
    }


def _adapter(job: jobs.RlJob) -> dict[str, object]:
    """Return LoRA's overrides. The sampler is sent only the adapter. The base is the reference."""
    rank = job.settings.lora_rank
    if not rank:
        return {}
    adapter = {name: lora(rank)[name] for name in ("lora_alpha", "target_modules")}
    return {
        "actor_rollout_ref": {
            "model": {"lora_rank": rank, **adapter},
            "rollout.load_format": "safetensors",
        }
    }


def _vllm_server(job: jobs.RlJob) -> dict[str, object]:
    return {
        "actor_rollout_ref.rollout": {
            # vLLM would not start unless the model's whole window fitted its cache.
            "max_model_len": job.window,
            "+engine_kwargs.vllm.language_model_only": True,
            "+engine_kwargs.vllm.long_prefill_token_threshold": min(
                prefill_tokens(job.shape), job.window
            ),
        }
    }


def _files(job: jobs.RlJob, folder: Path, resume: Path | None) -> dict[str, object]:
    return {
        "data": {
            **dict.fromkeys(("train_files", "val_files"), str(folder / jobs.EXAMPLES)),
            "filter_overlong_prompts": False,
        },
        "actor_rollout_ref.model.path": job.model,
        "actor_rollout_ref.actor.checkpoint": {
            "save_contents": ["model", "optimizer", "extra", "hf_model"],
            "load_contents": ["model", "optimizer", "extra"],
        },
        "trainer": {
            "default_local_dir": str(folder / jobs.CHECKPOINTS),
            **dict.fromkeys(("save_freq", "test_freq"), job.settings.save_every),
            "resume_mode": "resume_path" if resume else "disable",
            "resume_from_path": str(resume) if resume else None,
            "logger": jobs.loggers(job.watch),
            "project_name": job.watch.wandb_project,
            "experiment_name": job.name,
        },
    }


def _machine(job: jobs.RlJob) -> dict[str, object]:
    from smartsearch.llm._device import choose_dtype

    hardware = job.hardware
    on_cpu = hardware.device == "cpu"
    in_bf16 = choose_dtype(hardware.device, hardware.precision).itemsize == 2
    per_rank = job.schedule.mini_batch_size * job.settings.group_size // hardware.world_size
    micro_batch = math.gcd(per_rank, hardware.micro_batch_size)
    engine = {
        "strategy": "fsdp2",
        "use_torch_compile": not on_cpu,
        "fsdp_config": {
            "use_torch_compile": not on_cpu,
            "+mixed_precision.param_dtype": "bf16" if in_bf16 else "fp32",
        },
    }
    plugins = ["without_trl"]
    if on_cpu:
        plugins.append("cpu_backend")
    elif job.settings.lora_rank:
        plugins.append("frozen_in_bf16")
    # Where rows are laid end to end, a recurrent layer may carry its state from one to the next.
    rows_stay_apart = micro_batch == 1 or not job.shape.is_hybrid
    # On a CPU, one sampler serves all ranks.
    ranks_per_sampler = hardware.ranks if on_cpu else hardware.gpus_per_copy("policy", job.shape)
    return {
        "actor_rollout_ref": {
            "model": {
                "external_lib": [f"{_PLUGIN}.{name}" for name in plugins],
                "enable_gradient_checkpointing": hardware.gradient_checkpointing,
                "use_fused_kernels": hardware.fused_logits and not on_cpu,
                "use_remove_padding": hardware.attention != "sdpa" and rows_stay_apart,
                "+override_config.attn_implementation": hardware.attention,
            },
            "actor": {
                **engine,
                "ppo_micro_batch_size_per_gpu": micro_batch,
                "+optim.override_optimizer_config.fused": True,
                "fsdp_config.param_offload": hardware.offload,
                "fsdp_config.optimizer_offload": hardware.offload,
            },
            "ref": {**engine, "log_prob_micro_batch_size_per_gpu": micro_batch},
            "rollout": {
                "name": jobs.CPU_ROLLOUT if on_cpu else "vllm",
                "tensor_model_parallel_size": ranks_per_sampler,
                "dtype": "bfloat16" if in_bf16 else "float32",
                "gpu_memory_utilization": hardware.memory.policy,
                "max_num_seqs": hardware.sampler_batch_size,
                "log_prob_micro_batch_size_per_gpu": micro_batch,
            },
        },
        "trainer": {
            "device": hardware.device,
            "n_gpus_per_node": hardware.ranks,
            "nnodes": hardware.nodes,
        },
        "data.dataloader_num_workers": 0,
        "reward.num_workers": 0,  # Our groups bring their rewards.
        "transfer_queue": {"enable": True, "backend.SimpleStorage.num_data_storage_units": 1},
    }


def _lines(tree: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    """Flatten nested settings into Hydra's overrides, such as `data.seed=0`."""
    for name, value in tree.items():
        key = f"+{prefix}{name[1:]}" if name.startswith("+") else prefix + name
        if isinstance(value, Mapping):
            yield from _lines(value, f"{key}.")
        else:
            yield f"{key}={json.dumps(value, ensure_ascii=False)}"
