"""A model's scores on a set of questions. A question with no answer counts as wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.evaluation.answers import exact_match, token_f1
from smartsearch.records.question import Question
from smartsearch.records.verdict import Graded
from smartsearch.text import normalize_answer


class Scores(Struct, frozen=True, omit_defaults=True):
    """Means over questions, except `good_query_rate`, which is over the judged searches.

    `questions` is a hash of the questions, which tells whether two entries can be compared.
    """

    n: int
    em: float
    f1: float
    accuracy: float | None = None
    searches: float | None = None
    good_query_rate: float | None = None
    valid_format: float | None = None
    stops: dict[str, int] = {}
    by_type: dict[str, "Scores"] = {}
    answer: str | None = None
    questions: str | None = None


def score_answers(questions: Sequence[Question], answers: Mapping[str, str | None]) -> Scores:
    def score(subset: Sequence[Question]) -> Scores:
        return Scores(
            n=len(subset),
            em=fmean(exact_match(answers.get(q.id), q.answers) for q in subset),
            f1=fmean(token_f1(answers.get(q.id), q.answers) for q in subset),
        )

    of_type = defaultdict(list)
    for question in questions:
        if question.type:
            of_type[question.type].append(question)
    return replace(score(questions), by_type={t: score(of_type[t]) for t in sorted(of_type)})


def score_trajectories(questions: Sequence[Question], results: Iterable[Graded]) -> Scores:
    answers: dict[str, str | None] = {}
    totals: Counter[str] = Counter()
    stops: Counter[str] = Counter()
    for graded in results:
        trajectory = graded.trajectory
        answers[trajectory.question_id] = trajectory.answer
        stops[str(trajectory.stop)] += 1
        totals.update(
            correct=graded.correct,
            searches=len(trajectory.rounds),
            valid=trajectory.valid_format,
            judged=sum(not verdict.unjudged for verdict in graded.verdicts),
            good=graded.good_rounds,
        )
    return replace(
        score_answers(questions, answers),
        accuracy=totals["correct"] / len(questions),
        searches=totals["searches"] / len(questions),
        good_query_rate=totals["good"] / totals["judged"] if totals["judged"] else None,
        valid_format=totals["valid"] / len(questions),
        stops=dict(stops),
    )


def score_best_constant(questions: Sequence[Question]) -> Scores:
    """The baseline that gives every question the same answer, chosen with hindsight."""
    accepted = Counter(a for q in questions for a in sorted(set(map(normalize_answer, q.answers))))
    constant = accepted.most_common(1)[0][0]
    return replace(score_answers(questions, {q.id: constant for q in questions}), answer=constant)
