"""Anyone who has rated rounds, person or judge, and the comparison of two of them."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from judge import statistics
from judge.grader import Grader
from judge.novelty import NoveltyRule
from judge.sheets import Rating, RoundKey, blind
from smartsearch.records.verdict import Verdict
from smartsearch.traces.reader import Trace

Ratings = Mapping[RoundKey, Rating]


class Disagreement(Struct, frozen=True):
    """`useful` is what the first rater said."""

    trajectory: str
    round: int
    question: str
    query: str | None
    useful: bool


class Comparison(statistics.Agreement, frozen=True):
    raters: tuple[str, str]
    unrated: tuple[int, int]
    disagreements: list[Disagreement]


def _units(trace: Trace) -> dict[int, list[int]]:
    """The rounds that are rated as one, under the first one's number.

    People labelled whole steps in the public sets, and a step may hold several queries.
    """
    units: dict[int, list[int]] = {}
    for number, search in enumerate(trace.trajectory.rounds, start=1):
        units.setdefault(search.step if trace.labels else number, []).append(number)
    return {numbers[0]: numbers for numbers in units.values()}


def from_labels(traces: Iterable[Trace]) -> Ratings:
    ratings = {}
    for trace in traces:
        name, rounds = trace.trajectory.id, trace.trajectory.rounds
        for first in _units(trace) if trace.labels else ():
            label = trace.labels.get(rounds[first - 1].step)
            ratings[blind(name), first] = Rating(name, trace.question.id, label)
    return ratings


async def judge_rounds(grader: Grader, trace: Trace) -> list[Verdict]:
    rounds = trace.trajectory.rounds
    return await asyncio.gather(
        *(grader.verdict(trace.question, rounds[: n + 1]) for n in range(len(rounds)))
    )


def novelty_alone(rule: NoveltyRule, trace: Trace) -> list[Verdict]:
    """The baseline that calls every novel round useful."""
    rounds = trace.trajectory.rounds
    return [replace(rule.check(rounds[: n + 1]), useful=True) for n in range(len(rounds))]


def from_verdicts(judged: Iterable[tuple[Trace, Sequence[Verdict]]]) -> Ratings:
    """A judge says yes to a round that is novel and useful, and to a step that has one."""
    ratings = {}
    for trace, verdicts in judged:
        name = trace.trajectory.id
        for first, numbers in _units(trace).items():
            unit = [verdicts[number - 1] for number in numbers]
            good = any(verdict.good for verdict in unit)
            useful = None if not good and any(verdict.unjudged for verdict in unit) else good
            odds = max((v.probability for v in unit if v.probability is not None), default=None)
            ratings[blind(name), first] = Rating(name, trace.question.id, useful, odds)
    return ratings


def _rated_by_both(first: Ratings, second: Ratings) -> list[RoundKey]:
    shared = sorted(first.keys() & second.keys())
    return [key for key in shared if None not in (first[key].useful, second[key].useful)]


def fitted_to(people: Ratings, judge: Ratings) -> Ratings | None:
    """The judge with thresholds from people's labels on other questions, if it has odds to cut."""
    keys = [key for key in _rated_by_both(people, judge) if judge[key].probability is not None]
    odds, questions = (
        [judge[key].probability or 0.0 for key in keys],
        [judge[key].question for key in keys],
    )
    if len(set(odds)) < 3 or len(set(questions)) < 2:
        return None
    verdicts = statistics.cross_validated(
        [bool(people[key].useful) for key in keys], odds, questions
    )
    return {
        **judge,
        **{key: replace(judge[key], useful=said) for key, said in zip(keys, verdicts, strict=True)},
    }


def compare(
    names: tuple[str, str], first: Ratings, second: Ratings, traces: Mapping[str, Trace]
) -> Comparison | None:
    """None where the two have rated no round in common. `traces` are by blind name."""
    if not (keys := _rated_by_both(first, second)):
        return None

    def question(key: RoundKey) -> str:
        trace = traces.get(key[0])
        return (trace.question.text or trace.question.id) if trace else first[key].question

    def query(key: RoundKey) -> str | None:
        rounds = traces[key[0]].trajectory.rounds if key[0] in traces else []
        return rounds[key[1] - 1].query if 0 < key[1] <= len(rounds) else None

    ours, theirs = ([bool(ratings[key].useful) for key in keys] for ratings in (first, second))
    measured = statistics.measure(ours, theirs, [question(key) for key in keys])
    blank = [sum(rating.useful is None for rating in side.values()) for side in (first, second)]
    return Comparison(
        **asdict(measured),
        raters=names,
        unrated=(blank[0], blank[1]),
        disagreements=[
            Disagreement(first[key].trajectory, key[1], question(key), query(key), said)
            for key, said, other in zip(keys, ours, theirs, strict=True)
            if said != other
        ],
    )
