"""A model's scores, as the tables of its card."""

from dataclasses import dataclass
from pathlib import Path

from smartsearch.evaluation._grouping import rule_names
from smartsearch.evaluation._scoreboard import Scoreboard
from smartsearch.evaluation._summary import Scores
from smartsearch.evaluation._tables import answer_columns


@dataclass(frozen=True)
class CardTable:
    """The sets of questions that were scored by one rule, with a row for each."""

    scored_by: str
    columns: list[str]
    rows: list[list[str]]


def card_tables(run: Path, model: str) -> list[CardTable]:
    """Return a table for each rule by which the run's model of this name was last scored."""
    by_set = {}
    for entry, scores in Scoreboard(run).entries().items():
        set_name, _, name = entry.rpartition("/")
        if name == model:
            by_set[set_name or "held out"] = scores

    tables = []
    for rule, rule_name in rule_names(scores.rule for scores in by_set.values()).items():
        of_rule = {name: scores for name, scores in by_set.items() if scores.rule == rule}
        titles = answer_columns(list(of_rule.values()))
        rows = []
        for name, scores in of_rule.items():
            rows.append([name, str(scores.n), *(_cell(scores, figure) for figure in titles)])
        tables.append(CardTable(rule_name, ["questions", "n", *titles.values()], rows))
    return tables


def _cell(scores: Scores, figure: str) -> str:
    value = getattr(scores, figure)
    if value is None:
        return "-"
    if figure not in scores.intervals:
        return f"{value:.3f}"
    low, high = scores.intervals[figure]
    return f"{value:.3f} ({low:.3f} to {high:.3f})"
