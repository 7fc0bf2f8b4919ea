"""Sets the student's thresholds on the validation split, and scores it on the test split."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from judge import Grader, ModelJudge, _statistics
from judge._student import StudentSpec
from rewriter._rewriters import reason_to_discard
from smartsearch.base import UnreadableError, say, seeded_sample
from smartsearch.records import ToolCall
from stages import _build as build
from stages._display import show_agreements
from stages._distillation.cases import Case, balance, can_search
from stages._distillation.examples import Advice, Adviser
from stages._experiment import Experiment


class Odds(msgspec.Struct, frozen=True):
    """The student's probability of "useful". It is 0 where it gave no verdict."""

    case: str
    with_answer: float
    without_answer: float


def _odds(experiment: Experiment, student: Grader, split: str, cases: Sequence[Case]) -> list[Odds]:
    judge = student.usefulness
    assert isinstance(judge, ModelJudge)

    async def probability(case: Case, show_answer: bool) -> float:
        try:
            assessment = await replace(judge, show_answer=show_answer).assess(
                case.question, case.rounds
            )
        except UnreadableError:
            return 0.0
        return assessment.probability

    async def ask(case: Case) -> Odds:
        return Odds(case.id, await probability(case, True), await probability(case, False))

    items = {case.id: case for case in cases}
    records = experiment.run.records(f"judge/odds/{split}", student.cache_key, Odds, items, ask)
    by_id = {record.case: record for record in records}
    return [by_id[case.id] for case in cases]


def set_thresholds(
    experiment: Experiment, student: Grader, spec: StudentSpec, cases: Sequence[Case]
) -> StudentSpec:
    cases = balance(cases, experiment.config.distill.test_rounds, experiment.config.seed)
    if not cases:
        say("The validation rounds are all of one class, so the thresholds stay at 0.5.")
        return spec
    labels, odds = [case.verdict.good for case in cases], _odds(experiment, student, "valid", cases)
    return msgspec.structs.replace(
        spec,
        threshold=_statistics.best_threshold(labels, [o.with_answer for o in odds]),
        threshold_without_answer=_statistics.best_threshold(
            labels, [o.without_answer for o in odds]
        ),
    )


def score_verdicts(
    experiment: Experiment,
    student: Grader,
    spec: StudentSpec,
    train: Sequence[Case],
    test: Sequence[Case],
) -> dict[str, _statistics.Agreement]:
    """Novel rounds only, with the classes balanced, so that guessing scores 0.5."""
    config = experiment.config
    train = balance(train, config.distill.rounds, config.seed)
    if not (test := balance(test, config.distill.test_rounds, config.seed)):
        say("The test rounds are all of one class, so the student's verdicts were not scored.")
        return {}
    odds = _odds(experiment, student, "test", test)
    verdicts = {
        "student": [o.with_answer > spec.threshold for o in odds],
        "student, no gold answer": [o.without_answer > spec.threshold_without_answer for o in odds],
        "the query alone": guess_from_query(train, test),
    }
    labels, questions = [case.verdict.good for case in test], [case.question.id for case in test]
    scores = {name: _statistics.measure(labels, said, questions) for name, said in verdicts.items()}
    show_agreements("against the teacher", scores)
    return scores


def guess_from_query(train: Sequence[Case], test: Sequence[Case]) -> list[bool]:
    """The baseline: a student that does no better has not learned to read the results."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    guesser = make_pipeline(grams, LogisticRegression(C=10, max_iter=1000))
    guesser.fit([case.rounds[-1].query for case in train], [case.verdict.good for case in train])
    return [bool(guess) for guess in guesser.predict([case.rounds[-1].query for case in test])]


def score_rewrites(
    experiment: Experiment, student: Adviser, teacher: Adviser, test: Sequence[Case]
) -> dict[str, float]:
    """The share of bad rounds whose rewrite, really searched, is good by the teacher."""
    config, loaded, run = experiment.config, experiment.loaded, experiment.run
    bad = (case for case in test if not case.verdict.good)
    items = {c.id: c for c in seeded_sample(bad, config.distill.test_rounds // 2, config.seed)}
    if not (items and can_search(experiment)):
        return {}

    def rewrites(name: str, adviser: Adviser) -> dict[str, str]:
        advice = run.records(
            f"judge/rewrites/{name}", adviser.cache_key, Advice, items, adviser.advise
        )
        return {record.case: record.query for record in advice}

    async def mends(case: Case, query: str) -> bool:
        *earlier, last = case.rounds
        if reason_to_discard(query, case.question, case.rounds):
            return False
        found = await build.search_tool(config, loaded)(ToolCall.search(query))
        mended = msgspec.structs.replace(last, query=query, passages=found.passages)
        return (await teacher.grader.verdict(case.question, [*earlier, mended])).good

    by_student = rewrites("student", student)
    loaded.unload()  # A large teacher needs the GPUs to itself.
    by_teacher = rewrites("teacher", teacher)

    async def both(case: Case) -> tuple[bool, bool]:
        return await mends(case, by_student[case.id]), await mends(case, by_teacher[case.id])

    inputs = (build.search_tool(config, loaded), teacher.grader.cache_key, by_student, by_teacher)
    records = run.records("judge/mended", inputs, tuple[bool, bool], items, both)
    ours, theirs = (sum(column) / len(items) for column in zip(*records, strict=True))
    say(
        f"Of {len(items)} bad rounds the student's rewrites mended {ours:.1%}, "
        f"and the teacher's {theirs:.1%}."
    )
    return {"n": len(items), "student": ours, "teacher": theirs}
