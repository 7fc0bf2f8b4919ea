"""Shows searches, repairs and agreement in the terminal."""

from collections.abc import Iterable, Mapping

from judge._statistics import Agreement
from smartsearch._base import say, show_table
from smartsearch.agent._harness.extracts import best_extract
from smartsearch.records import Graded, Passage, Repair, Repaired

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
        if (value := getattr(entry, figure)) is None:
            return None
        interval = entry.intervals.get(figure)
        return f"{value:.3f}" + (f" [{interval[0]:.2f}, {interval[1]:.2f}]" if interval else "")

    metrics = ("agreement", "balanced_accuracy", "kappa")
    show_table(
        [title, "n", "agreement", "balanced accuracy", "kappa", "majority"],
        [(name, e.n, *(cell(e, f) for f in metrics), e.majority) for name, e in rows.items()],
    )
