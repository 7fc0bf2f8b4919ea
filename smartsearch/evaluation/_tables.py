"""Shows scores and gains in the terminal."""

from collections.abc import Mapping

from smartsearch.base import say, show_table
from smartsearch.evaluation._benchmark import Benchmark
from smartsearch.evaluation._intervals import Difference, Interval
from smartsearch.evaluation._scoreboard import Scoreboard, by_corpus, is_latest
from smartsearch.evaluation._summary import Scores
from smartsearch.records import Stop

_TITLES = {"em": "EM", "handed_recall": "handed recall"}


def show_benchmark(benchmark: Benchmark, by_judge: bool) -> None:
    """Print a benchmark's entries side by side, for each corpus. `by_judge` adds their accuracy."""
    board = benchmark.board
    name = benchmark.name or benchmark.split
    for corpus, entries in by_corpus(benchmark.entries()).items():
        say(f"\nScores on {len(benchmark.questions)} {name} questions{corpus}")
        labelled = {label(entry, scores): scores for entry, scores in entries.items()}
        # A searcher is known by what it hands over, as any other agent is by its answers.
        are_searchers = any(scores.handed_recall is not None for scores in entries.values())
        headline = "handed_recall" if are_searchers else "em"
        _show_scores(labelled, headline, by_judge)
        _show_gains(board, entries, headline)
        _show_slices(labelled, headline)
    if board.path.name != "metrics.json":
        say(f"metrics.json is not SmartSearch's, so the scores are in {board.path}")


def _show_scores(labelled: Mapping[str, Scores], headline: str, by_judge: bool) -> None:
    rows = []
    for name, scores in labelled.items():
        figures = [with_interval(scores, figure) for figure in (headline, "f1")]
        rows.append([name, scores.n, *figures, scores.searches, scores.good_query_rate])
    show_table(["", "n", _TITLES[headline], "F1", "searches", "good queries"], rows)
    for name, scores in labelled.items():
        if by_judge and scores.accuracy is not None:
            say(f"{name}: judged correct {with_interval(scores, 'accuracy')}")
        if scores.set_f1 is not None:
            say(f"{name}: F1 over sets of answers {with_interval(scores, 'set_f1')}")
        if scores.pass_at_k is not None:
            say(f"{name}: pass@k {scores.pass_at_k:.3f}, and its pick {scores.accuracy:.3f}")
        if scores.picker is not None:
            say(f"{name}: where an answer was right, it picked one {scores.picker:.3f} of the time")
        refused = scores.stops.get(Stop.CONTENT_FILTER)
        if refused:
            say(f"{name}: a content filter refused {refused} questions, which count as wrong.")
        if scores.unjudged and scores.good_query_rate is not None:
            say(f"{name}: {scores.unjudged} queries are unjudged, and left out of good queries.")


def _show_gains(board: Scoreboard, entries: Mapping[str, Scores], headline: str) -> None:
    rows = []
    for gain in board.gains(entries):
        if headline in gain.differences:
            figures = [signed(gain.differences[figure]) for figure in (headline, "f1")]
            pair = f"{label(gain.after)} against {label(gain.before)}"
            rows.append([pair, *figures, gain.verdict])
    if rows:
        show_table(["paired", _TITLES[headline], "F1", f"by {_TITLES[headline]}"], rows)


def _show_slices(labelled: Mapping[str, Scores], headline: str) -> None:
    """Print a table for each field of `eval.slice_by`, with a row for each of its values."""
    for field in dict.fromkeys(field for scores in labelled.values() for field in scores.slices):
        columns = {name: s.slices[field] for name, s in labelled.items() if field in s.slices}
        first_column = next(iter(columns.values()))
        rows = []
        for value, scores in first_column.items():
            cells = [getattr(column.get(value), headline, None) for column in columns.values()]
            rows.append([value, scores.n, *cells])
        show_table([f"{_TITLES[headline]} by {field}", "n", *columns], rows)


def label(entry: str, scores: Scores | None = None) -> str:
    """Return a scoreboard entry's name as a table shows it."""
    if scores and scores.answer is not None and is_latest(entry):
        return f'always "{scores.answer}"'
    return entry.rpartition("/")[2].replace("+", ", ").replace("_", " ")


def with_interval(scores: Scores, figure: str) -> str:
    value = getattr(scores, figure)
    return "" if value is None else format_figure(value, scores.intervals.get(figure))


def signed(difference: Difference) -> str:
    return format_figure(difference.mean, difference.interval, sign="+")


def format_figure(value: float, interval: Interval | None, sign: str = "") -> str:
    bounds = ", ".join(f"{bound:{sign}.2f}" for bound in interval or ())
    return f"{value:{sign}.3f}" + (f" [{bounds}]" if bounds else "")
