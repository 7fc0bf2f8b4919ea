import asyncio
from dataclasses import dataclass, field

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from judge import EvidenceJudge, Grader, NoveltyRule, RewardRule
from judge._screening import screening_fault
from smartsearch.base import OutageError, SmartSearchError
from smartsearch.base._answers import exact_match, token_f1
from smartsearch.evaluation._answer_judge import F1Threshold
from smartsearch.records import Verdict
from smartsearch.runs._outages import OutageMeter

from support.records import (
    FILM,
    GOOD,
    PILOT,
    POET,
    QUESTION,
    REPEATED,
    UNJUDGED,
    USELESS,
    graded,
    rounds,
    searched,
    trajectory,
)

verdicts = st.lists(st.sampled_from([GOOD, USELESS, REPEATED, UNJUDGED]), max_size=12)
shares = st.integers(0, 20).map(lambda n: n / 20)


@dataclass
class CountingJudge(EvidenceJudge):
    fails: bool = False
    asked: list = field(default_factory=list)

    async def assess(self, question, rounds):
        self.asked.append(rounds[-1].query)
        if self.fails:
            raise OutageError("down")
        return await super().assess(question, rounds)


def grade(steps, judge=None, known=(), lenient=False):
    outages = OutageMeter("judge", 0.1)
    grader = Grader(judge or EvidenceJudge(), NoveltyRule(0), F1Threshold(), outages, lenient)
    return asyncio.run(grader.grade(QUESTION, steps, known))


@pytest.mark.parametrize(
    ("earlier", "current", "novel"),
    [
        (searched("a", FILM, POET), searched("b", FILM, PILOT), True),
        (searched("a", FILM, POET), searched("b", POET, FILM, PILOT), False),
        (
            searched("a", FILM, POET),
            searched("b", FILM, replace(POET, id="2", text=POET.text.upper())),
            False,
        ),
        (searched("a", FILM, POET), searched("b", FILM, replace(POET, text="Another part.")), True),
        (searched("a", FILM), searched("b", FILM), False),
        (searched("a"), searched("b"), True),
        (searched("a"), searched("A?"), False),
    ],
)
def test_novelty(earlier, current, novel):
    assert NoveltyRule(1).check(rounds(earlier, current)).novel is novel


def test_a_passage_from_any_earlier_round_is_repeated():
    history = rounds(searched("a", FILM), searched("b", POET), searched("c", FILM))
    assert NoveltyRule(0).check(history) == Verdict(novel=False, repeated=1)


@pytest.mark.parametrize(
    ("found", "useful"),
    [
        ([FILM, POET], [True, True]),
        ([FILM, PILOT, POET], [True, False, True]),
        ([FILM, POET, PILOT], [True, True, False]),
        ([POET], [False]),
        ([FILM, replace(POET, text="The poet Ada Moss was")], [True, False]),
    ],
    ids=["both hops", "a namesake", "needless", "hop not open", "answer cut off"],
)
def test_the_evidence_judge(found, useful):
    result = grade(trajectory(*(searched("q", passage) for passage in found)))
    assert [verdict.useful for verdict in result.verdicts] == useful


def test_a_round_is_judged_once_and_a_repeat_not_at_all():
    judge = CountingJudge()
    steps = trajectory(searched("known", FILM), searched("repeat", FILM), searched("new", POET))
    assert grade(steps, judge, known=[GOOD]).good_rounds == 2
    assert judge.asked == ["new"]


def test_a_failed_judge_call_earns_nothing():
    steps = trajectory(searched("a", FILM), searched("b", POET), answer="Oakby")
    assert RewardRule()(grade(steps)).process == pytest.approx(0.2)
    with pytest.raises(OutageError):
        grade(steps, CountingJudge(fails=True))
    unjudged = grade(steps, CountingJudge(fails=True), lenient=True)
    assert unjudged.verdicts == (UNJUDGED, UNJUDGED)
    assert RewardRule()(unjudged).process == 0


def test_a_judge_that_keeps_failing_stops_the_run():
    steps = trajectory(searched("a", FILM), searched("b", POET), searched("c", PILOT))
    with pytest.raises(SmartSearchError, match="max_outage_rate"):
        grade(steps, CountingJudge(fails=True), lenient=True)


