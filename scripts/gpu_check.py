"""Prints pass, fail or not installed for each path that needs a GPU. Exits 0 if all pass.

Each path is a real command on a tiny Qwen2, and one that fails does not hold up the others.
"""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp

import torch

from smartsearch._base import say
from smartsearch._base.console import use_terminal
from smartsearch._lab.small_model import save_small_model
from stages._cli.loading import load_config

_PLAIN = ("hardware.sampler=local", "hardware.flash_attention=false")
_ONE_PROCESS = (*_PLAIN, "hardware.zero3=false", "hardware.ranks=1", "hardware.nodes=1")
_BRIEF = ("sft.train.epochs=1", "data.world.eval=2")


@dataclass(frozen=True)
class Check:
    name: str
    packages: Sequence[str]
    module: str
    overrides: Sequence[str]


def checks(folder: Path) -> Iterator[Check]:
    first = f"from_run={folder / '0'}"
    trained = f"model.path={folder / '0/sft/model'}"
    yield Check("SFT in one process, and the local sampler", (), "stages.sft", _ONE_PROCESS)
    yield Check("the E5 encoder", (), "stages.evaluate", ("retriever=e5", "retriever_only=true"))
    yield Check("the vLLM sampler", ("vllm",), "stages.evaluate", (trained,))
    yield Check("SFT under ZeRO-3", ("deepspeed",), "stages.sft", (*_PLAIN, *_BRIEF))
    flash = (_PLAIN[0], *_BRIEF)
    yield Check("FlashAttention-2", ("deepspeed", "flash_attn"), "stages.sft", flash)
    yield Check("LoRA DPO under ZeRO-3", ("deepspeed",), "stages.dpo", (*_PLAIN, first))
    examples_of: tuple[str, ...] = (
        "distill.train.learning_rate=1e-2",
        "distill.train.epochs=5",
        "judge=student",
    )
    examples_of += ("distill.train.batch_size=8", "distill.test_rounds=8")
    yield Check(
        "distillation, and the student on vLLM", ("deepspeed", "vllm"), "judge.distill", examples_of
    )
    rl = (trained, "rl.epochs=2", "rl.save_every=1", "rl.valid_questions=4", "rl.group_size=8")
    yield Check("RL on verl and vLLM", ("vllm",), "stages.rl", rl)
    student = ("judge=student", f"judge.path={folder / '6/judge/model'}", "max_outage_rate=0.9")
    yield Check(
        "RL with the judge on the same GPUs", ("deepspeed", "vllm"), "stages.rl", rl + student
    )


def outcome(check: Check, settings: Sequence[str], folder: Path, on_gpu: bool) -> str:
    missing = [package for package in check.packages if not find_spec(package)]
    if missing := missing + ["a GPU"] * (on_gpu and not torch.cuda.is_available()):
        return f"not installed ({', '.join(missing)})"
    command = [sys.executable, "-m", check.module, *settings, *check.overrides, f"run_dir={folder}"]
    with (log := folder.with_suffix(".log")).open("w") as output:
        done = subprocess.run(command, stdout=output, stderr=subprocess.STDOUT, check=False)
    return f"fail (see {log})" if done.returncode else "pass"


def main(overrides: list[str]) -> None:
    if not any(override.startswith("hardware=") for override in overrides):
        overrides = ["hardware=gpu", *overrides]
    folder = Path(mkdtemp(prefix="smartsearch-gpu-check-"))
    model = save_small_model(folder / "model", "qwen2", extra_logits=124, width=128)
    settings = ["+exp=tiny", f"model.path={model}", "sft.train.learning_rate=5e-3", *overrides]
    on_gpu = load_config("pipeline", settings).hardware.device == "cuda"
    passed = []
    for number, check in enumerate(checks(folder)):
        result = outcome(check, settings, folder / str(number), on_gpu)
        say(f"{check.name:45}{result}")
        passed.append(result == "pass")
    sys.exit(not all(passed))


if __name__ == "__main__":
    use_terminal()
    main(sys.argv[1:])
