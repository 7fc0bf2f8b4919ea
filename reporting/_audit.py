"""Turns an audit's files into cases: one for each trajectory, whether it searched or not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from judge import Finding
from judge._audit.trajectories import TRAJECTORIES, AuditedTrajectory
from reporting._cases import Source, sample
from reporting._views import Case, PassageTable, SearchView, TrajectoryView
from smartsearch.base import Spool, reading
from smartsearch.runs import our_json_path, read_report

Row = TypeVar("Row")
_NO_RESULTS = "The log has no results for this query, so it was not graded."


class StoredAudit:
    """The findings and trajectories in an audit's folder. A large audit's stay on disk.

    An audit of an earlier release has no `trajectories`, and its findings are all that is known.
    """

    def __init__(self, folder: Path) -> None:
        self.summary = read_report(folder / "summary.json")
        self.trajectories = Spool(_read(folder / TRAJECTORIES, AuditedTrajectory))
        self.log_names = _short_names(row.log for row in self.trajectories)
        self._findings = Spool(_read(folder / "failures.jsonl", Finding))
        for finding in _read(folder / "verdicts.jsonl", Finding):
            self._findings.append(finding)
        self._finding_places: dict[str, list[int]] = defaultdict(list)
        for place, finding in enumerate(self._findings):
            self._finding_places[finding.trajectory].append(place)

    @property
    def unlisted(self) -> int:
        """How many trajectories the audit counted, and stored nothing about."""
        stored = len(self.trajectories) or len(self._finding_places)
        return int(self.summary.get("trajectories", stored)) - stored

    def cases(self, size: int, passages: PassageTable) -> tuple[Source, list[Case]]:
        """Return a sample of the trajectories, with all that the summary gives as examples."""
        places = {row.trajectory: place for place, row in enumerate(self.trajectories)}
        names = list(places or self._finding_places)
        shown = set(sample(names, size))
        for cause in self.summary.get("causes", ()):
            shown.update(example["trajectory"] for example in cause["examples"])

        cases = []
        for name in filter(shown.__contains__, names):
            findings = [self._findings[place] for place in self._finding_places.get(name, ())]
            if places:
                cases.append(self._case(self.trajectories[places[name]], findings, passages))
            else:
                cases.append(_case_of_findings(findings, passages))
        return Source("grade", len(cases), len(names)), cases

    def _case(
        self, row: AuditedTrajectory, findings: Sequence[Finding], passages: PassageTable
    ) -> Case:
        view = TrajectoryView(
            row.trajectory,
            _searches(findings, row.never_run, passages),
            row.answer,
            row.correct,
            ending="" if row.answer else "No answer was read from the log.",
            last_thought=row.last_thought,
            id=row.trajectory,
        )
        return Case(
            "grade",
            row.question,
            [view],
            gold=row.gold,
            notes=[] if view.searches else ["No search was read from the log."],
            model=row.model,
            log=self.log_names[row.log],
            history=row.history,
        )


def _case_of_findings(findings: Sequence[Finding], passages: PassageTable) -> Case:
    last = findings[-1]
    name = last.trajectory
    searches = _searches(findings, (), passages)
    view = TrajectoryView(name, searches, last.answer, last.correct, id=name)
    return Case("grade", last.question, [view], history=last.history or ())


def _searches(
    findings: Sequence[Finding], never_run: Sequence[tuple[int, str]], passages: PassageTable
) -> list[SearchView]:
    """Return a trajectory's searches. One that was not graded stands before the next that was."""
    numbered = [
        (number, SearchView(query, "never_run", _NO_RESULTS, [])) for number, query in never_run
    ]
    for finding in findings:
        view = SearchView(
            finding.query,
            finding.status,
            finding.explanation,
            passages.add(finding.passages),
            probability=finding.probability,
            repeats=finding.repeats,
            causes=finding.causes,
            better=finding.better_query,
        )
        numbered.append((finding.round, view))
    return [view for _, view in sorted(numbered, key=lambda each: each[0])]


def _short_names(logs: Iterable[str]) -> dict[str, str]:
    """Name each log by the last part of its path, unless two would then share a name."""
    names = {log: Path(log).name or log for log in dict.fromkeys(logs)}
    are_distinct = len(set(names.values())) == len(names)
    return names if are_distinct else {log: log for log in names}


def _read(path: Path, kind: type[Row]) -> Iterator[Row]:
    path = our_json_path(path, kind)
    if path.exists():
        with path.open("rb") as file, reading(path):
            yield from map(msgspec.json.Decoder(kind).decode, file)
