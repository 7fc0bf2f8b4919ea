"""Finds what would stop a command later, before any model is loaded."""

from collections.abc import Sequence

from smartsearch.errors import SmartSearchError
from smartsearch.records.question import Question
from smartsearch.runs.run import Run
from stages.wiring.judging import Judging
from stages.wiring.parts import Parts


def check_judge(run: Run, parts: Parts, judging: Judging, questions: Sequence[Question]) -> None:
    """For logs, where the evidence judge leaves the questions without hops unjudged."""
    if judging.kind == "evidence" and not any(question.hops for question in questions):
        raise SmartSearchError(
            "The evidence judge needs gold hops, and none of these questions has any. Name their "
            "file in data.train or data.eval, or choose another judge, such as judge=cross_encoder."
        )
    _ = judging.grader
    run.wait(parts.askers.greet_endpoints())


def check_training(
    run: Run,
    parts: Parts,
    judging: Judging,
    questions: Sequence[Question],
    teaches: bool,
    rewrites: bool,
) -> None:
    stand_ins = {
        "the scripted teacher": teaches and parts.config.teacher.kind == "scripted",
        "the evidence judge": judging.kind == "evidence",
        "the evidence rewriter": rewrites and judging.rewriter_identity is None,
    }
    used = [name for name, is_used in stand_ins.items() if is_used]
    if used and (bare := [question.id for question in questions if not question.hops]):
        raise SmartSearchError(
            f"{len(bare)} of {len(questions)} questions have no gold hops (the first is "
            f"{bare[0]!r}), which are needed by {', '.join(used)}. 2WikiMultihopQA and MuSiQue "
            "have them. Otherwise use a model, as in: teacher=endpoint teacher.base_url=... "
            "teacher.model=... judge=teacher"
        )
    if teaches:
        _ = parts.teaching.identity
    check_judge(run, parts, judging, questions)
