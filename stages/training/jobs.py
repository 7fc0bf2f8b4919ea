"""The frozen files that tell a trainer's process what to do. It never reads Hydra's config."""

from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
from msgspec.structs import replace

from stages.wiring.config import Config, HardwareConfig, TrainConfig

JOB, EXAMPLES, HISTORY, GROUPS = "job.json", "examples.jsonl", "history.jsonl", "groups.jsonl"
EXPORT, CHECKPOINTS, LOG = "export", "checkpoints", "trainer.log"
FAILURE, LATEST_HISTORY = "failure.txt", "latest_history.jsonl"
FOLDER_VARIABLE = "SMARTSEARCH_JOB"
CPU_ROLLOUT = "smartsearch_cpu"


class Preference(msgspec.Struct, frozen=True):
    beta: float
    lora_rank: int


class TrlJob(msgspec.Struct, frozen=True):
    """DPO with LoRA where it has a `preference`, and otherwise a full fine-tune."""

    model: str
    train: TrainConfig
    hardware: HardwareConfig
    seed: int
    preference: Preference | None = None


class RlJob(msgspec.Struct, frozen=True):
    model: str
    config: Config

    @classmethod
    def read(cls, folder: Path) -> "RlJob":
        return msgspec.json.decode((folder / JOB).read_bytes(), type=cls)

    def config_beside_the_policy(self) -> Config:
        """The process that judges is given no GPU by Ray."""
        return replace(self.config, hardware=replace(self.config.hardware, device="cpu"))


def report_failure(folder: Path, message: str) -> None:
    """Makes the parent stop the trainer. The rename keeps it from reading half a message."""
    partial = folder / f"{FAILURE}.partial"
    partial.write_text(message)
    partial.replace(folder / FAILURE)


def read_history(folder: Path, file: str = HISTORY) -> list[dict[str, Any]]:
    """The trainer's figures for each step so far. Its last line may still be in the writing."""
    path = folder / file
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [msgspec.json.decode(line) for line in lines]


def describe_change(folder: Path, figure: str, label: str) -> str:
    """A figure's mean over the first and the last third of training. Single steps are noisy."""
    values = [row["data"][figure] for row in read_history(folder)]
    if len(values) == 1:
        return f"{label}: {values[0]:.3f} (1 step)"
    third = max(1, len(values) // 3)
    first, last = fmean(values[:third]), fmean(values[-third:])
    return f"{label}: {first:.3f} early, {last:.3f} late ({len(values)} steps)"