@pytest.mark.parametrize(
    ("rollout", "total"),
    [
        (graded(True, GOOD, GOOD), 1.1),
        (graded(True, GOOD, USELESS, UNJUDGED), 0.9),
        (graded(True, *[REPEATED] * 5), 0.8),
        (graded(False, GOOD, USELESS), 0.2),
        (graded(False, *[GOOD] * 5), 0.4),
        (graded(False, GOOD, valid_format=False), 0.1),
    ],
)
def test_the_papers_reward(rollout, total):
    assert RewardRule()(rollout).total == pytest.approx(total)


@given(verdicts, verdicts, st.booleans(), shares, shares, shares, shares)
def test_no_correct_rollout_scores_below_a_wrong_one(right, wrong, tidy, step, floor, cap, form):
    if round(floor - cap - form, 9) <= 0:
        with pytest.raises(ValueError, match="allow_overlap"):
            RewardRule(True, step, floor, cap, form)
        return
    rule = RewardRule(True, step, floor, cap, form)
    assert rule(graded(True, *right, valid_format=tidy)).total > rule(graded(False, *wrong)).total


def test_continuous_credit_is_the_judges_probability_within_the_same_bounds():
    rule, unsure = RewardRule(continuous=True), Verdict(True, 0, True, 0.6)
    assert rule(graded(True, unsure, REPEATED, UNJUDGED)).process == pytest.approx(-0.24)
    assert rule(graded(False, unsure, REPEATED, UNJUDGED)).process == pytest.approx(0.06)
    assert rule(graded(False, *[unsure] * 9)).process == pytest.approx(0.3)
    assert rule(graded(True, GOOD, USELESS)) == RewardRule()(graded(True, GOOD, USELESS))


def test_the_ablations_of_the_reward():
    assert RewardRule(process=False)(graded(True, USELESS)).total == pytest.approx(1.1)
    overlapping = RewardRule(correct_floor=0, wrong_cap=1, allow_overlap=True)
    assert (
        overlapping(graded(False, *[GOOD] * 6)).total
        > overlapping(graded(True, *[USELESS] * 6)).total
    )


@pytest.mark.parametrize(
    ("rollout", "kept", "kept_on_answer_alone"),
    [
        (graded(True, GOOD), True, True),
        (graded(False, GOOD), False, False),
        (graded(True, GOOD, valid_format=False), False, False),
        *((graded(True, GOOD, bad), False, True) for bad in (USELESS, REPEATED, UNJUDGED)),
    ],
)
def test_screening(rollout, kept, kept_on_answer_alone):
    assert (screening_fault(rollout) is None) is kept
    assert (screening_fault(rollout, check_queries=False) is None) is kept_on_answer_alone


@pytest.mark.parametrize(
    ("prediction", "answers", "em", "f1"),
    [
        ("The  Iron Tide!", ["x", "iron tide"], 1, 1),
        ("Ada Moss Jr", ["Ada Moss"], 0, 0.8),
        ("Walla Walla", ["Walla"], 0, 2 / 3),
        ("Walla Walla", ["Walla Walla, Washington"], 0, 0.8),
        ("no way", ["no"], 0, 0),
        ("yes", ["yes sir"], 0, 0),
        (None, ["x"], 0, 0),
    ],
)
def test_answer_scores(prediction, answers, em, f1):
    assert exact_match(prediction, answers) == em
    assert token_f1(prediction, answers) == pytest.approx(f1)


@pytest.mark.parametrize(
    ("answer", "gold", "correct"),
    [
        ("5", "-5", False),
        ("35", "3.5", False),
        ("C#", "C++", False),
        ("C", "C++", False),
        ("1/2", "12", False),
        ("10:30", "1030", False),
        ("5%", "$5", False),
        ("B-", "B+", False),
        ("vitamin", "vitamin A", False),
        ("the old stone bridge of Elmford in 1871", "old stone bridge of Elmford in 1872", False),
        ("O\u2019Neill", "O'Neill", True),
        ("\u201cThe Iron Tide\u201d", "Iron Tide", True),
        ("\u22125", "-5", True),
        ("1,250", "1250", True),
        ("1871\u20131872", "1871-1872", True),
        ("c++.", "C++", True),
        ("13", "13%", True),
    ],
)
def test_correctness_minds_signs_and_not_typography(answer, gold, correct):
    question = replace(QUESTION, answers=(gold,))
    assert asyncio.run(F1Threshold().is_correct(question, answer)) is correct


def test_em_and_f1_keep_squads_definition():
    assert exact_match("5", ["-5"]) == token_f1("35", ["3.5"]) == exact_match("C#", ["C++"]) == 1
