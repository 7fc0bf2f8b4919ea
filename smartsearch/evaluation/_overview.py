"""The report's overview of runs: scores, gains, funnels, and the judge's agreement."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smartsearch.evaluation._scoreboard import Gain, Scoreboard, by_corpus, is_yardstick
from smartsearch.evaluation._summary import Scores, compare
from smartsearch.evaluation._tables import label
from smartsearch.runs import read_funnels, read_report, read_rounds

_Entries = Mapping[tuple[str, str], Scores]  # By the name of the run, and that of its entry.


@dataclass(frozen=True)
class Dispute:
    """The ids of the questions that this run's `entry` alone `won` or `lost` against `other`."""

    other: str
    entry: str
    won: list[str]
    lost: list[str]


@dataclass(frozen=True)
class ScoreTable:
    """The scores, from one run or several, that share their questions and their corpus."""

    name: str
    corpus: str
    rows: dict[str, Scores]
    gains: list[Gain]
    disputes: list[Dispute]


def score_tables(runs: Mapping[str, Path]) -> Iterator[ScoreTable]:
    """Yield a table for each set of questions and each corpus that the runs were scored on."""
    by_questions: dict[tuple[str, str | None], dict[tuple[str, str], Scores]] = defaultdict(dict)
    for run, folder in runs.items():
        for entry, scores in Scoreboard(folder).entries().items():
            set_name, _, _ = entry.rpartition("/")
            by_questions[set_name, scores.questions][run, entry] = scores
    for (set_name, _), entries in by_questions.items():
        for corpus, comparable in by_corpus(entries).items():
            yield _score_table(set_name, corpus, runs, comparable)


def _score_table(name: str, corpus: str, runs: Mapping[str, Path], entries: _Entries) -> ScoreTable:
    """Compare the first run's stages with each other, and its last model with each other run's."""

    def titled(run: str, text: str) -> str:
        return f"{run}: {text}" if len(runs) > 1 else text

    by_run: dict[str, dict[str, Scores]] = defaultdict(dict)
    for (run, entry), scores in entries.items():
        by_run[run][entry] = scores
    first, *others = by_run
    rows = {
        titled(run, label(entry, scores)): scores
        for (run, entry), scores in entries.items()
        if run == first or not is_yardstick(entry)
    }
    board = Scoreboard(runs[first])
    gains = [
        Gain(titled(first, label(gain.before)), titled(first, label(gain.after)), gain.differences)
        for gain in board.gains(by_run[first])
    ]

    disputes = []
    model = _last_model(by_run[first])
    for run in others:
        rival = _last_model(by_run[run])
        if not (model and rival):
            continue
        outcomes = board.outcomes(model)
        rival_outcomes = Scoreboard(runs[run]).outcomes(rival)
        rival_title = titled(run, label(rival))
        differences = compare(rival_outcomes, outcomes)
        gains.append(Gain(rival_title, titled(first, label(model)), differences))
        right = {outcome.id for outcome in outcomes if outcome.em}
        rival_right = {outcome.id for outcome in rival_outcomes if outcome.em}
        won, lost = sorted(right - rival_right), sorted(rival_right - right)
        disputes.append(Dispute(rival_title, model, won, lost))
    return ScoreTable(name, corpus, rows, gains, disputes)


def _last_model(entries: Mapping[str, Scores]) -> str | None:
    models = [entry for entry in entries if not is_yardstick(entry)]
    return models[-1] if models else None


def funnels(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield each of the run's funnels, in the order of its stages."""
    stages = ["synthesis", "judge", "sft", "dpo", "rl"]
    for climbed in read_rounds(folder):
        stages += [f"{climbed.folder}/rl", f"{climbed.folder}/sft"]
    for stage in stages:
        for name, funnel in read_funnels(folder / stage).items():
            yield {"stage": stage, "name": name, **funnel}


def agreements(folder: Path) -> dict[str, dict[str, Any]]:
    """Return how far each two raters agree, from a distillation and from `judge.agreement`."""
    students = read_report(folder / "judge/report.json").get("verdicts", {})
    by_raters = {f"the teacher / {name}": metrics for name, metrics in students.items()}
    for pair in read_report(folder / "agreement.json").get("pairs", []):
        raters = " / ".join(pair["raters"])
        by_raters[f"{raters} ({pair.get('dimension', 'useful')})"] = pair
    return by_raters
