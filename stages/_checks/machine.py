"""Whether the machine can run a config: its packages, its GPUs, and each GPU's memory.

The memory is an estimate from the models' configs, at the longest sequence that the limits allow.
"""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from smartsearch.llm import Shape
from smartsearch.train import PROMPT_TOKENS, prefill_tokens
from stages._build.models import use_of
from stages._config import TrainingConfig

_GIB = 2**30
_MOST_MEMORY = 0.95  # The encoder and each process's CUDA context need the rest.
_WORKSPACE = 2 * _GIB  # A server's activations and graphs, or a trainer's buffers.
_TRAINED_BYTES = 16  # For each parameter: its weight, its gradient and Adam's two moments.
_RESTING_BYTES = 12  # Those of them that stay between updates.
_BF16_BYTES = 2
_LOGIT_BYTES = 6  # In bf16, with their gradient and one copy.


def packages(config: TrainingConfig, stages: Sequence[str]) -> Iterator[str]:
    hardware = config.hardware
    needs = {
        "deepspeed": hardware.uses_zero3 and set(stages) != {"rl"},
        "vllm": hardware.sampler == "vllm" or (hardware.device == "cuda" and "rl" in stages),
    }
    for package, needed in needs.items():
        if needed and not find_spec(package):
            yield f"This hardware needs {package}, which is missing. Run scripts/install_gpu.sh."


def gpus(config: TrainingConfig, stages: Sequence[str]) -> Iterator[str]:
    hardware = config.hardware
    if hardware.nodes > 1:
        if "rl" in stages and not hardware.ray_address:
            yield "RL on several nodes needs hardware.ray_address. scripts/slurm.sh sets it."
        launcher = next(iter(hardware.on_each_node), None)
        if set(stages) != {"rl"} and not (launcher and shutil.which(launcher)):
            yield f"Several nodes need a command in hardware.on_each_node, and {launcher} is none."
    if hardware.device == "cuda":
        import torch

        found = torch.cuda.device_count()
        if found < hardware.ranks:
            yield (
                f"hardware.ranks={hardware.ranks} needs as many GPUs, and PyTorch finds {found}. "
                "Choose hardware=cpu, gpu, gpu4 or gpu8."
            )


def batch_sizes(config: TrainingConfig, stages: Sequence[str]) -> Iterator[str]:
    rl, world = config.rl, config.hardware.world_size
    sizes = {
        "judge": ("distill.train.batch_size", config.distill.train.batch_size),
        "sft": ("sft.train.batch_size", config.sft.train.batch_size),
        "dpo": ("dpo.train.batch_size", config.dpo.train.batch_size),
        "rl": ("rl.mini_batch_size x rl.group_size", rl.mini_batch_size * rl.group_size),
    }
    batches = [sizes[stage] for stage in stages]
    if "judge" in stages and config.distill.encoder:
        batches.append(
            ("distill.encoder_train.batch_size", config.distill.encoder_train.batch_size)
        )
    for setting, size in batches:
        if size % world:
            yield f"{setting} is {size}, which does not divide among {world} ranks."


def _servers(config: TrainingConfig) -> tuple[dict[str, str], dict[str, str]]:
    """Return the vLLM servers that run beside the policy, and those that run with the teacher.

    Each maps the role whose weights it serves to the share of `hardware.memory` that it takes.
    """
    teacher = {"teacher": "teacher"} if config.teacher.kind == "local" else {}
    by_judge_kind: dict[str, dict[str, str]] = {
        "student": {"student": "judge"},
        "local": {"judge": use_of("judge", config)},
        "teacher": teacher,
    }
    judges = by_judge_kind.get(config.judge.second_opinion or config.judge.kind, {})
    if config.correctness == "judge":
        judges = judges | by_judge_kind.get(config.labeller, {})

    def server_of(role: str) -> dict[str, str]:
        by_kind = {"local": {role: "judge"}, "teacher": teacher}
        return by_kind.get(getattr(config, role).kind, {})

    with_both = judges | server_of("summariser") | server_of("reader")
    return with_both | server_of("rewriter"), teacher | with_both


def memory_shares(config: TrainingConfig) -> Iterator[str]:
    if config.hardware.sampler != "vllm":
        return
    beside_policy, with_teacher = _servers(config)
    for uses in (["policy", *beside_policy.values()], list(with_teacher.values())):
        total = round(sum(getattr(config.hardware.memory, use) for use in uses), 3)
        if total > _MOST_MEMORY:
            yield (
                f"The {' and the '.join(uses)} run together, and their shares in hardware.memory "
                f"come to {total}. Keep that to {_MOST_MEMORY}, or use judge=student."
            )


@dataclass(frozen=True)
class Need:
    """The bytes that one phase of a run needs on each GPU, and the bytes that it has."""

    what: str
    needed: float
    room: float
    advice: str

    def __str__(self) -> str:
        return f"{self.what} needs about {self.needed / _GIB:.0f} of {self.room / _GIB:.0f} GiB"


