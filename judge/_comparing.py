"""Compares raters two by two, whether they are people or judges."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from msgspec import Struct
from msgspec.structs import asdict, replace

from judge._raters import Judged, People, Ratings, as_ratings, rated_rounds
from judge._sheets import RoundKey, blind
from judge._statistics import Agreement, cross_validated, measure
from smartsearch.base import SmartSearchError, say, show_table
from smartsearch.evaluation._tables import format_figure
from smartsearch.logs import Trace
from smartsearch.records._verdict import Dimension

FORMAT = 1
_BASELINE = "novelty"
_FITTED = ", fitted"
_DISAGREEMENTS_SHOWN = 5
_Rater = tuple[str, Ratings]


class Disagreement(Struct, frozen=True):
    """A round on which two raters differ. `useful` is the first rater's label."""

    trajectory: str
    round: int
    question: str
    query: str | None
    useful: bool


class Comparison(Agreement, frozen=True):
    """How far two raters agree on one dimension."""

    raters: tuple[str, str]
    unrated: tuple[int, int]
    disagreements: list[Disagreement]
    dimension: Dimension


def compare_all(
    people: People, judges: Mapping[str, Judged], traces: Sequence[Trace]
) -> list[Comparison]:
    """Compare every two raters who rated the same rounds, on each dimension that people rated."""
    by_blind_name = {blind(trace.trajectory.id): trace for trace in traces}
    comparisons = []
    for dimension, raters in (people or {"useful": {}}).items():
        judges_ratings = {name: as_ratings(judged, dimension) for name, judged in judges.items()}
        for first, second in _pair_up(raters, judges_ratings):
            if comparison := _compare(first, second, by_blind_name, dimension):
                comparisons.append(comparison)
    if not comparisons:
        raise SmartSearchError(
            "No round was rated by two raters. Give two sheets of the same rounds, or a sheet and "
            "the traces= that it was exported from."
        )
    return comparisons


def _pair_up(
    people: Mapping[str, Ratings], judges: Mapping[str, Ratings]
) -> Iterator[tuple[_Rater, _Rater]]:
    """Yield every two raters, and then each person with each judge as fitted to that person."""
    yield from combinations([*people.items(), *judges.items()], 2)
    for person, labels in people.items():
        for judge, ratings in judges.items():
            if fitted := _fit_threshold(labels, ratings):
                yield (person, labels), (judge + _FITTED, fitted)


def _fit_threshold(labels: Ratings, judge: Ratings) -> Ratings | None:
    """Return a judge's ratings under a threshold that is fitted to other questions' labels.

    Return None where the judge's probabilities, or the questions, are too few for that.
    """
    keys = [key for key in _rated_by_both(labels, judge) if judge[key].probability is not None]
    probabilities = [judge[key].probability or 0.0 for key in keys]
    questions = [judge[key].question for key in keys]
    if len(set(probabilities)) < 3 or len(set(questions)) < 2:
        return None
    verdicts = cross_validated([bool(labels[key].useful) for key in keys], probabilities, questions)
    fitted = dict(judge)
    for key, useful in zip(keys, verdicts, strict=True):
        fitted[key] = replace(judge[key], useful=useful)
    return fitted


def _rated_by_both(first: Ratings, second: Ratings) -> list[RoundKey]:
    shared = sorted(first.keys() & second.keys())
    return [key for key in shared if None not in (first[key].useful, second[key].useful)]


def _compare(
    first_rater: _Rater, second_rater: _Rater, traces: Mapping[str, Trace], dimension: Dimension
) -> Comparison | None:
    """Compare two raters, or return None if they have rated no round in common."""
    first_name, first = first_rater
    second_name, second = second_rater
    keys = _rated_by_both(first, second)
    if not keys:
        return None

    questions = []
    disagreements = []
    for key in keys:
        name, number = key
        rating = first[key]
        trace = traces.get(name)
        question = (trace.question.prompt or trace.question.id) if trace else rating.question
        questions.append(question)
        if rating.useful != second[key].useful:
            search = rated_rounds(trace).get(number) if trace else None
            query = search.query if search else None
            label = bool(rating.useful)
            disagreements.append(Disagreement(rating.trajectory, number, question, query, label))

    first_labels = [bool(first[key].useful) for key in keys]
    second_labels = [bool(second[key].useful) for key in keys]
    return Comparison(
        **asdict(measure(first_labels, second_labels, questions)),
        raters=(first_name, second_name),
        dimension=dimension,
        unrated=(_count_unrated(first), _count_unrated(second)),
        disagreements=disagreements,
    )


def _count_unrated(ratings: Ratings) -> int:
    return sum(rating.useful is None for rating in ratings.values())


def show_disagreements(pairs: Sequence[Comparison]) -> None:
    """Show who left rounds unrated, and where the first two raters but the baseline differ."""
    unrated: dict[str, int] = {}
    for pair in pairs:
        unrated |= {name: n for name, n in zip(pair.raters, pair.unrated, strict=True) if n}
    for name, count in unrated.items():
        say(f"{name} left {count} rounds unrated.")

    shown = next((pair for pair in pairs if _BASELINE not in pair.raters), pairs[0])
    first, second = shown.raters
    (no_no, no_yes), (yes_no, yes_yes) = shown.confusion
    rows = [(f"{first}: no", no_no, no_yes), (f"{first}: yes", yes_no, yes_yes)]
    show_table([shown.dimension, f"{second}: no", f"{second}: yes"], rows)
    for entry in shown.disagreements[:_DISAGREEMENTS_SHOWN]:
        who = first if entry.useful else second
        place = f"{entry.trajectory}, round {entry.round}"
        say(f"{shown.dimension.capitalize()} to {who} alone: {place}  {entry.query or ''}")


def require_kappa(pairs: Sequence[Comparison], least: float) -> None:
    """Raise an error if two raters agree less than `least`.

    Ambiguity never counts, since no credit rests on it. The baseline and the fitted judges count
    only if there is no other pair.
    """
    pairs = [pair for pair in pairs if pair.dimension != "ambiguous"]
    counted = [p for p in pairs if _BASELINE not in p.raters and not p.raters[1].endswith(_FITTED)]
    for pair in counted or pairs:
        if pair.kappa is None or pair.kappa < least:
            kappa = "undefined" if pair.kappa is None else f"{pair.kappa:.3f}"
            raise SmartSearchError(
                f"Kappa of {' and '.join(pair.raters)} is {kappa}, and min_kappa={least}."
            )


def show_agreements(title: str, rows: Mapping[str, Agreement]) -> None:
    """Print a table with a row for each pair of raters."""

    def cell(entry: Agreement, figure: str) -> str | None:
        value = getattr(entry, figure)
        return None if value is None else format_figure(value, entry.intervals.get(figure))

    table = []
    for name, entry in rows.items():
        figures = [cell(entry, figure) for figure in ("agreement", "balanced_accuracy", "kappa")]
        table.append([name, entry.n, *figures, entry.majority])
    show_table([title, "n", "agreement", "balanced accuracy", "kappa", "majority"], table)
