"""Gathers the ratings of rounds: people's from sheets and labelled logs, and judges' own."""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import shorten

from msgspec.structs import replace

from judge._grader import Grader, NoveltyRule, each_in_context, verdicts_key
from judge._matching import Catalogue
from judge._sheets import Rating, RoundKey, blind, read_sheet
from smartsearch.base import say
from smartsearch.base._files import locate, reading
from smartsearch.logs import Logs, Trace
from smartsearch.records import Aspect, Round, Verdict
from smartsearch.records._verdict import Dimension, all_judged
from smartsearch.runs._run import Run

Ratings = Mapping[RoundKey, Rating]
People = Mapping[Dimension, Mapping[str, Ratings]]  # For each dimension, each rater by name.
Judged = Mapping[RoundKey, tuple[Trace, Verdict]]


def rated_rounds(trace: Trace) -> dict[int, Round]:
    """Return a trace's rounds by number, as raters see them.

    In the public sets people labelled whole steps, so there a step's searches become one round.
    """
    numbered = dict(enumerate(trace.trajectory.rounds, start=1))
    groups: dict[int, list[int]] = {}
    for number, search in numbered.items():
        groups.setdefault(search.step if trace.labelled else number, []).append(number)
    return {numbers[0]: _pool([numbered[n] for n in numbers]) for numbers in groups.values()}


def _pool(rounds: Sequence[Round]) -> Round:
    passages = {passage.contents: passage for search in rounds for passage in search.passages}
    query = "; ".join(search.query for search in rounds)
    return replace(rounds[0], query=query, passages=tuple(passages.values()))


def rated_histories(trace: Trace) -> list[list[Round]]:
    """Return, for each rated round, the rounds up to it that the agent still remembered."""
    return each_in_context(trace.trajectory, list(rated_rounds(trace).values()))


def read_people(sheets: Sequence[str], logs: Logs) -> People:
    """Return people's ratings. The logs' own labels are the rater "people", before each sheet."""
    labels = _labels_in(logs.traces)
    people = {dimension: {"people": ratings} for dimension, ratings in labels.items()}
    if sheets:
        people.setdefault("useful", {}).update(_read_sheets(sheets, logs))
    return people


def _labels_in(traces: Iterable[Trace]) -> Mapping[Dimension, Ratings]:
    ratings: dict[Dimension, dict[RoundKey, Rating]] = {}
    for trace in traces:
        name = trace.trajectory.id
        for dimension, labels in trace.labelled.items():
            for number, search in rated_rounds(trace).items():
                rating = Rating(name, trace.question.id, labels.get(search.step))
                ratings.setdefault(dimension, {})[blind(name), number] = rating
    return ratings


def _read_sheets(sources: Sequence[str], logs: Logs) -> dict[str, Ratings]:
    """Return each sheet's ratings under its rater's name, matched to the logs' rounds."""
    located = [locate(source) for source in sources]
    paths = {path.stem: path for path in located}
    if len(paths) < len(located):  # Two files have one name.
        paths = {f"{n + 1}: {sources[n]}": path for n, path in enumerate(located)}
    sheets = {name: read_sheet(path) for name, path in paths.items()}

    def hides_queries(name: str) -> bool:
        return not any(rating.cells.query for rating in sheets[name].values())

    catalogue = Catalogue(logs)
    # A sheet that shows its rounds goes first, so that a copy without them can be matched to it.
    for name in sorted(sheets, key=hides_queries):
        with reading(paths[name]):
            sheets[name], missing = catalogue.match(sheets[name])
        if missing and logs.traces:
            say(
                f"{len(missing)} trajectories of {paths[name]} match none in the logs, or several "
                f"that differ, so no judge rates them: {shorten(', '.join(missing), 400)}",
                "yellow",
            )
    return dict(sheets)


def rated_traces(people: People, traces: Sequence[Trace]) -> list[Trace]:
    """Return the traces of which somebody has rated a round."""
    names: set[str] = set()
    for raters in people.values():
        for ratings in raters.values():
            names.update(name for name, _ in ratings)
    return [trace for trace in traces if blind(trace.trajectory.id) in names]


def rate_with_judge(run: Run, name: str, grader: Grader, traces: Sequence[Trace]) -> Judged:
    """Have a judge rate each round, and store its verdicts in the run under its name."""

    async def rate(trace: Trace) -> list[Verdict]:
        # A repeat may well answer its query. If people were asked that, the judge is asked too.
        even_repeats = "answered" in trace.aspects
        return await grader.verdicts(trace.question, rated_histories(trace), even_repeats)

    items = {f"{place:09}": trace for place, trace in enumerate(traces)}
    key = verdicts_key(grader, (trace.trajectory for trace in traces))
    verdicts = run.records(f"ratings/{name}", key, list[Verdict], items, rate, all_judged)
    return _by_round(zip(traces, verdicts, strict=True))


def rate_by_novelty(rule: NoveltyRule, traces: Sequence[Trace]) -> Judged:
    return _by_round((trace, novelty_alone(rule, trace)) for trace in traces)


def novelty_alone(rule: NoveltyRule, trace: Trace) -> list[Verdict]:
    """Return the verdicts of the baseline, which calls every novel round useful."""
    verdicts = map(rule.check, rated_histories(trace))
    return [replace(verdict, useful=verdict.novel) for verdict in verdicts]


def _by_round(judged: Iterable[tuple[Trace, Sequence[Verdict]]]) -> Judged:
    return {
        (blind(trace.trajectory.id), number): (trace, verdict)
        for trace, verdicts in judged
        for number, verdict in zip(rated_rounds(trace), verdicts, strict=True)
    }


def as_ratings(judged: Judged, dimension: Dimension) -> Ratings:
    """Return what a judge's verdicts say on one dimension, in the form of people's ratings."""
    ratings = {}
    for key, (trace, verdict) in judged.items():
        rating = Rating(trace.trajectory.id, trace.question.id, useful=None)
        aspect = _aspect_of(verdict, dimension)
        if aspect is not None:
            rating = replace(rating, useful=aspect.holds, probability=aspect.probability)
        ratings[key] = rating
    return ratings


def _aspect_of(verdict: Verdict, dimension: Dimension) -> Aspect | None:
    if dimension == "ambiguous":
        return verdict.ambiguous
    if dimension != "answered" and not verdict.novel:  # A repeat is neither useful nor needed.
        return Aspect(False)
    aspect = {"answered": verdict.answered, "needed": verdict.needed}.get(dimension)
    if aspect is None and verdict.useful is not None:  # Usefulness stands in for a missing aspect.
        return Aspect(verdict.useful, verdict.probability)
    return aspect
