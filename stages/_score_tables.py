"""Shows scores in the terminal. The report and `metrics.json` have all the figures."""

from collections.abc import Mapping

from smartsearch._base import say, show_table
from smartsearch._evaluation.intervals import Difference
from smartsearch._evaluation.scoreboard import Scoreboard, is_latest
from smartsearch._evaluation.summary import Scores
from smartsearch.records import Stop


def show_entries(board: Scoreboard, entries: Mapping[str, Scores]) -> None:
    rows = {label(name, scores): scores for name, scores in entries.items()}
    show_table(
        ["", "n", "EM", "F1", "searches", "good queries"],
        [
            (
                name,
                s.n,
                with_interval(s, "em"),
                with_interval(s, "f1"),
                s.searches,
                s.good_query_rate,
            )
            for name, s in rows.items()
        ],
    )
    for name, scores in rows.items():
        if scores.pass_at_k is not None:
            say(f"{name}: pass@k {scores.pass_at_k:.3f}, and its pick {scores.accuracy:.3f}")
        if refused := scores.stops.get(Stop.CONTENT_FILTER):
            say(f"{name}: a content filter refused {refused} questions, which count as wrong.")
        if scores.unjudged and scores.good_query_rate is not None:
            say(f"{name}: {scores.unjudged} queries are unjudged, and left out of good queries.")
    gains = [
        (
            f"{label(g.after)} against {label(g.before)}",
            *map(signed, g.differences.values()),
            g.verdict,
        )
        for g in board.gains(entries)
    ]
    if gains:
        show_table(["paired", "EM", "F1", "by EM"], gains)
    for field in dict.fromkeys(field for scores in rows.values() for field in scores.slices):
        sliced = {name: s.slices[field] for name, s in rows.items() if field in s.slices}
        first = next(iter(sliced.values()))
        show_table(
            [f"EM by {field}", "n", *sliced],
            [
                (v, first[v].n, *(s[v].em if v in s else None for s in sliced.values()))
                for v in first
            ],
        )


def label(entry: str, scores: Scores | None = None) -> str:
    if scores and scores.answer is not None and is_latest(entry):
        return f'always "{scores.answer}"'
    return entry.rpartition("/")[2].replace("+", ", ").replace("_", " ")


def with_interval(scores: Scores, figure: str) -> str:
    interval = scores.intervals.get(figure)
    return f"{getattr(scores, figure):.3f}" + (
        " [{:.2f}, {:.2f}]".format(*interval) if interval else ""
    )


def signed(difference: Difference) -> str:
    interval = difference.interval
    return f"{difference.mean:+.3f}" + (" [{:+.2f}, {:+.2f}]".format(*interval) if interval else "")
