"""The report's charts, as images inside the page. Their text can therefore never be markup."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from smartsearch.evaluation._summary import Scores
from smartsearch.train import _jobs as jobs
from stages._climbing import read_rounds

# A title, a trainer's folder, and the figures that share the chart.
_CURVES = (
    ("Pretraining: loss", "base/reader", ["loss"]),
    ("The student's loss", "judge/student", ["loss"]),
    ("SFT: loss", "sft", ["loss"]),
    ("DPO: reward margin", "dpo", ["rewards/margins"]),
    ("RL: reward", "rl", ["reward/total", "reward/outcome", "reward/process"]),
    ("RL: rollouts", "rl", ["rollouts/good_query_rate", "rollouts/valid_format"]),
    ("RL: groups", "rl", ["groups/branch_win_rate", "groups/no_signal"]),
    ("RL: drift", "rl", ["actor/entropy", "actor/kl_loss"]),
    ("RL: validation", "rl", ["valid/em", "valid/f1"]),
)
_Line = tuple[Sequence[tuple[int, float]], str]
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
    title: str
    source: str


def score_chart(rows: Mapping[str, Scores]) -> Chart:
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        axes = _axes(5.2, 0.7 + 0.32 * len(rows))
        for offset, figure in ((-0.14, "em"), (0.14, "f1")):
            means = [getattr(scores, figure) for scores in rows.values()]
            bounds = [
                s.intervals.get(figure, (m, m)) for s, m in zip(rows.values(), means, strict=True)
            ]
            errors = [
                [abs(b[side] - m) for b, m in zip(bounds, means, strict=True)] for side in (0, 1)
            ]
            places = [number + offset for number in range(len(rows))]
            axes.errorbar(means, places, xerr=errors, fmt="o", markersize=4, label=figure.upper())
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set(xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.3)
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        return _chart("EM and F1, with 95% intervals", axes)


def curve_charts(runs: Mapping[str, Path]) -> list[Chart]:
    """With several runs, each chart has its first figure alone, once for each run."""
    charts = []
    rounds = (
        (f"Round {r.number}: reward", f"{r.folder}/rl", ["reward/total", "rollouts/correct"])
        for r in read_rounds(next(iter(runs.values())))
    )
    for title, stage, metrics in (*_CURVES, *rounds):
        lines: dict[str, _Line] = {}
        for number, (run, folder) in enumerate(runs.items()):
            history = jobs.read_history(jobs.training_of(folder / stage))
            for figure in metrics[: 1 if len(runs) > 1 else None]:
                name = figure.rpartition("/")[2].replace("_", " ")
                points = [(r["step"], r["data"][figure]) for r in history if figure in r["data"]]
                if points:
                    colour = f"C{number if len(runs) > 1 else len(lines)}"  # A run keeps its own.
                    lines[f"{run}: {name}" if len(runs) > 1 else name] = points, colour
        if lines:
            charts.append(_line_chart(title, lines))
    return charts


def _line_chart(title: str, lines: Mapping[str, _Line]) -> Chart:
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        axes = _axes(3.4, 2.1)
        for name, (points, colour) in lines.items():
            marker = "o" * (len(points) < 20)
            axes.plot(*zip(*points, strict=True), marker=marker, color=colour, label=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, nbins=6))
        axes.set_xlabel("step")
        axes.legend(frameon=False, fontsize=8)
        return _chart(title, axes)


def _axes(width: float, height: float) -> Axes:
    return Figure(figsize=(width, height), layout="constrained").add_subplot()


def _chart(title: str, axes: Axes) -> Chart:
    figure, image = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(image, format="svg", metadata={"Date": None})
    return Chart(title, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())
