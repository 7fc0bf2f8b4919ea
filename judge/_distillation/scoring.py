"""Sets the student's thresholds on the validation split, and scores it on the test split."""

import dataclasses
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from judge._distillation.cases import undersample
from judge._distillation.parts import Advice, Adviser, Case, Distillation
from judge._grader import Grader
from judge._model import ModelJudge
from judge._statistics import Agreement, best_threshold, measure
from judge._student import StudentSpec
from smartsearch.base import UnreadableError, say, seeded_sample
from smartsearch.records import ToolCall
from smartsearch.runs._run import Run


class _Odds(Struct, frozen=True):
    """The student's probability that a case is useful, or 0 where it gave no verdict."""

    case: str
    with_answer: float
    without_answer: float


def fit_thresholds(
    distillation: Distillation, student: Grader, spec: StudentSpec, cases: Sequence[Case]
) -> StudentSpec:
    """Return the spec with the thresholds at which the student agrees most with its teacher."""
    cases = undersample(cases, distillation.settings.test_rounds, distillation.seed)
    if not cases:
        say("The validation rounds are all of one class, so the thresholds stay at 0.5.")
        return spec
    labels = [case.verdict.good for case in cases]
    odds = _ask_student(distillation.run, student, "valid", cases)
    return replace(
        spec,
        threshold=best_threshold(labels, [o.with_answer for o in odds]),
        threshold_without_answer=best_threshold(labels, [o.without_answer for o in odds]),
    )


def score_verdicts(
    distillation: Distillation,
    student: Grader,
    spec: StudentSpec,
    train: Sequence[Case],
    test: Sequence[Case],
) -> dict[str, Agreement]:
    """Return how well the student, and a baseline fitted on `train`, agree with the teacher.

    Only novel rounds count, and their classes are balanced, so that guessing scores 0.5.
    """
    train = undersample(train, distillation.settings.rounds, distillation.seed)
    test = undersample(test, distillation.settings.test_rounds, distillation.seed)
    if not test:
        say("The test rounds are all of one class, so the student's verdicts were not scored.")
        return {}
    odds = _ask_student(distillation.run, student, "test", test)
    verdicts = {
        "student": [o.with_answer > spec.threshold for o in odds],
        "student, no gold answer": [o.without_answer > spec.threshold_without_answer for o in odds],
    }
    return agreement_with_teacher(verdicts, train, test)


def agreement_with_teacher(
    verdicts: Mapping[str, Sequence[bool]], train: Sequence[Case], test: Sequence[Case]
) -> dict[str, Agreement]:
    """Score each judge's verdicts on `test`, and those of a baseline that is fitted on `train`."""
    verdicts = {**verdicts, "the query alone": _guess_from_query(train, test)}
    labels = [case.verdict.good for case in test]
    questions = [case.question.id for case in test]
    return {name: measure(labels, guesses, questions) for name, guesses in verdicts.items()}


def _guess_from_query(train: Sequence[Case], test: Sequence[Case]) -> list[bool]:
    """Guess verdicts from queries. A student that does no better has not learned to read."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    guesser = make_pipeline(grams, LogisticRegression(C=10, max_iter=1000))
    guesser.fit([case.rounds[-1].query for case in train], [case.verdict.good for case in train])
    return [bool(guess) for guess in guesser.predict([case.rounds[-1].query for case in test])]


def _ask_student(run: Run, student: Grader, split: str, cases: Sequence[Case]) -> list[_Odds]:
    judge = student.usefulness
    assert isinstance(judge, ModelJudge)

    async def probability(case: Case, show_answer: bool) -> float:
        variant = dataclasses.replace(judge, show_answer=show_answer)
        try:
            assessment = await variant.assess(case.question, case.rounds)
        except UnreadableError:
            return 0.0
        return assessment.probability

    async def ask(case: Case) -> _Odds:
        with_answer = await probability(case, show_answer=True)
        return _Odds(case.id, with_answer, await probability(case, show_answer=False))

    items = {case.id: case for case in cases}
    records = run.records(f"judge/odds/{split}", student, _Odds, items, ask)
    by_id = {record.case: record for record in records}
    return [by_id[case.id] for case in cases]


def score_rewrites(
    distillation: Distillation, student: Adviser, test: Sequence[Case]
) -> dict[str, float]:
    """Return the share of bad rounds that the student's rewrites mend, and the teacher's.

    A rewrite mends a round if it is searched, and the teacher then finds the round good.
    """
    run, teacher, search = distillation.run, distillation.teacher, distillation.search
    bad = (case for case in test if not case.verdict.good)
    sample = seeded_sample(bad, distillation.settings.test_rounds // 2, distillation.seed)
    if not sample or search is None:
        return {}
    cases = {case.id: case for case in sample}

    def rewrites(name: str, adviser: Adviser) -> dict[str, str]:
        records = run.records(f"judge/rewrites/{name}", adviser, Advice, cases, adviser.advise)
        return {advice.case: advice.query for advice in records}

    by_student = rewrites("student", student)
    distillation.unload()  # A large teacher needs the GPUs to itself.
    by_teacher = rewrites("teacher", teacher)

    async def mends(case: Case, query: str) -> bool:
        if distillation.reason_to_discard(query, case.question, case.rounds):
            return False
        *earlier, last = case.rounds
        found = await search(ToolCall.search(query))
        mended = replace(last, query=query, passages=found.passages)
        verdict = await teacher.grader.verdict(case.question, [*earlier, mended])
        return verdict.good

    async def try_both(case: Case) -> tuple[bool, bool]:
        return await mends(case, by_student[case.id]), await mends(case, by_teacher[case.id])

    inputs = (search, teacher.grader, by_student, by_teacher)
    outcomes = list(run.records("judge/mended", inputs, tuple[bool, bool], cases, try_both))
    student_share = sum(mended for mended, _ in outcomes) / len(cases)
    teacher_share = sum(mended for _, mended in outcomes) / len(cases)
    say(
        f"Of {len(cases)} bad rounds the student's rewrites mended {student_share:.1%}, "
        f"and the teacher's {teacher_share:.1%}."
    )
    return {"n": len(cases), "student": student_share, "teacher": teacher_share}
