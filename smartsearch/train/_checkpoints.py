"""Keeps track of a trainer's checkpoints. One that a kill cut short never counts."""

import os
import re
import shutil
from pathlib import Path

import msgspec

from smartsearch.base import SmartSearchError
from smartsearch.llm._checkpoints import load_pretrained
from smartsearch.records import Group
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._stored import read_versioned, write_json
from smartsearch.train import _jobs as jobs

FORMAT = 1
_FILE = "checkpoints.json"
_NAME = re.compile(r"(?:checkpoint-|global_step_)(\d+)")  # TRL's, and verl's.


class Kept(msgspec.Struct):
    """The steps whose checkpoints are kept, where 0 stands for the starting model.

    `good` is the latest one from which training was seen to go on well.
    """

    last: int = 0
    good: int = 0
    best: int = 0
    best_score: float | None = None
    format: int = FORMAT


class Checkpoints:
    """The checkpoints in a training's folder. All but the last, good and best are deleted."""

    def __init__(self, training: Path) -> None:
        self._training = training
        self._file = training / _FILE
        self.kept = read_versioned(self._file, Kept, FORMAT) if self._file.exists() else Kept()

    def folder(self, step: int) -> Path:
        return self._on_disk()[step]

    def weights(self, step: int) -> Path:
        """Return the folder that transformers loads, or PEFT for an adapter."""
        verl_weights = self.folder(step) / "actor/huggingface"
        return verl_weights if verl_weights.exists() else self.folder(step)

    def add(self, step: int, score: float | None = None) -> None:
        """Note a whole checkpoint. With no score, or an equal one, the later one is the better."""
        kept = self.kept
        kept.last = step
        if score is None or kept.best_score is None or score >= kept.best_score:
            kept.best, kept.best_score = step, score
        self._save()

    def trust_last(self) -> None:
        """Mark the last checkpoint as good."""
        if self.kept.good != self.kept.last:
            self.kept.good = self.kept.last
            self._save()

    def fall_back(self) -> None:
        """Give up all after the last good checkpoint, so that a rerun resumes from there."""
        kept = self.kept
        kept.last = kept.good
        if kept.best > kept.good:
            kept.best, kept.best_score = kept.good, None
        self._save()

    def rewind(self) -> None:
        """Forget the steps after the last checkpoint, which are about to be taken again."""
        last = self.kept.last
        history = self._training / jobs.HISTORY
        if history.exists():
            lines = history.read_bytes().splitlines(keepends=True)
            os.truncate(history, sum(len(line) for line in lines[:last]))
        RecordFile(self._training / jobs.GROUPS, Group).drop_from(group_key(last + 1, ""))
        self._save()

    def _save(self) -> None:
        write_json(self._file, self.kept)
        for step, folder in self._on_disk().items():
            if step not in (self.kept.last, self.kept.good, self.kept.best):
                shutil.rmtree(folder)

    def _on_disk(self) -> dict[int, Path]:
        by_step = {}
        for folder in (self._training / jobs.CHECKPOINTS).glob("*/"):
            if match := _NAME.fullmatch(folder.name):
                by_step[int(match[1])] = folder
        return by_step


def group_key(step: int, name: str) -> str:
    """Return a key for a stored group, which sorts by its step."""
    return f"{step:06}/{name}"


def check_export(folder: Path, auto_class: str) -> None:
    """Check that an exported model loads, with all its weights present and finite."""
    model, report = load_pretrained(auto_class, str(folder), output_loading_info=True)
    broken = [name for name, weight in model.named_parameters() if not weight.isfinite().all()]
    faults = [*report["missing_keys"], *broken]
    if faults:
        raise SmartSearchError(f"In {folder}, the weight {faults[0]} is missing or not finite.")
