"""Whether this machine can do what `hardware=` asks. Each check yields its problems."""

import shutil
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from stages._build.models import use_of
from stages._config import Config

_MOST_MEMORY = 0.95  # The encoder and each process's CUDA context need the rest.


def packages(config: Config, stages: Sequence[str]) -> Iterator[str]:
    hardware = config.hardware
    needs = {
        "deepspeed": hardware.uses_zero3 and set(stages) != {"rl"},
        "vllm": hardware.sampler == "vllm" or (hardware.device == "cuda" and "rl" in stages),
    }
    for package, needed in needs.items():
        if needed and not find_spec(package):
            yield f"This hardware needs {package}, which is missing. Run scripts/install_gpu.sh."


def gpus(config: Config, stages: Sequence[str]) -> Iterator[str]:
    hardware = config.hardware
    if hardware.nodes > 1:
        if "rl" in stages and not hardware.ray_address:
            yield "RL on several nodes needs hardware.ray_address. scripts/slurm.sh sets it."
        launcher = next(iter(hardware.on_each_node), None)
        if set(stages) != {"rl"} and not (launcher and shutil.which(launcher)):
            yield f"Several nodes need a command in hardware.on_each_node, and {launcher} is none."
    if hardware.device == "cuda":
        import torch

        if (found := torch.cuda.device_count()) < hardware.ranks:
            yield (
                f"hardware.ranks={hardware.ranks} needs as many GPUs, and PyTorch finds {found}. "
                "Choose hardware=cpu, gpu, gpu4 or gpu8."
            )


def batches(config: Config, stages: Sequence[str]) -> Iterator[str]:
    rl, world = config.rl, config.hardware.world_size
    sizes = {
        "judge": ("distill.train.batch_size", config.distill.train.batch_size),
        "sft": ("sft.train.batch_size", config.sft.train.batch_size),
        "dpo": ("dpo.train.batch_size", config.dpo.train.batch_size),
        "rl": ("rl.mini_batch_size x rl.group_size", rl.mini_batch_size * rl.group_size),
    }
    for setting, size in (sizes[stage] for stage in stages):
        if size % world:
            yield f"{setting} is {size}, which does not divide among {world} ranks."


def memory_shares(config: Config) -> Iterator[str]:
    """The judge and the rewriter run beside the policy, and the judge beside the teacher."""
    if config.hardware.sampler != "vllm":
        return
    # For each kind of judge that is a local model: whose weights it has, and whose share.
    servers: dict[str, tuple[str, str]]
    servers = {"student": ("student", "judge"), "local": ("judge", use_of("judge", config))}
    if config.teacher.kind == "local":
        servers["teacher"] = ("teacher", "teacher")
    kinds = [config.judge.kind, *[config.labeller] * (config.correctness == "judge")]
    judges = dict(servers[kind] for kind in kinds if kind in servers)
    teacher = dict([servers["teacher"]] if "teacher" in servers else [])
    rewriters: dict[str, dict[str, str]] = {"local": {"rewriter": "judge"}, "teacher": teacher}
    beside_policy = {"policy": "policy", **judges, **rewriters.get(config.rewriter.kind, {})}
    together = (list(beside_policy.values()), list({**teacher, **judges}.values()))
    for uses in together:
        if (
            total := round(sum(getattr(config.hardware.memory, u) for u in uses), 3)
        ) > _MOST_MEMORY:
            yield (
                f"The {' and the '.join(uses)} run together, and their shares in hardware.memory "
                f"come to {total}. Keep that to {_MOST_MEMORY}, or use judge=student."
            )
