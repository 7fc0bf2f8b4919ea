"""Shows scores and gains in the terminal."""

from collections.abc import Mapping, Sequence

from smartsearch.base import heading, say, show_table
from smartsearch.data._marking import has_sentence_answers
from smartsearch.evaluation._benchmark import Benchmark
from smartsearch.evaluation._grouping import (
    RULES_DIFFER,
    comparable_groups,
    headline_of,
    rule_names,
)
from smartsearch.evaluation._intervals import Difference, Interval
from smartsearch.evaluation._rules import EXACT_MATCH, HANDED_RECALL, Rule
from smartsearch.evaluation._scoreboard import Gain, Scoreboard, is_latest, is_yardstick
from smartsearch.evaluation._summary import Scores, compare
from smartsearch.records import Stop

SENTENCES_BY_WORDS = (
    "Many of these gold answers are sentences, so a right answer in other words counts as wrong "
    "here."
)


def show_benchmark(benchmark: Benchmark) -> None:
    """Print a benchmark's entries side by side, in a table for each rule and corpus."""
    board = benchmark.board
    questions = f"{len(benchmark.questions)} {benchmark.name or benchmark.split} questions"
    groups = list(comparable_groups(benchmark.entries()))
    for group in groups:
        say(f"\nScores on {questions}{group.corpus}, by {group.scored_by}")
        labelled = {label(entry, scores): scores for entry, scores in group.entries.items()}
        _show_scores(labelled)
        _show_gains(board, group.entries, group.headline)
        _show_slices(labelled, group.headline)
        if group.headline == EXACT_MATCH and has_sentence_answers(benchmark.questions):
            say(f"{SENTENCES_BY_WORDS} With correctness=judge, a model marks them.", "yellow")
    if len({group.rule for group in groups}) > 1:
        say(RULES_DIFFER, "yellow")
    if board.path.name != "metrics.json":
        say(f"metrics.json is not SmartSearch's, so the scores are in {board.path}")


def answer_columns(rows: Sequence[Scores]) -> dict[str, str]:
    """Return the figures that tell how good the answers were, with their titles, the best first.

    All the rows were scored by one rule.
    """
    headline, rule = headline_of(rows), rows[0].rule
    columns = {headline.figure: headline.title}
    if _only_search(rows):
        return columns
    if rule != EXACT_MATCH:
        columns[rule.figure] = rule.title
    columns["f1"] = "F1"
    if rule != EXACT_MATCH and any(scores.supported is not None for scores in rows):
        columns["supported"] = "supported"
    has_unanswerable = any(scores.right_refusals is not None for scores in rows)
    if has_unanswerable:
        columns["right_refusals"] = "refused, of unanswerable"
    if has_unanswerable or any(scores.wrong_refusals for scores in rows):
        columns["wrong_refusals"] = "refused, of answerable"
    return columns


def _only_search(rows: Sequence[Scores]) -> bool:
    """Return whether these are the scores of searchers with no reader, which give no answers."""
    agents = [scores for scores in rows if scores.answer is None]  # Not the constant answer.
    return headline_of(rows) == HANDED_RECALL and not any(scores.f1 for scores in agents)


def _show_scores(labelled: Mapping[str, Scores]) -> None:
    columns = answer_columns(list(labelled.values()))
    rows = []
    for name, scores in labelled.items():
        figures = [with_interval(scores, figure) for figure in columns]
        rows.append([name, scores.n, *figures, scores.searches, scores.good_query_rate])
    show_table(["", "n", *columns.values(), "searches", "good queries"], rows)
    for name, scores in labelled.items():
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


def _show_gains(board: Scoreboard, entries: Mapping[str, Scores], headline: Rule) -> None:
    columns = {headline.figure: headline.title}
    if not _only_search(list(entries.values())):
        columns["f1"] = "F1"
    rows = []
    for gain in board.gains(entries):
        if gain.headline == headline:
            figures = [signed(gain.differences[figure]) for figure in columns]
            pair = f"{label(gain.after)} against {label(gain.before)}"
            rows.append([pair, *figures, gain.verdict])
    if rows:
        show_table(["paired", *columns.values(), f"by {headline.name}"], rows)


