"""The ablations in one picture: each arm's score, and what its rollouts did through RL."""

import math
from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from smartsearch.evaluation.charts import STYLE
from smartsearch.lab._ablations import CURVES, Row


def plot_ablations(rows: Mapping[str, Row], path: Path) -> None:
    curved = [name for name, row in rows.items() if row.curves]
    colours = {name: f"C{curved.index(name)}" if name in curved else "0.3" for name in rows}
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(10, 5.4), layout="constrained")
        layout: list[list[str]] = [["em", curve] for curve in CURVES] if curved else [["em"]]
        panels = figure.subplot_mosaic(layout)  # type: ignore[arg-type]
        _plot_scores(panels["em"], rows, colours)
        if curved:
            for curve in CURVES:
                _plot_curve(panels[curve], curve, {name: rows[name] for name in curved}, colours)
        figure.savefig(path, dpi=110)


def _plot_curve(
    axes: Axes, curve: str, rows: Mapping[str, Row], colours: Mapping[str, str]
) -> None:
    for name, row in rows.items():
        values = [math.nan if value is None else value for value in row.curves[curve]]
        axes.plot(range(1, len(values) + 1), values, ".-", color=colours[name])
    axes.set_title(f"{CURVES[curve]}, by RL step", loc="left", fontsize=9)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _plot_scores(axes: Axes, rows: Mapping[str, Row], colours: Mapping[str, str]) -> None:
    for place, (name, row) in enumerate(rows.items()):
        colour = colours[name]
        seeds = [100 * score for score in row.score_by_seed.values()]
        axes.plot(seeds, [place + 0.2] * len(seeds), "|", color=colour)
        axes.plot(100 * row.score.mean, place, "o", color=colour)
        if row.score.interval:
            axes.plot([100 * bound for bound in row.score.interval], [place] * 2, color=colour)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    title = f"held out, by {row.rule.name}: the mean, its 95% interval, and each seed"
    axes.set_title(title, loc="left", fontsize=9)
