"""The report's tables: scores and gains, funnels, and how far the judge can be trusted."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smartsearch.evaluation._scoreboard import Gain, Scoreboard, by_corpus, is_yardstick
from smartsearch.evaluation._summary import Scores, compare
from smartsearch.runs._funnel import read_funnels
from smartsearch.runs._stored import read_report
from stages._climbing import read_rounds
from stages._display import label


@dataclass(frozen=True)
class Dispute:
    """The ids of the questions that only one of two runs got right. `entry` is this run's."""

    other: str
    entry: str
    won: list[str]
    lost: list[str]


@dataclass(frozen=True)
class Standing:
    """The entries, of one run or of several, that were scored on the same questions."""

    name: str
    corpus: str
    rows: dict[str, Scores]
    gains: list[Gain]
    disputes: list[Dispute]


def standings(runs: Mapping[str, Path]) -> Iterator[Standing]:
    same: dict[tuple[str, str | None], dict[tuple[str, str], Scores]] = defaultdict(dict)
    for run, folder in runs.items():
        for entry, scores in Scoreboard(folder).entries().items():
            same[entry.rpartition("/")[0], scores.questions][run, entry] = scores
    for (name, _), entries in same.items():
        for corpus, comparable in by_corpus(entries).items():
            yield Standing(name, corpus, *_compare_runs(runs, comparable))


def _compare_runs(
    runs: Mapping[str, Path], entries: Mapping[tuple[str, str], Scores]
) -> tuple[dict[str, Scores], list[Gain], list[Dispute]]:
    by_run: dict[str, dict[str, Scores]] = defaultdict(dict)
    for (run, entry), scores in entries.items():
        by_run[run][entry] = scores
    boards = {run: Scoreboard(runs[run]) for run in by_run}
    prefix = {run: f"{run}: " * (len(runs) > 1) for run in by_run}
    first, *others = by_run
    rows = {
        prefix[run] + label(entry, scores): scores
        for (run, entry), scores in entries.items()
        if run == first or not is_yardstick(entry)
    }
    gains = [
        Gain(prefix[first] + label(g.before), prefix[first] + label(g.after), g.differences)
        for g in boards[first].gains(by_run[first])
    ]
    disputes = []
    for run in others:
        if (ours := _last_model(by_run[first])) and (theirs := _last_model(by_run[run])):
            own, other = boards[first].outcomes(ours), boards[run].outcomes(theirs)
            name = prefix[run] + label(theirs)
            gains.append(Gain(name, prefix[first] + label(ours), compare(other, own)))
            right, also = ({o.id for o in outcomes if o.em} for outcomes in (own, other))
            disputes.append(Dispute(name, ours, sorted(right - also), sorted(also - right)))
    return rows, gains, disputes


def _last_model(entries: Mapping[str, Scores]) -> str | None:
    return next((entry for entry in reversed(list(entries)) if not is_yardstick(entry)), None)


def funnels(folder: Path) -> Iterator[dict[str, Any]]:
    rounds = (f"{r.folder}/{part}" for r in read_rounds(folder) for part in ("rl", "sft"))
    for stage in ("synthesis", "judge", "sft", "dpo", "rl", *rounds):
        for name, funnel in read_funnels(folder / stage).items():
            yield {"stage": stage, "name": name, **funnel}


def agreements(folder: Path) -> dict[str, dict[str, Any]]:
    student = read_report(folder / "judge/report.json").get("verdicts", {})
    pairs = read_report(folder / "agreement.json").get("pairs", [])
    return {
        **{f"the teacher / {name}": metrics for name, metrics in student.items()},
        **{f"{' / '.join(p['raters'])} ({p.get('dimension', 'useful')})": p for p in pairs},
    }
