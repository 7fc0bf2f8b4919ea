"""Shows searches, repairs, scores and agreement in the terminal."""

from collections.abc import Iterable, Mapping

from judge._statistics import Agreement
from smartsearch.agent.harness._extracts import best_extract
from smartsearch.base import say, show_table
from smartsearch.evaluation._intervals import Difference, Interval
from smartsearch.evaluation._scoreboard import Scoreboard, is_latest
from smartsearch.evaluation._summary import Scores
from smartsearch.records import Graded, Passage, Repair, Repaired, Stop

_WORDS = 40


def show_line(label: str, text: str, style: str | None = None) -> None:
    say(f"{label:>12}  {' '.join(text.split())}", style)


def show_results(label: str, passages: Iterable[Passage], around: str = "") -> None:
    lines = [f"[{p.title or p.id}] {best_extract(p.text, around, _WORDS)}" for p in passages]
    for line in lines or ["(nothing found)"]:
        show_line(label, line, "dim")
        label = ""


def show_best_repair(samples: Iterable[Repaired]) -> None:
    """The first repair that turned a wrong answer into a right one, or else the first of any."""
    made = [(s.original, r, r.branch) for s in samples for r in s.repairs if r.branch]
    made = [m for m in made if m[1].round < min(len(m[0].verdicts), len(m[2].verdicts))]
    if made:
        say("\nOne repair from stage 2")
        _show_repair(*max(made, key=lambda entry: entry[2].correct - entry[0].correct))


def _show_repair(original: Graded, repair: Repair, branch: Graded) -> None:
    bad, mended = (side.trajectory.rounds[repair.round] for side in (original, branch))
    show_line("question", original.trajectory.question)
    show_line("bad query", bad.query, "red")
    show_results("result", bad.passages)
    show_line("answer", _outcome(original))
    show_line("explanation", repair.explanation)
    show_line("rewrite", mended.query, "green")
    show_results("new result", mended.passages)
    show_line("new answer", _outcome(branch))


def _outcome(graded: Graded) -> str:
    answer = graded.trajectory.answer or f"none: {graded.trajectory.stop}"
    return f"{answer} ({'correct' if graded.correct else 'wrong'})"


def show_agreements(title: str, rows: Mapping[str, Agreement]) -> None:
    def cell(entry: Agreement, figure: str) -> str | None:
        value = getattr(entry, figure)
        return None if value is None else _figure(value, entry.intervals.get(figure))

    metrics = ("agreement", "balanced_accuracy", "kappa")
    show_table(
        [title, "n", "agreement", "balanced accuracy", "kappa", "majority"],
        [(name, e.n, *(cell(e, f) for f in metrics), e.majority) for name, e in rows.items()],
    )


def show_entries(board: Scoreboard, entries: Mapping[str, Scores], by_judge: bool) -> None:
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
        if by_judge and scores.accuracy is not None:
            say(f"{name}: judged correct {with_interval(scores, 'accuracy')}")
        if scores.set_f1 is not None:
            say(f"{name}: F1 over sets of answers {with_interval(scores, 'set_f1')}")
        if scores.pass_at_k is not None:
            say(f"{name}: pass@k {scores.pass_at_k:.3f}, and its pick {scores.accuracy:.3f}")
        if scores.picker is not None:
            say(f"{name}: where an answer was right, it picked one {scores.picker:.3f} of the time")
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
    return _figure(getattr(scores, figure), scores.intervals.get(figure))


def signed(difference: Difference) -> str:
    return _figure(difference.mean, difference.interval, sign="+")


def _figure(value: float, interval: Interval | None, sign: str = "") -> str:
    bounds = ", ".join(f"{bound:{sign}.2f}" for bound in interval or ())
    return f"{value:{sign}.3f}" + (f" [{bounds}]" if bounds else "")
