"""Shows searches and repairs in the terminal."""

from collections.abc import Iterable

from smartsearch.agent import best_extract
from smartsearch.base import say
from smartsearch.records import Graded, Passage, Repair, Repaired

_WORDS = 40


def show_line(label: str, text: str, style: str | None = None) -> None:
    say(f"{label:>12}  {' '.join(text.split())}", style)


def show_results(label: str, passages: Iterable[Passage], around: str = "") -> None:
    """Print an extract of each passage, from where it best fits the words in `around`."""
    lines = [f"[{p.title or p.id}] {best_extract(p.text, around, _WORDS)}" for p in passages]
    for line in lines or ["(nothing found)"]:
        show_line(label, line, "dim")
        label = ""


def show_best_repair(samples: Iterable[Repaired]) -> None:
    """Print the first repair that turned a wrong answer right, or else the first of any."""
    replayed = []
    for sample in samples:
        for repair in sample.repairs:
            original, branch = sample.original, repair.branch
            if branch and repair.round < min(len(original.verdicts), len(branch.verdicts)):
                replayed.append((original, repair, branch))
    if replayed:
        original, repair, branch = max(replayed, key=_gain_in_correctness)
        say("\nOne repair from stage 2")
        _show_repair(original, repair, branch)


def _gain_in_correctness(replayed: tuple[Graded, Repair, Graded]) -> int:
    original, _, branch = replayed
    return branch.correct - original.correct


def _show_repair(original: Graded, repair: Repair, branch: Graded) -> None:
    bad = original.trajectory.rounds[repair.round]
    repaired = branch.trajectory.rounds[repair.round]
    for text in original.trajectory.history:
        show_line("earlier", text, "dim")
    show_line("question", original.trajectory.question)
    show_line("bad query", bad.query, "red")
    show_results("result", bad.passages)
    show_line("answer", _answer_and_verdict(original))
    show_line("explanation", repair.explanation)
    show_line("rewrite", repaired.query, "green")
    show_results("new result", repaired.passages)
    show_line("new answer", _answer_and_verdict(branch))


def _answer_and_verdict(graded: Graded) -> str:
    answer = graded.trajectory.answer or f"none: {graded.trajectory.stop}"
    return f"{answer} ({'correct' if graded.correct else 'wrong'})"
