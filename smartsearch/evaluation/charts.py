"""The report's charts, as images inside the page. Their text can therefore never be markup."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from smartsearch.evaluation._grouping import headline_of
from smartsearch.evaluation._summary import Scores
from smartsearch.runs import read_rounds
from smartsearch.train import read_history, training_folder

# A title, a trainer's folder, and the metrics that share the chart.
_CURVES = (
    ("Pretraining: loss", "base/reader", ["loss"]),
    ("The student's loss", "judge/student", ["loss"]),
    ("SFT: loss", "sft", ["loss"]),
    ("DPO: reward margin", "dpo", ["rewards/margins"]),
    ("RL: reward", "rl", ["reward/total", "reward/outcome", "reward/process"]),
    ("RL: rollouts", "rl", ["rollouts/good_query_rate", "rollouts/valid_format"]),
    ("RL: groups", "rl", ["groups/branch_win_rate", "groups/no_signal"]),
    ("RL: drift", "rl", ["actor/entropy", "actor/kl_loss"]),
    ("RL: validation", "rl", ["valid/em", "valid/f1", "valid/accuracy"]),
)
STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "font.family": "sans-serif",
}


@dataclass(frozen=True)
class Chart:
    """An image, whose `source` is a data URL."""

    title: str
    source: str


@dataclass(frozen=True)
class _Line:
    steps: list[int]
    values: list[float]
    colour: str


def score_chart(rows: Mapping[str, Scores]) -> Chart:
    """Draw each row's score by the rows' rule, and its F1, with their intervals."""
    headline = headline_of(list(rows.values()))
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        axes = _axes(5.2, 0.7 + 0.32 * len(rows))
        for offset, metric, title in ((-0.14, headline.figure, headline.title), (0.14, "f1", "F1")):
            means, below, above = [], [], []
            for scores in rows.values():
                mean = getattr(scores, metric)
                if mean is None:  # A constant answer hands nothing over.
                    mean = math.nan
                low, high = scores.intervals.get(metric, (mean, mean))
                means.append(mean)
                below.append(abs(mean - low))
                above.append(abs(high - mean))
            places = [number + offset for number in range(len(rows))]
            errors = [below, above]
            axes.errorbar(means, places, xerr=errors, fmt="o", markersize=4, label=title)
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set(xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        return _chart(f"{headline.title} and F1, with 95% intervals", axes)


def curve_charts(runs: Mapping[str, Path]) -> list[Chart]:
    """Draw the training curves that any of the runs has, and the first run's climb."""
    curves = list(_CURVES)
    first_run = next(iter(runs.values()))
    for climbed in read_rounds(first_run):
        title = f"Round {climbed.number}: reward"
        curves.append((title, f"{climbed.folder}/rl", ["reward/total", "rollouts/correct"]))
    charts = []
    for title, stage, metrics in curves:
        lines = _lines(runs, stage, metrics)
        if lines:
            charts.append(_line_chart(title, lines))
    return charts


def _lines(runs: Mapping[str, Path], stage: str, metrics: Sequence[str]) -> dict[str, _Line]:
    """Return a line for each metric of one run, or for the first metric of each of several."""
    compares_runs = len(runs) > 1
    if compares_runs:
        metrics = metrics[:1]
    lines: dict[str, _Line] = {}
    for number, (run, folder) in enumerate(runs.items()):
        history = read_history(training_folder(folder / stage))
        for metric in metrics:
            rows = [row for row in history if metric in row["data"]]
            if not rows:
                continue
            steps = [row["step"] for row in rows]
            values = [row["data"][metric] for row in rows]
            name = metric.rpartition("/")[2].replace("_", " ")
            if compares_runs:  # A run has the same colour in every chart.
                lines[f"{run}: {name}"] = _Line(steps, values, colour=f"C{number}")
            else:
                lines[name] = _Line(steps, values, colour=f"C{len(lines)}")
    return lines


def _line_chart(title: str, lines: Mapping[str, _Line]) -> Chart:
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        axes = _axes(3.4, 2.1)
        for name, line in lines.items():
            marker = "o" if len(line.steps) < 20 else ""
            axes.plot(line.steps, line.values, marker=marker, color=line.colour, label=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, nbins=6))
        axes.set_xlabel("step")
        axes.legend(frameon=False, fontsize=8)
        return _chart(title, axes)


def _axes(width: float, height: float) -> Axes:
    return Figure(figsize=(width, height), layout="constrained").add_subplot()


def _chart(title: str, axes: Axes) -> Chart:
    figure = axes.get_figure(root=True)
    assert figure is not None
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return Chart(title, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())
