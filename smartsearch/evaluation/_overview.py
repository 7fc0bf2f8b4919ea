"""The report's overview of runs: scores, gains, funnels, and the judge's agreement."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from smartsearch.evaluation._grouping import RULES_DIFFER, ScoreGroup, comparable_groups
from smartsearch.evaluation._outcomes import Outcome
from smartsearch.evaluation._rules import Rule
from smartsearch.evaluation._scoreboard import Gain, Scoreboard, is_yardstick
from smartsearch.evaluation._summary import Scores, compare
from smartsearch.evaluation._tables import answer_columns, label
from smartsearch.runs import passed_over, read_funnels, read_report, read_rounds

_Place = tuple[str, str]  # The name of a run, and that of its entry.
# The figures that depend on the rule for answers.
_BY_RULE = ("accuracy", "perfect_rate", "partial_rate", "pass_at_k", "picker", "set_f1")


@dataclass(frozen=True)
class Dispute:
    """The ids of the questions on which this run's `entry` `won` or `lost` against `other`.

    It won where it scored higher by the rule that `scored_by` names.
    """

    other: str
    entry: str
    won: list[str]
    lost: list[str]
    scored_by: str


@dataclass(frozen=True)
class ScoreTable:
    """The scores, from one run or several, that share their questions, corpus and rule.

    `headline` has the figure that comes first, and `columns` the titles of all the figures about
    answers. `scored_by` names the rule. A `note` says why other scores are not in this table.
    """

    name: str
    corpus: str
    rows: dict[str, Scores]
    gains: list[Gain]
    disputes: list[Dispute]
    headline: Rule
    columns: dict[str, str]
    scored_by: str
    note: str


def score_tables(runs: Mapping[str, Path]) -> Iterator[ScoreTable]:
    """Yield a table for each set of questions, corpus and rule that the runs were scored on."""
    by_questions: dict[tuple[str, str | None], dict[_Place, Scores]] = defaultdict(dict)
    for run, folder in runs.items():
        for entry, scores in Scoreboard(folder).entries().items():
            set_name, _, _ = entry.rpartition("/")
            by_questions[set_name, scores.questions][run, entry] = scores
    for (set_name, _), entries in by_questions.items():
        groups = list(comparable_groups(entries))
        note = RULES_DIFFER if len({group.rule for group in groups}) > 1 else ""
        for group in groups:
            yield _score_table(set_name, runs, group, note)


def _score_table(
    name: str, runs: Mapping[str, Path], group: ScoreGroup[_Place], note: str
) -> ScoreTable:
    """Compare the first run's stages with each other, and its last model with each other run's."""

    def titled(run: str, text: str) -> str:
        return f"{run}: {text}" if len(runs) > 1 else text

    by_run: dict[str, dict[str, Scores]] = defaultdict(dict)
    for (run, entry), scores in group.entries.items():
        by_run[run][entry] = scores
    first, *others = by_run
    rows = {
        titled(run, label(entry, scores)): scores
        for (run, entry), scores in _without_unknown_rules(group.entries).items()
        if run == first or not is_yardstick(entry)
    }
    board = Scoreboard(runs[first])
    gains = []
    for gain in board.gains(by_run[first]):
        before, after = titled(first, label(gain.before)), titled(first, label(gain.after))
        gains.append(Gain(before, after, gain.differences, gain.rule))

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
        gain = Gain(rival_title, titled(first, label(model)), differences, group.rule)
        gains.append(gain)
        if first == next(iter(runs)):  # The page holds the answers of that run alone.
            won = _scored_higher(outcomes, rival_outcomes, gain.headline)
            lost = _scored_higher(rival_outcomes, outcomes, gain.headline)
            disputes.append(Dispute(rival_title, model, won, lost, gain.headline.name))
    columns = answer_columns(list(rows.values()))
    return ScoreTable(
        name, group.corpus, rows, gains, disputes, group.headline, columns, group.scored_by, note
    )


def _scored_higher(outcomes: Iterable[Outcome], others: Iterable[Outcome], rule: Rule) -> list[str]:
    """Return the ids of the questions on which `outcomes` beat `others`, if only by a part."""
    to_beat = {other.id: getattr(other, rule.figure) or 0 for other in others}
    scores = {outcome.id: getattr(outcome, rule.figure) or 0 for outcome in outcomes}
    return sorted(name for name, score in scores.items() if score > to_beat.get(name, 0))


def _without_unknown_rules(entries: Mapping[_Place, Scores]) -> Mapping[_Place, Scores]:
    """Leave out the figures of a rule that was not recorded, if they would stand beside others."""
    sources = set()
    for (run, _), scores in entries.items():
        if scores.accuracy is not None:
            sources.add(scores.conditions.rule or run)
    if len(sources) < 2:
        return entries
    blanks = dict.fromkeys(_BY_RULE)
    return {p: s if s.conditions.rule else replace(s, **blanks) for p, s in entries.items()}


def _last_model(entries: Mapping[str, Scores]) -> str | None:
    models = [entry for entry in entries if not is_yardstick(entry)]
    return models[-1] if models else None


def funnels(folder: Path) -> Iterator[dict[str, Any]]:
    """Yield each of the run's funnels, in the order of its stages."""
    stages = ["synthesis", "judge", "sft", "dpo", "rl"]
    for climbed in read_rounds(folder):
        stages += [f"{climbed.folder}/rl", f"{climbed.folder}/sft"]
    untrained = passed_over(folder)
    for stage in stages:
        for name, funnel in read_funnels(folder / stage).items():
            is_cause = stage in untrained and not funnel["kept"]
            remark = " (none was left, so the stage was passed over)" if is_cause else ""
            yield {"stage": stage, "name": name + remark, **funnel}


def agreements(folder: Path) -> dict[str, dict[str, Any]]:
    """Return how far each two raters agree, as `distill` and `agreement` measured it."""
    students = read_report(folder / "judge/report.json").get("verdicts", {})
    by_raters = {f"the teacher / {name}": metrics for name, metrics in students.items()}
    for pair in read_report(folder / "agreement.json").get("pairs", []):
        raters = " / ".join(pair["raters"])
        by_raters[f"{raters} ({pair.get('dimension', 'useful')})"] = pair
    return by_raters
