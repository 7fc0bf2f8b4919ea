"""Which of a trainer's checkpoints count. One that a kill cut short is never among them."""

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
    """Steps, where 0 stands for the starting model. Training was seen to go on well from `good`."""

    last: int = 0
    good: int = 0
    best: int = 0
    best_score: float | None = None
    format: int = FORMAT


class Checkpoints:
    def __init__(self, training: Path) -> None:
        self._training = training
        self._file = training / _FILE
        self.kept = read_versioned(self._file, Kept, FORMAT) if self._file.exists() else Kept()

    def folder(self, step: int) -> Path:
        return self._on_disk()[step]

    def weights(self, step: int) -> Path:
        """What transformers loads, or for an adapter what PEFT does."""
        verls = self.folder(step) / "actor/huggingface"
        return verls if verls.exists() else self.folder(step)

    def add(self, step: int, score: float | None = None) -> None:
        """With no score, or an equal one, the later checkpoint is the better."""
        kept = self.kept
        kept.last = step
        if score is None or kept.best_score is None or score >= kept.best_score:
            kept.best, kept.best_score = step, score
        self._save()

    def trust_last(self) -> None:
        if self.kept.good != self.kept.last:
            self.kept.good = self.kept.last
            self._save()

    def fall_back(self) -> None:
        """A rerun resumes from the last good checkpoint."""
        kept = self.kept
        kept.last = kept.good
        if kept.best > kept.good:
            kept.best, kept.best_score = kept.good, None
        self._save()

    def rewind(self) -> None:
        """Forgets the steps after the last checkpoint, which are about to be taken again."""
        last, history = self.kept.last, self._training / jobs.HISTORY
        if history.exists():
            os.truncate(history, sum(map(len, history.read_bytes().splitlines(True)[:last])))
        RecordFile(self._training / jobs.GROUPS, Group).drop_from(group_key(last + 1, ""))
        self._save()

    def _save(self) -> None:
        write_json(self._file, self.kept)
        for step, folder in self._on_disk().items():
            if step not in (self.kept.last, self.kept.good, self.kept.best):
                shutil.rmtree(folder)

    def _on_disk(self) -> dict[int, Path]:
        folders = (self._training / jobs.CHECKPOINTS).glob("*/")
        return {int(name[1]): f for f in folders if (name := _NAME.fullmatch(f.name))}


def group_key(step: int, name: str) -> str:
    return f"{step:06}/{name}"


def check_export(folder: Path, auto_class: str) -> None:
    model, report = load_pretrained(auto_class, str(folder), output_loading_info=True)
    broken = [name for name, weight in model.named_parameters() if not weight.isfinite().all()]
    if faults := [*report["missing_keys"], *broken]:
        raise SmartSearchError(f"In {folder}, {faults[0]} is missing or not finite.")