def gpu_memory(needs: Sequence[Need]) -> Iterator[str]:
    return (f"{n} on each GPU. {n.advice}." for n in needs if n.needed > n.room)


def memory_needs(
    config: TrainingConfig, stages: Sequence[str], policy: str, shape_of: Callable[[str], Shape]
) -> list[Need]:
    """Estimate the memory of each server and each trainer, on GPUs."""
    size = _gpu_bytes(config) if config.hardware.device == "cuda" else None
    if not size:
        return []
    served = _served(config, stages, policy) if config.hardware.sampler == "vllm" else {}
    return [
        *(_serving(config, use, model, shape_of(model), size) for use, model in served.items()),
        *(need for stage in stages for need in _training(config, stage, policy, shape_of, size)),
    ]


def _gpu_bytes(config: TrainingConfig) -> float | None:
    import torch

    gpus = range(min(torch.cuda.device_count(), config.hardware.ranks))
    if gpus:
        return float(min(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus))
    return config.hardware.gpu_gib * _GIB if config.hardware.gpu_gib else None


def _served(config: TrainingConfig, stages: Sequence[str], policy: str) -> Mapping[str, str]:
    """Return the model that takes each share of `hardware.memory` in these stages."""
    models = {
        "student": str(config.student or config.distill.model),
        "judge": config.judge.model,
        "teacher": config.teacher.model,
        "rewriter": config.rewriter.model,
        "summariser": config.summariser.model,
        "reader": config.reader.model,
    }
    beside_policy, with_teacher = _servers(config)
    servers = beside_policy | (with_teacher if {"sft", "judge"} & set(stages) else {})
    if "judge" in stages and config.labeller == "local":
        servers["judge"] = use_of("judge", config)
    others = {share: str(models[role]) for role, share in servers.items() if models[role]}
    return {"policy": policy} | others


def _serving(config: TrainingConfig, use: str, model: str, shape: Shape, size: float) -> Need:
    """Estimate a vLLM server, which starts only if the longest sequence fits its cache."""
    hardware = config.hardware
    values = shape.parameters + shape.window(config.longest_context) * shape.cached_values
    split = hardware.gpus_per_copy(use, shape)
    needed = values * (4 if hardware.precision == "fp32" else _BF16_BYTES) / split + _WORKSPACE
    advice = f"Raise hardware.memory.{use}"
    if use == "policy":
        advice += " or hardware.tensor_parallel"
    room = getattr(hardware.memory, use) * size
    return Need(f"Serving {model} as the {use}", needed, room, f"{advice}, or use more GPUs")


def _training(
    config: TrainingConfig, stage: str, policy: str, shape_of: Callable[[str], Shape], size: float
) -> Iterator[Need]:
    """Estimate a stage's trainer and, in RL, the sampler that takes turns with it."""
    hardware = config.hardware
    is_rl = stage == "rl"
    shape = shape_of(config.distill.model if stage == "judge" else policy)
    section = "distill" if stage == "judge" else stage
    settings = getattr(config, section)
    rank = getattr(settings, "lora_rank", 0)
    tokens = PROMPT_TOKENS + config.agent.response_tokens
    if stage == "judge":
        tokens += config.judge.max_tokens
    if not is_rl:
        tokens = min(tokens, settings.train.max_tokens)
    tokens *= hardware.micro_batch_size * (2 if stage == "dpo" else 1)

    frozen = _BF16_BYTES if hardware.uses_zero3 or is_rl else 4
    shard = shape.parameters / hardware.world_size
    state = shard * (frozen if rank else _TRAINED_BYTES)
    # With checkpointing a layer keeps its input alone. TRL never holds all the logits.
    inner = 17 * shape.hidden_size + 3 * shape.intermediate_size
    kept = shape.hidden_size if hardware.gradient_checkpointing else inner
    activations = tokens * _BF16_BYTES * (shape.num_hidden_layers * kept + inner)
    if is_rl and not hardware.fused_logits:
        activations += tokens * shape.vocab_size * _LOGIT_BYTES
    others = 0.0
    if is_rl and hardware.sampler == "vllm":
        beside_policy, _ = _servers(config)
        others = size * sum(getattr(hardware.memory, use) for use in beside_policy.values())

    limit = "agent.response_tokens" if is_rl else f"{section}.train.max_tokens"
    adapter = "" if rank or stage == "judge" else f"set {section}.lora_rank, "
    advice = f"Use more GPUs, {adapter}or lower {limit} or hardware.micro_batch_size"
    room = _MOST_MEMORY * size
    yield Need(f"Training {section}", state + activations + others + _WORKSPACE, room, advice)
    if is_rl:  # Offloaded weights come back to be copied into the sampler.
        resting = state if rank else shard * (4 if hardware.offload else _RESTING_BYTES)
        needed = hardware.memory.policy * size + resting + others
        if config.rl.credit == "information_gain":
            needed += prefill_tokens(shape) * shape.vocab_size * _LOGIT_BYTES
        yield Need(
            "Sampling in rl", needed, room, "Lower hardware.memory.policy, or set hardware.offload"
        )