def show_comparisons(gains: Sequence[Gain]) -> None:
    """Print each gain in its headline figure."""
    rows = []
    for gain in gains:
        difference = signed(gain.differences[gain.headline.figure])
        pair = f"{gain.after} against {gain.before}"
        rows.append([pair, difference, gain.verdict, gain.headline.name])
    if rows:
        show_table(["paired", "difference", "", "by"], rows)


def _show_slices(labelled: Mapping[str, Scores], headline: Rule) -> None:
    """Print a table for each field of `eval.slice_by`, with a row for each of its values."""
    for field in dict.fromkeys(field for scores in labelled.values() for field in scores.slices):
        columns = {name: s.slices[field] for name, s in labelled.items() if field in s.slices}
        first_column = next(iter(columns.values()))
        rows = []
        for value, scores in first_column.items():
            parts = [column.get(value) for column in columns.values()]
            rows.append([value, scores.n, *(getattr(p, headline.figure, None) for p in parts)])
        show_table([f"{headline.title} by {field}", "n", *columns], rows)


def show_rungs(board: Scoreboard, entries: Sequence[str]) -> None:
    """Print each rung of a ladder with its gain over the one below and its costs, then timings."""
    scores_of = board.entries()
    first = scores_of[entries[0]]
    rule = headline_of([first])
    heading(
        f"The ladder, on {first.n} questions, by {rule.name}. Each step is paired with the last"
    )
    gain_rows = []
    timing_rows = []
    for below, entry in zip([None, *entries], entries, strict=False):
        scores = scores_of[entry]
        gains: list[str | None] = [None, None]
        if below:
            gain = compare(board.outcomes(below), board.outcomes(entry))
            gains = [signed(gain[rule.figure]), signed(gain["f1"])]
        score = with_interval(scores, rule.figure)
        costs = [scores.calls, scores.tokens, scores.latency["p50"], scores.cost]
        gain_rows.append([label(entry), score, *gains, scores.pass_at_k, *costs])
        laps = " ".join(f"{lap:.2f}" for lap in scores.laps)
        timing_rows.append([label(entry), scores.first_gold, scores.picker, laps])
    gained = [f"{rule.title} gained", "F1 gained"]
    show_table(
        ["", rule.title, *gained, "pass@k", "calls", "tokens", "P50 seconds", "cost"], gain_rows
    )
    total = compare(board.outcomes(entries[0]), board.outcomes(entries[-1]))
    say(f"All steps together gain {signed(total[rule.figure])} in {rule.title}.")
    show_table(
        ["", "round of the first gold passage", "right picks", "P50 seconds, by round"], timing_rows
    )


def sweep_columns(jobs: Sequence[Mapping[str, Scores]]) -> dict[str, list[float | None]]:
    """Return the columns of a sweep's scores by their titles, with a cell for each job's entries.

    A model has a column for each rule that some job scored it by.
    """
    entries = dict.fromkeys(entry for job in jobs for entry in job)
    models = [e for e in entries if is_latest(e) and e != "base" and not is_yardstick(e)]
    columns: dict[str, list[float | None]] = {}
    for model in models:
        found = {number: job[model] for number, job in enumerate(jobs) if model in job}
        rules = {number: headline_of([scores]) for number, scores in found.items()}
        names = rule_names(rules.values())
        for number, rule in rules.items():
            title = f"{model}, by {names[rule]}" if rule.key else f"{model} {rule.title}"
            cells = columns.setdefault(title, [None] * len(jobs))
            cells[number] = getattr(found[number], rule.figure)
        columns[f"{model} F1"] = [job[model].f1 if model in job else None for job in jobs]
    return columns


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
