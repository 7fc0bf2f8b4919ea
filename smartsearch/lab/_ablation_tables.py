"""Ends an ablation sweep: its tables, `ablations.json` and `ablations.png`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from smartsearch.base import SmartSearchError, heading, say, show_table
from smartsearch.evaluation import Difference
from smartsearch.evaluation._rules import Rule
from smartsearch.lab._ablations import CURVES, Comparison, Row, Seeds, compare, pool
from smartsearch.runs import has_shape, our_path, report_shape, save_report

FORMAT = 1


def show_ablations(folder: Path, arms: Mapping[str, Seeds], setting: str = "") -> None:
    """Print and save the arms' results. `setting` names the values of any other swept keys."""
    from smartsearch.lab._ablation_plot import plot_ablations  # Matplotlib is slow to import.

    rules = {trial.rule for seeds in arms.values() for trial in seeds.values()}
    if len(rules) > 1:
        names = " and by ".join(sorted(rule.name for rule in rules))
        raise SmartSearchError(f"The arms were scored by {names}, so they cannot be compared.")
    (rule,) = rules
    rows = pool(arms)
    comparisons = list(compare(arms, rows))
    heading(f"Ablations {setting}".strip())
    _show_arms(rows, rule)
    _show_comparisons(comparisons, rule)
    _show_tokens_to_reach(rows, rule)
    _show_curves(rows)
    stem = f"ablations-{setting}" if setting else "ablations"
    content = {"format": FORMAT, "arms": rows, "comparisons": comparisons}
    plot = our_path(folder / f"{stem}.png", _is_our_plot)
    save_report(plot.with_suffix(".json"), content)
    plot_ablations(rows, plot)
    say(f"The plot is {plot}")


def _is_our_plot(path: Path) -> bool:
    return has_shape(path.with_suffix(".json"), report_shape(path.name))


def _show_arms(rows: Mapping[str, Row], rule: Rule) -> None:
    table = []
    for name, row in rows.items():
        paper = row.arm.published
        scores = [_points(row.score), _points(row.f1)]
        costs = [f"{row.searches:.2f}", f"{row.sampled_tokens:,}", f"{row.all_tokens:,}"]
        published = f"{paper.em} / {paper.f1}" if paper else None
        table.append([name, row.em.n, *scores, *costs, published])
    say(f"Points by {rule.name}, with 95% intervals over seeds and questions.")
    cost_titles = ["searches", "tokens: last stage", "all"]
    show_table(["arm", "seeds", rule.title, "F1", *cost_titles, "published EM / F1"], table)


def _show_comparisons(comparisons: Sequence[Comparison], rule: Rule) -> None:
    table = []
    for pair in comparisons:
        name = f"{pair.arm} against {pair.against}"
        published = None if pair.published is None else f"{pair.published:+.1f}"
        table.append([name, pair.gain.n, _points(pair.gain, "+"), published, pair.verdict])
    show_table(["paired", "seeds", rule.title, "published", "verdict"], table)


def _show_tokens_to_reach(rows: Mapping[str, Row], rule: Rule) -> None:
    """Print how many tokens each arm sampled before it reached each one's best validation score."""
    validated = {name: row.validated for name, row in rows.items() if row.validated}
    if len(validated) < 2:
        return
    levels = sorted({max(em for _, em in points) for points in validated.values()})
    table = []
    for name, points in validated.items():
        table.append([name, *(_tokens_to_reach(level, points) for level in levels)])
    columns = [f"{100 * level:.1f}" for level in levels]
    show_table([f"tokens to reach a validation {rule.title} of", *columns], table)


def _tokens_to_reach(level: float, points: Sequence[tuple[float, float]]) -> str | None:
    return next((f"{tokens:,.0f}" for tokens, em in points if em >= level), None)


def _show_curves(rows: Mapping[str, Row]) -> None:
    table = [[name, *map(_change, row.curves.values())] for name, row in rows.items() if row.curves]
    if table:
        show_table(["from RL's first third to its last", *CURVES.values()], table)


def _points(figure: Difference, sign: str = "") -> str:
    bounds = ", ".join(f"{100 * bound:{sign}.1f}" for bound in figure.interval or ())
    return f"{100 * figure.mean:{sign}.1f}" + (f" [{bounds}]" if bounds else "")


def _change(curve: Sequence[float | None]) -> str | None:
    values = [value for value in curve if value is not None]
    if not values:
        return None
    third = max(1, len(values) // 3)
    return f"{fmean(values[:third]):.2f} to {fmean(values[-third:]):.2f}"
