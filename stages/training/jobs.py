"""The frozen files that tell a trainer's process what to do. It never reads Hydra's config."""

from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from stages.wiring.config import Config, HardwareConfig, TrainConfig

JOB, EXAMPLES, HISTORY, GROUPS = "job.json", "examples.jsonl", "history.jsonl", "groups.jsonl"
EXPORT, CHECKPOINTS, LOG = "export", "checkpoints", "trainer.log"
FAILURE = "failure.txt"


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


def read_history(folder: Path) -> list[dict[str, Any]]:
    """The trainer's figures for each step so far. Its last line may still be in the writing."""
    path = folder / HISTORY
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [msgspec.json.decode(line) for line in lines]


def describe_change(folder: Path, figure: str, label: str) -> str:
    """A figure's mean over the first and the last third of training. Single steps are noisy."""
    values = [row["data"][figure] for row in read_history(folder)]
    third = max(1, len(values) // 3)
    first, last = fmean(values[:third]), fmean(values[-third:])
    return f"{label}: {first:.3f} early, {last:.3f} late ({len(values)} steps)"
