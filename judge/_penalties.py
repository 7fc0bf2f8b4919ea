"""What a reward may weigh beside its queries: cost, the trust of sources, and freshness."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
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
    """That of the best passage that holds the answer. For one like "yes", the mean of all.

    An answer from nothing has none, or it would pay not to search.
    """
    values = [(passage, worth(passage)) for passage in trajectory.shown]
    holding = [value for p, value in values if mentions(p.contents, trajectory.answer or "")]
    return max(holding) if holding else fmean([value for _, value in values] or [0])


def trust(weights: Mapping[str, float], passage: Passage) -> float:
    """The longest pattern that names its source or its id decides. With none, it is 1."""
    spellings = (passage.id, passage.source, f"https://{passage.source}")  # It may be a bare site.
    names = [Passage(name, "", "") for name in spellings[: 3 if passage.source else 1]]
    fitting = [p for p in weights if any(map(_matcher(p).blocks, names))]
    return weights[max(fitting, key=len)] if fitting else 1.0


@cache
def _matcher(pattern: str) -> BlockList:
    return BlockList([pattern])


def freshness(half_life: float, today: date, passage: Passage) -> float:
    """It halves with each `half_life` of days. With no readable date, it is a half."""
    age = _age(passage.date, today)
    return 0.5 if age is None else float(0.5 ** (max(0, age) / half_life))


def _age(text: str, today: date) -> float | None:
    if ago := _AGO.fullmatch(text.strip().lower()):
        return int(ago[1]) * _DAYS[ago[2]]
    text = re.sub("[\u5e74\u6708]", "-", text).rstrip("\u65e5-")
    with suppress(ValueError, OverflowError):
        # Where 01/02/2024 could be either day, it is taken to lie between them.
        orders = (False,) if re.match(r"\s*\d{4}", text) else (False, True)
        start = datetime(1, 1, 1)
        days = [parser.parse(text, default=start, dayfirst=o, ignoretz=True) for o in orders]
        if days[0].year > 1:
            return fmean((today - day.date()).days for day in days)
    return None
