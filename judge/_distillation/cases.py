"""Splits the questions, has the teacher judge their rounds, and balances the verdicts."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, islice

from judge._distillation.parts import Case, Distillation, DistillSettings
from smartsearch.base import SmartSearchError, seeded_sample
from smartsearch.data._dialogues import cut_off
from smartsearch.records import Graded, Question, Trajectory
from smartsearch.runs._funnel import Funnel


def split_questions(
    train: Sequence[Question],
    settings: DistillSettings,
    seed: int,
    valid: Sequence[Question] = (),
    test: Sequence[Question] = (),
) -> dict[str, dict[str, Question]]:
    """Return the questions of each split, by id. An empty `valid` or `test` is cut from `train`."""
    rest = seeded_sample(train, None, seed, "distill")
    size = max(1, int(len(rest) * settings.held_out_share))
    held_out = {}
    for split, questions in (("valid", valid), ("test", test)):
        if not questions:
            questions, rest = cut_off(rest, size)
        if settings.test_questions and len(questions) > settings.test_questions:
            questions = seeded_sample(questions, settings.test_questions, seed, split)
        held_out[split] = questions
    if not rest:
        raise SmartSearchError(f"{len(train)} questions are too few to train and test a judge on.")
    splits = {"train": rest[: settings.questions], **held_out}
    return {split: {q.id: q for q in questions} for split, questions in splits.items()}


def label_rounds(
    distillation: Distillation,
    split: str,
    questions: Mapping[str, Question],
    rollouts: Iterable[Trajectory],
) -> list[Case]:
    """Have the teacher judge the rollouts, and return each distinct round that got a verdict."""
    run, teacher = distillation.run, distillation.teacher.grader

    async def grade(trajectory: Trajectory) -> Graded:
        return await teacher.grade(questions[trajectory.question_id], trajectory)

    by_id = {trajectory.id: trajectory for trajectory in rollouts}
    funnel = Funnel("judge", f"{split} rounds")
    cases: dict[str, Case] = {}
    for graded in run.records(f"judge/labels/{split}", (questions, teacher), Graded, by_id, grade):
        question = questions[graded.trajectory.question_id]
        for position, verdict in enumerate(graded.verdicts):
            case = Case(question, graded.trajectory, position, verdict)
            if case.id in cases:
                funnel.drop("seen before")
            elif verdict.unjudged:
                funnel.drop("unjudged")
            else:
                funnel.keep()
                cases[case.id] = case
    funnel.report(run)
    return list(cases.values())


def undersample(cases: Sequence[Case], most: int | None, seed: int) -> list[Case]:
    """Return as many useful rounds as useless ones, by leaving out some of the commoner class."""
    useful, useless = _by_usefulness(cases)
    size = min(len(useful), len(useless), (most or len(cases)) // 2)
    return seeded_sample(useful, size, seed) + seeded_sample(useless, size, seed)


def oversample(cases: Sequence[Case], most: int | None, seed: int) -> list[Case]:
    """Return as many useful rounds as useless ones, by repeating those of the rarer class."""
    useful, useless = _by_usefulness(cases)
    if not (useful and useless):
        return []
    size = max(len(useful), len(useless))
    if most:
        size = min(size, most // 2)
    balanced: list[Case] = []
    for members in (useful, useless):
        balanced += islice(cycle(seeded_sample(members, size, seed)), size)
    return balanced


def _by_usefulness(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """Return the useful and the useless cases. A repeat is neither, since no judge sees it."""
    useful = [case for case in cases if case.verdict.useful is True]
    useless = [case for case in cases if case.verdict.useful is False]
    return useful, useless
