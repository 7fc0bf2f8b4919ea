"""Measures what a model could gain from better queries, before it is trained on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from rewriter._method import Method
from smartsearch.agent import Model
from smartsearch.data._marking import em_and_f1
from smartsearch.evaluation._answer_judge import rule_of
from smartsearch.evaluation._finding import handed_recall
from smartsearch.evaluation._intervals import Difference, paired_difference
from smartsearch.evaluation._rules import EXACT_MATCH, HANDED_RECALL, Rule
from smartsearch.records import Graded, Question, Trajectory
from smartsearch.runs._run import Run


@dataclass(frozen=True)
class Headroom:
    """A model's score as it is, its score with each bad query repaired as it happens, and the gain.

    The scores are by `rule`: the method's rule for answers, or a searcher's handed recall.
    """

    plain: float
    repaired: float
    gain: Difference
    rule: Rule


def measure_headroom(
    run: Run, model: Model, method: Method, questions: Sequence[Question]
) -> Headroom:
    """Answer each question greedily, without and with the method's repairs."""
    greedy = replace(model.policy(method.limits), temperature=0)
    # Only queries are repaired, since a new thought could state a fact that the policy misread.
    replayer = replace(method.replayer(greedy), whole_turns=False)
    by_id = {question.id: question for question in questions}
    rule = HANDED_RECALL if method.handover else rule_of(method.grader.answers)

    async def answer_twice(question: Question) -> list[Graded]:
        start = Trajectory.start(question, "headroom")
        plain = (await replayer.roll_out(question, start, branches=0)).original
        return [plain, await replayer.mend(question, plain)]

    def score(graded: Graded) -> float:
        trajectory = graded.trajectory
        question = by_id[trajectory.question_id]
        if trajectory.handed is not None:
            return handed_recall(question, trajectory.handed) or 0.0
        em, _ = em_and_f1(question, trajectory.answer)
        return em if rule == EXACT_MATCH else float(graded.correct)

    pairs = run.records("sft/headroom", (model, method), list[Graded], by_id, answer_twice)
    before = [score(plain) for plain, _ in pairs]
    after = [score(repaired) for _, repaired in pairs]
    return Headroom(fmean(before), fmean(after), paired_difference(before, after), rule)
