"""An audit in the terminal, the largest cause first."""

from collections.abc import Mapping
from textwrap import shorten
from typing import Any, get_args

from judge._audit import Status
from smartsearch.base import heading, say, show_table
from stages._auditing.causes import Cause
from stages._config import Config

_LEFT_OUT = {
    "never_run": "more queries have no results in the log, and were not graded.",
    "failed": "more queries got an error from the tool, and were not graded.",
    "unsplit": "have results that cannot be split into passages, so their novelty is not known.",
    "ambiguous": "mixed up namesakes.",
}
# The figures of docs/results.md, which are of the default models and threshold.
_READER = ("deepset/tinyroberta-squad2", "cross-encoder/ms-marco-MiniLM-L6-v2", None, None)


def trust_in(config: Config) -> str:
    settings = config.judge
    own = (settings.reader, settings.cross_encoder, settings.threshold, settings.calibration)
    known = "We have not compared this judge with people."
    if settings.kind == "reader" and own == _READER:
        known = (
            "On two public sets in English this judge agreed only moderately with people on "
            "whether results answer a query (kappa 0.43 and 0.45), and it seldom sees that one is "
            "needless."
        )
    elif settings.kind == "cross_encoder" and own[1:] == _READER[1:]:
        known = "On a public set this judge hardly agreed with people on what answers (kappa 0.10)."
    return f"Repeats are found by a rule. {known} judge.agreement measures it on your own logs."


def show_summary(summary: Mapping[str, Any]) -> None:
    if causes := summary["causes"]:
        heading("What to fix first")
        say(f"{summary['wasted']} searches were bad or led to a wrong answer. Causes overlap.")
        for number, cause in enumerate(causes, start=1):
            _show_cause(number, cause)
    if tried := (rewritten := summary["rewritten"])["tried"]:
        say(
            f"\nOf {tried} unanswered queries that were tried again, a better query saved "
            f"{rewritten.get('query', 0)}. {len(summary['unanswerable'])} questions seem to have "
            "no answer in the corpus."
        )
    say("\n{queries} queries in {trajectories} trajectories, by judge={judge}".format(**summary))
    statuses = (status for status in get_args(Status) if status != "failed")
    show_table(
        ["", "queries", "share"],
        [(s, summary[s], f"{summary[s] / summary['queries']:.0%}") for s in statuses],
    )
    for name, remark in _LEFT_OUT.items():
        if summary[name]:
            say(f"{summary[name]} {remark}")
    if summary["malformed"]:
        say(f"{len(summary['malformed'])} malformed entries are listed in the summary.")
    if summary["left_out"]:
        say(f"{len(summary['left_out'])} files that were not read are listed in the summary.")
    for name in ("sources", "years"):
        if summary[name]:
            counts = ", ".join(f"{value} ({count})" for value, count in summary[name].items())
            say(f"Answers rest on these {name}: {counts}")
    if slices := summary["slices"]:
        rows = (
            (
                f"{s.field}: {s.value}",
                s.queries,
                "{:.2f} ({:.2f} to {:.2f})".format(s.bad, *s.interval),
                s.difference and "{:+.2f} ({:+.2f} to {:+.2f})".format(*s.difference),
            )
            for s in slices
        )
        show_table(["", "judged queries", "bad", "against the first"], rows)
    say(summary["trust"])


def _show_cause(number: int, cause: Cause) -> None:
    seconds = "" if cause.seconds is None else f" and {cause.seconds:,.0f} seconds"
    say(f"\n{number}. {cause.share:.0%}: {cause.searches} searches {cause.what}", "bold")
    say(f"   In {cause.trajectories} trajectories, for about {cause.tokens:,} tokens{seconds}.")
    say(f"   {cause.advice}")
    for example in cause.examples:
        say(f"   - {example.trajectory}, round {example.round}: {shorten(example.text, 90)}", "dim")
