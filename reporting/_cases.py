"""Collects the cases that the report's browser shows, and reads those of audits and evaluations."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from judge import Finding
from reporting._views import Case, Describer, SearchView, TrajectoryView
from smartsearch.base import Spool, reading
from smartsearch.evaluation import Scoreboard
from smartsearch.records import EvaluationResult
from smartsearch.runs import RecordFile, our_json_path, stored_records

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

    def add_sample(
        self,
        stage: str,
        records: RecordFile[Record],
        to_cases: Callable[[str, Record], Iterable[Case]],
        trajectories_each: int = 1,
    ) -> None:
        """Add the cases of a random sample of a stage's records."""
        keys = sorted(_sample(records.keys(), max(1, self._size // trajectories_each)))
        cases = [case for record in records.read(keys) for case in to_cases(stage, record)]
        self._add(Source(stage, len(keys), len(records)), cases)

    def add_evaluations(self, split: str, show_sealed: bool) -> None:
        """Add each scored model's answers to the held-out questions of this split."""

        def to_cases(stage: str, result: EvaluationResult) -> list[Case]:
            if result.sealed and not show_sealed:
                self.sealed += 1
                return []
            view = self._describer.view("", result)
            note = _BLAME[result.blame] if result.blame else ""
            return [self._describer.case(stage, result, [view], note)]

        for entry in Scoreboard(self._folder).entries():
            records = stored_records(self._folder / split / entry, EvaluationResult)
            self.add_sample(f"eval: {entry}", records, to_cases)

    def add_audit(self, summary: Mapping[str, Any]) -> None:
        """Add a sample of the audited trajectories, and all that the summary gives as examples."""
        findings = Spool(_findings(self._folder))  # A large audit's findings stay on disk.
        places: dict[str, list[int]] = {}
        for place, finding in enumerate(findings):
            places.setdefault(finding.trajectory, []).append(place)
        shown = set(_sample(list(places), self._size))
        for cause in summary.get("causes", ()):
            shown.update(example["trajectory"] for example in cause["examples"])
        chosen = (places[name] for name in places if name in shown)
        cases = [self._audit_case([findings[place] for place in each]) for each in chosen]
        self._add(Source("grade", len(cases), len(places)), cases)

    def _audit_case(self, findings: Sequence[Finding]) -> Case:
        searches = [
            SearchView(
                finding.query,
                finding.status,
                finding.explanation,
                self._describer.passages.add(finding.passages),
                probability=finding.probability,
                repeats=finding.repeats,
                causes=finding.causes,
                better=finding.better_query,
            )
            for finding in sorted(findings, key=lambda finding: finding.round)
        ]
        last = findings[-1]
        name = last.trajectory
        view = TrajectoryView(name, searches, last.answer, last.correct, id=name)
        return Case("grade", last.question, [view], history=last.history or ())

    def _add(self, source: Source, cases: Sequence[Case]) -> None:
        if cases:
            self.cases += cases
            self.sources.append(source)


def _sample(keys: Sequence[str], count: int) -> list[str]:
    return random.Random(0).sample(keys, min(count, len(keys)))


def _findings(folder: Path) -> Iterator[Finding]:
    """Read an audit's failed searches and its verdicts."""
    decoder = msgspec.json.Decoder(Finding)
    for name in ("failures.jsonl", "verdicts.jsonl"):
        path = our_json_path(folder / name, Finding)
        if path.exists():
            with path.open("rb") as file, reading(path):
                yield from map(decoder.decode, file)
