"""Collects the cases that the report's browser shows, and reads those of evaluations."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from reporting._views import Case, Describer
from smartsearch.evaluation import Scoreboard
from smartsearch.records import EvaluationResult
from smartsearch.runs import RecordFile, stored_records

Record = TypeVar("Record")
_BLAME = {
    "no_search": "It made no search.",
    "query": "The query's fault: evidence was missing, and a better query finds it.",
    "retriever": "The retriever's fault: even the best query does not show the missing evidence.",
    "reading": "The reading's fault: all the evidence was shown.",
}
_LABELS = {"grade": "the audited log", "sft": "SFT's training data", "dpo": "DPO's training pairs"}


@dataclass(frozen=True)
class Source:
    """A stage whose records the browser shows, and how many of them it shows."""

    stage: str
    shown: int
    total: int

    @property
    def label(self) -> str:
        """The name for readers, which tells a stage's training data from its model's answers."""
        if self.stage.startswith("eval: "):
            return f"held-out answers of {self.stage.removeprefix('eval: ')}"
        return _LABELS.get(self.stage, f"training groups of {self.stage}")


class Cases:
    """The cases of one run folder. Each source gives a sample of about `size` trajectories."""

    def __init__(self, folder: Path, describer: Describer, size: int) -> None:
        self.cases: list[Case] = []
        self.sources: list[Source] = []
        self.sealed = 0  # Trajectories left out, because their questions may not be published.
        self._folder = folder
        self._describer = describer
        self._size = size

    def add(self, source: Source, cases: Sequence[Case]) -> None:
        if cases:
            self.cases += cases
            self.sources.append(source)

    def add_sample(
        self,
        stage: str,
        records: RecordFile[Record],
        to_cases: Callable[[str, Record], Iterable[Case]],
        trajectories_each: int = 1,
    ) -> None:
        """Add the cases of a random sample of a stage's records."""
        keys = sorted(sample(records.keys(), max(1, self._size // trajectories_each)))
        cases = [case for record in records.read(keys) for case in to_cases(stage, record)]
        self.add(Source(stage, len(keys), len(records)), cases)

    def add_evaluations(self, split: str, show_sealed: bool) -> None:
        """Add each scored model's answers to the held-out questions of this split."""

        def to_cases(model: str, stage: str, result: EvaluationResult) -> list[Case]:
            if result.sealed and not show_sealed:
                self.sealed += 1
                return []
            case = self._describer.case(stage, model, result, [self._describer.view("", result)])
            # Blame goes by what the agent's own searches showed, and not by what is handed over.
            if result.blame and result.trajectory.handed is None:
                case.notes.append(_BLAME[result.blame])
            if result.supported is not None:
                verb = "support" if result.supported else "do not support"
                case.notes.append(f"The passages that it read {verb} its answer.")
            return [case]

        entries = Scoreboard(self._folder).entries()
        models = {entry: scores.conditions.name for entry, scores in entries.items()}
        models.setdefault("agent", "")  # `evaluate` stores this one when it is called from Python.
        for entry, model in models.items():
            records = stored_records(self._folder / split / entry, EvaluationResult)
            self.add_sample(f"eval: {entry}", records, partial(to_cases, model))


def sample(keys: Sequence[str], count: int) -> list[str]:
    return random.Random(0).sample(keys, min(count, len(keys)))
