"""Ends an ablation sweep: its tables, `ablations.json` and `ablations.png`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from smartsearch.base import heading, say, show_table
from smartsearch.evaluation._intervals import Difference
from smartsearch.runs._stored import has_shape, our_path, save_report, shape
from stages._ablation.summary import CURVES, Comparison, Row, Trial, compare, load_trial, loaded
from stages._cli.sweep import Job, folder_name

FORMAT = 1


def show_ablations(folder: Path, jobs: Mapping[str, Job]) -> None:
    """A sweep over more keys than the seed and the arm has one table for each of their values."""
    from stages._ablation.plot import plot_ablations

    tables: dict[str, dict[str, dict[str, Trial]]] = defaultdict(lambda: defaultdict(dict))
    for name, job in jobs.items():
        others = dict(job.settings)
        seed, arm = others.pop("seed"), others.pop("arm")
        if job.error is None:
            tables[folder_name(others) if others else ""][arm][seed] = load_trial(folder / name)
    for setting, arms in tables.items():
        rows = loaded(arms)
        comparisons = list(compare(arms, rows))
        heading(f"Ablations {setting}".strip())
        _show(rows, comparisons)
        stem = f"ablations-{setting}" if setting else "ablations"
        content = {"format": FORMAT, "arms": rows, "comparisons": comparisons}
        plot = our_path(
            folder / f"{stem}.png", lambda p: has_shape(p.with_suffix(".json"), shape(p.name))
        )
        save_report(plot.with_suffix(".json"), content)
        plot_ablations(rows, plot)
        say(f"The plot is {plot}")
    for name, job in jobs.items():
        if job.error is not None:
            say(f"{name} failed, and is left out: {job.error}", "red")


def _show(rows: Mapping[str, Row], comparisons: Sequence[Comparison]) -> None:
    say("Points, with 95% intervals over seeds and questions.")
    show_table(
        ["arm", "seeds", "EM", "F1", "searches", "tokens: last stage", "all", "published EM / F1"],
        [
            (
                *(name, row.em.n, _points(row.em), _points(row.f1), f"{row.searches:.2f}"),
                *(f"{row.sampled_tokens:,}", f"{row.all_tokens:,}"),
                (paper := row.arm.published) and f"{paper.em} / {paper.f1}",
            )
            for name, row in rows.items()
        ],
    )
    show_table(
        ["paired", "seeds", "EM", "published", "verdict"],
        [
            (
                *(f"{c.arm} against {c.against}", c.gain.n, _points(c.gain, "+")),
                None if c.published is None else f"{c.published:+.1f}",
                c.verdict,
            )
            for c in comparisons
        ],
    )
    if len(validated := {n: row.validated for n, row in rows.items() if row.validated}) > 1:
        levels = sorted({max(em for _, em in points) for points in validated.values()})
        show_table(
            ["tokens to reach a validation EM of", *(f"{100 * level:.1f}" for level in levels)],
            [
                (name, *(next((f"{n:,.0f}" for n, em in points if em >= v), None) for v in levels))
                for name, points in validated.items()
            ],
        )
    if curves := {name: row.curves for name, row in rows.items() if row.curves}:
        show_table(
            ["from RL's first third to its last", *CURVES.values()],
            [(name, *map(_change, each.values())) for name, each in curves.items()],
        )


def _points(figure: Difference, sign: str = "") -> str:
    bounds = ", ".join(f"{100 * bound:{sign}.1f}" for bound in figure.interval or ())
    return f"{100 * figure.mean:{sign}.1f}" + (f" [{bounds}]" if bounds else "")


def _change(curve: Sequence[float | None]) -> str | None:
    if not (values := [value for value in curve if value is not None]):
        return None
    third = max(1, len(values) // 3)
    return f"{fmean(values[:third]):.2f} to {fmean(values[-third:]):.2f}"
