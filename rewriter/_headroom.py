"""Measures what a model could gain from better queries, before it is trained on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from rewriter._method import Method
from smartsearch.agent import Model
from smartsearch.base._answers import exact_match
from smartsearch.evaluation._finding import handed_recall
from smartsearch.evaluation._intervals import Difference, paired_difference
from smartsearch.records import Graded, Question, Trajectory
from smartsearch.runs._run import Run


@dataclass(frozen=True)
class Headroom:
    """A model's score as it is, its score with each bad query repaired as it happens, and the gain.

    The score is EM, or a searcher's handed recall.
    """

    plain: float
    repaired: float
    gain: Difference


def measure_headroom(
    run: Run, model: Model, method: Method, questions: Sequence[Question]
) -> Headroom:
    """Answer each question greedily, without and with the method's repairs."""
    greedy = replace(model.policy(method.limits), temperature=0)
    # Only queries are repaired, since a new thought could state a fact that the policy misread.
    replayer = replace(method.replayer(greedy), whole_turns=False)
    by_id = {question.id: question for question in questions}

    async def answer_twice(question: Question) -> list[Graded]:
        start = Trajectory.start(question, "headroom")
        plain = (await replayer.roll_out(question, start, branches=0)).original
        return [plain, await replayer.mend(question, plain)]

    def score(graded: Graded) -> float:
        trajectory = graded.trajectory
        question = by_id[trajectory.question_id]
        if trajectory.handed is not None:
            return handed_recall(question, trajectory.handed) or 0.0
        return exact_match(trajectory.answer or "", question.answers)

    pairs = run.records("sft/headroom", (model, method), list[Graded], by_id, answer_twice)
    before = [score(plain) for plain, _ in pairs]
    after = [score(repaired) for _, repaired in pairs]
    return Headroom(fmean(before), fmean(after), paired_difference(before, after))
