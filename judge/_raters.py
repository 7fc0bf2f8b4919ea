"""Anyone who has rated rounds, person or judge, and the comparison of two of them."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import asdict, replace

from judge import _statistics
from judge._grader import Grader, NoveltyRule, each_in_context
from judge._sheets import Rating, RoundKey, blind
from smartsearch.logs import Trace
from smartsearch.records import Aspect, Round, Verdict
from smartsearch.records._verdict import Dimension

Ratings = Mapping[RoundKey, Rating]
Judged = Mapping[RoundKey, tuple[Trace, Verdict]]


class Disagreement(Struct, frozen=True):
    """`useful` is what the first rater said, on the dimension that is compared."""

    trajectory: str
    round: int
    question: str
    query: str | None
    useful: bool


class Comparison(_statistics.Agreement, frozen=True):
    raters: tuple[str, str]
    unrated: tuple[int, int]
    disagreements: list[Disagreement]
    dimension: Dimension


def _rated_rounds(trace: Trace) -> dict[int, Round]:
    """By number. People labelled whole steps in the public sets, so there a step is one round."""
    rated: dict[int, Round] = {}
    numbered = enumerate(trace.trajectory.rounds, start=1)
    for _, step in groupby(numbered, lambda entry: entry[1].step if trace.labelled else entry[0]):
        numbers, rounds = zip(*step, strict=True)
        passages = {passage.contents: passage for search in rounds for passage in search.passages}
        query = "; ".join(search.query for search in rounds)
        rated[numbers[0]] = replace(rounds[0], query=query, passages=tuple(passages.values()))
    return rated


def prefixes(trace: Trace) -> list[list[Round]]:
    return each_in_context(trace.trajectory, list(_rated_rounds(trace).values()))


def from_labels(traces: Iterable[Trace]) -> dict[Dimension, Ratings]:
    found: dict[Dimension, dict[RoundKey, Rating]] = {}
    for trace in traces:
        name = trace.trajectory.id
        for dimension, labels in trace.labelled.items():
            for number, search in _rated_rounds(trace).items():
                rating = Rating(name, trace.question.id, labels.get(search.step))
                found.setdefault(dimension, {})[blind(name), number] = rating
    return dict(found)


async def judge_rounds(grader: Grader, trace: Trace) -> list[Verdict]:
    """A repeat may well answer its query, so where people say that, the judge is asked too."""
    asks = (grader.verdict(trace.question, r, "answered" in trace.aspects) for r in prefixes(trace))
    return await asyncio.gather(*asks)


def novelty_alone(rule: NoveltyRule, trace: Trace) -> list[Verdict]:
    """The baseline that says yes to every novel round."""
    return [replace(v := rule.check(rounds), useful=v.novel) for rounds in prefixes(trace)]


def by_round(judged: Iterable[tuple[Trace, Sequence[Verdict]]]) -> Judged:
    return {
        (blind(trace.trajectory.id), number): (trace, verdict)
        for trace, verdicts in judged
        for number, verdict in zip(_rated_rounds(trace), verdicts, strict=True)
    }


def from_verdicts(judged: Judged, dimension: Dimension = "useful") -> Ratings:
    ratings = {}
    for key, (trace, verdict) in judged.items():
        said = _says(verdict, dimension)
        word = (None, None) if said is None else (said.holds, said.probability)
        ratings[key] = Rating(trace.trajectory.id, trace.question.id, *word)
    return ratings


def _says(verdict: Verdict, dimension: Dimension) -> Aspect | None:
    """A repeat is neither useful nor needed. A judge with no word on an aspect gives `useful`."""
    if dimension == "ambiguous":
        return verdict.ambiguous
    if dimension != "answered" and not verdict.novel:
        return Aspect(False)
    own = {"answered": verdict.answered, "needed": verdict.needed}.get(dimension)
    if own is None and verdict.useful is not None:
        return Aspect(verdict.useful, verdict.probability)
    return own


def _rated_by_both(first: Ratings, second: Ratings) -> list[RoundKey]:
    shared = sorted(first.keys() & second.keys())
    return [key for key in shared if None not in (first[key].useful, second[key].useful)]


def fitted_to(people: Ratings, judge: Ratings) -> Ratings | None:
    """The judge with thresholds from people's labels on other questions, if it has odds to cut."""
    keys = [key for key in _rated_by_both(people, judge) if judge[key].probability is not None]
    odds = [judge[key].probability or 0.0 for key in keys]
    questions = [judge[key].question for key in keys]
    if len(set(odds)) < 3 or len(set(questions)) < 2:
        return None
    verdicts = _statistics.cross_validated(
        [bool(people[key].useful) for key in keys], odds, questions
    )
    return {
        **judge,
        **{key: replace(judge[key], useful=said) for key, said in zip(keys, verdicts, strict=True)},
    }


def compare(
    names: tuple[str, str],
    first: Ratings,
    second: Ratings,
    traces: Mapping[str, Trace],
    dimension: Dimension = "useful",
) -> Comparison | None:
    """None where the two have rated no round in common. `traces` are by blind name."""
    if not (keys := _rated_by_both(first, second)):
        return None

    def question(key: RoundKey) -> str:
        trace = traces.get(key[0])
        return (trace.question.text or trace.question.id) if trace else first[key].question

    def query(key: RoundKey) -> str | None:
        search = _rated_rounds(traces[key[0]]).get(key[1]) if key[0] in traces else None
        return search.query if search else None

    ours, theirs = ([bool(ratings[key].useful) for key in keys] for ratings in (first, second))
    measured = _statistics.measure(ours, theirs, [question(key) for key in keys])
    blank = [sum(rating.useful is None for rating in side.values()) for side in (first, second)]
    return Comparison(
        **asdict(measured),
        raters=names,
        dimension=dimension,
        unrated=(blank[0], blank[1]),
        disagreements=[
            Disagreement(first[key].trajectory, key[1], question(key), query(key), said)
            for key, said, other in zip(keys, ours, theirs, strict=True)
            if said != other
        ],
    )
