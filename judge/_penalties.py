"""What a reward may weigh beside its queries: cost, the trust of sources, and freshness."""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from functools import cache
from statistics import fmean

from dateutil import parser

from smartsearch.base._text import mentions
from smartsearch.records import Passage, Trajectory
from smartsearch.retrieval._blocking import BlockList

_AGO = re.compile(r"(\d{1,6}) (minute|hour|day|week|month|year)s? ago")
_DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}


def written_tokens(trajectory: Trajectory) -> int:
    return sum(len(turn.tokens.ids) for turn in trajectory.turns if turn.tokens)


def support(trajectory: Trajectory, worth: Callable[[Passage], float]) -> float:
    """Return the worth of the best passage that holds the answer, or else the mean of all.

    No passage holds an answer such as "yes". With no passages it is 0, or not searching would pay.
    """
    answer = trajectory.answer or ""
    holding = [passage for passage in trajectory.shown if mentions(passage.contents, answer)]
    if holding:
        return max(map(worth, holding))
    return fmean([worth(passage) for passage in trajectory.shown] or [0])


def trust(weights: Mapping[str, float], passage: Passage) -> float:
    """Return the weight of the longest pattern that names the passage's id or source, or else 1."""
    names = [passage.id]
    if passage.source:
        names += [passage.source, f"https://{passage.source}"]  # A source may be a bare site.
    named = [Passage(name, "", "") for name in names]
    matching = [pattern for pattern in weights if any(map(_matcher(pattern).blocks, named))]
    return weights[max(matching, key=len)] if matching else 1.0


@cache
def _matcher(pattern: str) -> BlockList:
    return BlockList([pattern])


def freshness(half_life: float, today: date, passage: Passage) -> float:
    """Return a weight that halves every `half_life` days of age, or 0.5 for an unknown date."""
    age = _age_in_days(passage.date, today)
    return 0.5 if age is None else float(0.5 ** (max(0, age) / half_life))


def _age_in_days(text: str, today: date) -> float | None:
    if ago := _AGO.fullmatch(text.strip().lower()):
        return int(ago[1]) * _DAYS[ago[2]]
    # A Chinese or Japanese date has a sign after its year, its month and its day.
    text = re.sub("[\u5e74\u6708]", "-", text).rstrip("\u65e5-")
    # Where 01/02/2024 could be either day, it is taken to lie between them.
    day_first = [False] if re.match(r"\s*\d{4}", text) else [False, True]
    no_year = datetime(1, 1, 1)
    try:
        days = [parser.parse(text, default=no_year, dayfirst=d, ignoretz=True) for d in day_first]
    except (ValueError, OverflowError):
        return None
    if days[0].year == no_year.year:
        return None
    return fmean((today - day.date()).days for day in days)
