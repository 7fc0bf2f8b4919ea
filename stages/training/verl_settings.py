"""Translates our config into overrides of verl's."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from stages.training import jobs
from stages.wiring.config import Config, RlConfig

_PLUGIN = "stages.training.verl_plugin"
_AGENT_LOOPS = Path(__file__).with_name("verl_plugin") / "agent_loops.yaml"
_OBJECT_STORE_BYTES = 2**31  # Only what is used takes memory: one tensor at a time.


@dataclass(frozen=True)
class Schedule:
    """Batches count questions. verl leaves out each epoch's last, partial batch."""

    batch_size: int
    mini_batch_size: int
    steps: int
    left_out: int

    @classmethod
    def plan(cls, settings: RlConfig, questions: int) -> "Schedule":
        batch = min(settings.batch_size, questions)
        mini_batch = max(n for n in range(1, settings.mini_batch_size + 1) if batch % n == 0)
        return cls(batch, mini_batch, settings.epochs * (questions // batch), questions % batch)


def overrides(config: Config, model: str, schedule: Schedule, folder: Path) -> list[str]:
    """A key that starts with `+` is one that verl's config file lacks."""
    layers = [_method(config, schedule), _files(config, model, folder), _machine(config)]
    return [*(line for layer in layers for line in _lines(layer)), *config.rl.verl]


def environment(config: Config, folder: Path) -> dict[str, str]:
    shared = {
        jobs.FOLDER_VARIABLE: str(folder),
        "VERL_FILE_LOGGER_PATH": str(folder / jobs.LATEST_HISTORY),
    }
    if config.hardware.device != "cpu":
        return shared
    return {
        **shared,
        "VERL_PLATFORM": "cpu",
        "VERL_USE_EXTERNAL_MODULES": f"{_PLUGIN}.cpu_platform",
        "TQ_NUM_THREADS": "1",
        # Sampling and training take turns, so each may use every core. Ray would give them one.
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(_threads())),
    }


def _threads() -> int:
    import torch

    return torch.get_num_threads()


def _method(config: Config, schedule: Schedule) -> dict[str, object]:
    rl = config.rl
    return {
        "algorithm": {"adv_estimator": "grpo", "use_kl_in_reward": False},
        "data": {
            "train_batch_size": schedule.batch_size,
            "max_response_length": config.agent.response_tokens,
            "seed": config.seed,
        },
        "actor_rollout_ref.actor": {
            "optim.lr": rl.learning_rate,
            "ppo_mini_batch_size": schedule.mini_batch_size,
            **dict.fromkeys(("clip_ratio", "clip_ratio_low", "clip_ratio_high"), rl.clip),
            "use_kl_loss": rl.kl > 0,
            "kl_loss_coef": rl.kl,
            "kl_loss_type": "low_var_kl",
        },
        "actor_rollout_ref.rollout": {
            "n": rl.group_size,
            "temperature": config.agent.temperature,
            "calculate_log_probs": False,
            "agent": {
                "num_workers": 1,  # Each would load a judge of its own.
                "agent_loop_config_path": str(_AGENT_LOOPS),
                "default_agent_loop": "smartsearch",
            },
        },
        # We score the exported model ourselves, with the code that scores every other stage.
        "trainer": {"total_epochs": rl.epochs, "val_before_train": False, "test_freq": -1},
    }


def _files(config: Config, model: str, folder: Path) -> dict[str, object]:
    return {
        "data": {
            **dict.fromkeys(("train_files", "val_files"), str(folder / jobs.EXAMPLES)),
            "filter_overlong_prompts": False,
        },
        "actor_rollout_ref.model.path": model,
        "actor_rollout_ref.actor.checkpoint": {
            "save_contents": ["model", "optimizer", "extra", "hf_model"],
            "load_contents": ["model", "optimizer", "extra"],
        },
        "trainer": {
            "default_local_dir": str(folder / jobs.CHECKPOINTS),
            "save_freq": config.rl.save_every,
            "max_actor_ckpt_to_keep": 1,
            "logger": ["file"],
        },
        "hydra.run.dir": str(folder / "verl"),
    }


def _machine(config: Config) -> dict[str, object]:
    from smartsearch.llm.device import choose_dtype

    hardware = config.hardware
    on_cpu = hardware.device == "cpu"
    dtype = "bf16" if choose_dtype(hardware.device, hardware.precision).itemsize == 2 else "fp32"
    micro_batch = math.gcd(config.rl.group_size, hardware.micro_batch_size)
    engine = {
        "strategy": "fsdp2",
        "use_torch_compile": not on_cpu,
        "fsdp_config": {"use_torch_compile": not on_cpu, "+mixed_precision.param_dtype": dtype},
    }
    plugins = ["without_trl", "cpu_backend"] if on_cpu else ["without_trl"]
    # Ray's CPUs are tickets, not cores: verl's actors need six, however few cores there are.
    resources = {"num_cpus": 6, "+num_gpus": 1, "+object_store_memory": _OBJECT_STORE_BYTES}
    return {
        "actor_rollout_ref": {
            "model": {
                "external_lib": [f"{_PLUGIN}.{name}" for name in plugins],
                "enable_gradient_checkpointing": hardware.gradient_checkpointing,
                "use_remove_padding": False,
                "+override_config.attn_implementation": "sdpa",
            },
            "actor": {
                **engine,
                "ppo_micro_batch_size_per_gpu": micro_batch,
                "+optim.override_optimizer_config.fused": True,
            },
            "ref": {**engine, "log_prob_micro_batch_size_per_gpu": micro_batch},
            "rollout": {
                "name": jobs.CPU_ROLLOUT if on_cpu else "vllm",
                "tensor_model_parallel_size": 1,
                "log_prob_micro_batch_size_per_gpu": micro_batch,
            },
        },
        "trainer": {"device": hardware.device, "n_gpus_per_node": 1},
        "data.dataloader_num_workers": 0,
        "reward.num_workers": 0,  # Our loop brings the rewards.
        "transfer_queue.backend.SimpleStorage.num_data_storage_units": 1,
        "ray_kwargs.ray_init": {
            "+address": "local",
            "+include_dashboard": False,
            **(resources if on_cpu else {}),
        },
    }


def _lines(tree: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    for name, value in tree.items():
        key = f"+{prefix}{name[1:]}" if name.startswith("+") else prefix + name
        if isinstance(value, Mapping):
            yield from _lines(value, f"{key}.")
        else:
            yield f"{key}={json.dumps(value, ensure_ascii=False)}"
