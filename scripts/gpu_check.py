"""Runs each GPU path on a tiny Qwen2, and the benchmarks, within ten minutes in all.

Each part is a process of its own, so one that fails holds up no other. The figures go to
`gpu_check.json` after each part. It exits 0 if all pass.
"""

import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp

import torch

from smartsearch.base import say
from smartsearch.base._console import use_terminal
from smartsearch.lab._small_model import save_small_model
from smartsearch.runs._children import child_process
from smartsearch.runs._stored import read_json, write_json
from smartsearch.train import read_history, training_folder
from smartsearch.train._rl_metrics import LOGPROB_GAP
from stages._cli.loading import load_config

_SECONDS = float(os.environ.get("GPU_CHECK_SECONDS", "570"))
_LOCAL_SAMPLER = "hardware.sampler=local"
_PLAIN = (_LOCAL_SAMPLER, "hardware.flash_attention=false")
_ONE_PROCESS = (*_PLAIN, "hardware.zero3=false", "hardware.ranks=1", "hardware.nodes=1")
_BRIEF = ("sft.train.epochs=1", "data.world.eval=2")
_PACKAGES = ("torch", "transformers", "trl", "deepspeed", "flash_attn", "vllm", "verl")
_LINES_KEPT = 12
# Rounding stays below this gap. RL's rates are so high that a sampler with old weights exceeds it.
_LARGEST_GAP = 0.05


@dataclass(frozen=True)
class Check:
    """One part of the check, and the packages that it needs.

    `command` is a module, or a script of this folder. What a script prints is kept.
    """

    name: str
    packages: Sequence[str]
    command: str
    overrides: Sequence[str]


def checks(folder: Path) -> Iterator[Check]:
    """Yield the parts, the most telling first, in case the time runs out."""
    # Each part runs in a folder named by its number, where later ones find its model.
    sft = folder / "1"
    student = folder / "8/judge/model"
    trained = f"model.path={sft / 'sft/model'}"
    brief = ("rl.epochs=3", "rl.save_every=1", "rl.valid_questions=4", "rl.group_size=8")
    rl = (trained, *brief, "rl.learning_rate=1e-3", f"watch.max_logprob_gap={_LARGEST_GAP}")
    yield Check(
        "the local sampler's speed", (), "benchmark_rollouts.py", (*_ONE_PROCESS, "data.limit=8")
    )
    yield Check("SFT in one process", ("trl",), "stages.sft", _ONE_PROCESS)
    yield Check("DPO in one process", ("trl",), "stages.dpo", (*_ONE_PROCESS, f"from_run={sft}"))
    yield Check("RL on verl and vLLM", ("verl", "vllm"), "stages.rl", rl)
    yield Check("the vLLM sampler", ("vllm",), "stages.evaluate", (trained,))
    lora = (*rl, "rl.lora_rank=8", "rl.learning_rate=1e-2")
    yield Check("RL with LoRA", ("verl", "vllm"), "stages.rl", lora)
    flash = (_LOCAL_SAMPLER, *_BRIEF)
    yield Check(
        "SFT under ZeRO-3, with any FlashAttention", ("trl", "deepspeed"), "stages.sft", flash
    )
    yield Check(
        "DPO under ZeRO-3", ("trl", "deepspeed"), "stages.dpo", (*_PLAIN, f"from_run={sft}")
    )
    training = [
        f"distill.train.{key}" for key in ("learning_rate=1e-2", "epochs=5", "batch_size=8")
    ]
    distil = (*training, "judge=student", "distill.test_rounds=8")
    yield Check("a student, on vLLM", ("trl", "deepspeed", "vllm"), "judge.distill", distil)
    judged = (*rl, "judge=student", f"judge.path={student}", "max_outage_rate=0.9")
    yield Check(
        "RL with the judge on the same GPUs", ("verl", "deepspeed", "vllm"), "stages.rl", judged
    )
    # Last, since it alone downloads a model.
    yield Check(
        "the E5 encoder", ("faiss",), "stages.evaluate", ("retriever=e5", "retriever_only=true")
    )


def attempt(
    check: Check, settings: Sequence[str], folder: Path, seconds: float
) -> dict[str, object]:
    """Run one part for at most `seconds`, and return its figures."""
    missing = [package for package in check.packages if not find_spec(package)]
    if missing:
        return {"result": f"not installed ({', '.join(missing)})"}
    log = folder.with_suffix(".log")
    is_script = check.command.endswith(".py")
    program = [str(Path(__file__).with_name(check.command))] if is_script else ["-m", check.command]
    command = [sys.executable, *program, *settings, *check.overrides, f"run_dir={folder}"]
    began = time.monotonic()
    status = None
    if seconds > 0:
        with child_process(command, log) as child, suppress(subprocess.TimeoutExpired):
            status = child.wait(seconds)
    if status is None:
        return {"result": "out of time"}
    scores = read_json(folder / "metrics.json")
    steps = [row["data"] for row in read_history(training_folder(folder / "rl"))]
    return {
        "result": f"fail (see {log})" if status else _weight_sync_fault(steps) or "pass",
        "logprob_gaps": [step.get(LOGPROB_GAP) for step in steps],
        "seconds": round(time.monotonic() - began, 1),
        "em": {name: entry["em"] for name, entry in scores.items() if "em" in entry},
        "output": log.read_text().splitlines()[-_LINES_KEPT:] if status or is_script else [],
    }


def _weight_sync_fault(steps: Sequence[Mapping[str, float]]) -> str | None:
    """Return why RL's steps do not show that the sampler follows the trainer, if they do not."""
    if not all(step.get(LOGPROB_GAP, math.inf) <= _LARGEST_GAP for step in steps):
        return "fail (the sampler's log-probs are not the trainer's)"
    if steps and not any(step["actor/grad_norm"] for step in steps[:-1]):
        return "fail (no update came before the last step, so the weight sync was not tried)"
    return None


def main(overrides: list[str]) -> None:
    deadline = time.monotonic() + _SECONDS
    if not any(override.startswith("hardware=") for override in overrides):
        overrides = ["hardware=gpu", *overrides]
    gpus = [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())]
    if load_config("pipeline", overrides).hardware.device == "cuda" and not gpus:
        sys.exit("PyTorch finds no GPU. With hardware=cpu, the same parts run without one.")
    folder = Path(mkdtemp(prefix="smartsearch-gpu-check-"))
    model = save_small_model(folder / "model", "qwen2", extra_logits=124, width=128)
    settings = ["+exp=tiny", f"model.path={model}", "sft.train.learning_rate=5e-3", *overrides]
    versions = {name: version(name) for name in _PACKAGES if find_spec(name)}
    parts: dict[str, dict[str, object]] = {}
    path = Path(os.environ.get("GPU_CHECK_FILE", "gpu_check.json"))
    for number, check in enumerate(checks(folder)):
        seconds_left = deadline - time.monotonic()
        parts[check.name] = attempt(check, settings, folder / str(number), seconds_left)
        say(f"{check.name:45}{parts[check.name]['result']}")
        write_json(path, {"format": 1, "gpus": gpus, "versions": versions, "parts": parts})
    say(f"The figures are in {path}")
    sys.exit(any(part["result"] != "pass" for part in parts.values()))


if __name__ == "__main__":
    use_terminal()
    main(sys.argv[1:])
