"""Our additions to the paper's repairs: whole turns, seen names, and wordings that are tried."""

import asyncio
import dataclasses
import re
from itertools import compress

import pytest
from msgspec.structs import replace

from judge import Assessment
from rewriter import EvidenceRewriter, rank
from rewriter._rewriters import reason_to_discard
from smartsearch.agent import SearchTool
from smartsearch.records import Aspect, Author, Discard, Graded, Hop, Passage, Question, Stop, Turn
from smartsearch.retrieval import Hit

from support.commands import built_and_model
from support.records import (
    FILM,
    GOOD,
    PILOT,
    QUESTION,
    USELESS,
    dpo_example,
    graded,
    rounds,
    searched,
    trajectory,
)
from support.riddles import QUESTIONS, RIGHT, WRONG

RIDDLE = QUESTIONS[0]


class Says:
    """A rewriter of queries alone, as a user's own is."""

    def __init__(self, query):
        self.query = query

    async def rewrite(self, trajectory, bad_round, explanation):
        assert trajectory.rounds[bad_round].query
        return self.query


@pytest.fixture(scope="module")
def replayer(careless_model, riddle_settings):
    return replayer_of(careless_model, riddle_settings, learned_from_script=True)


def replayer_of(careless_model, riddle_settings, learned_from_script):
    settings = (*riddle_settings, "agent.temperature=0.05", "teacher.reasons=false")
    built, model = built_and_model(careless_model, *settings)
    method = built.repairing_method(QUESTIONS, learned_from_script)
    return method.replayer(method.policy(model))


def forked(replayer, bad_round, *steps, answer, rewriter=None):
    if rewriter:
        replayer = dataclasses.replace(replayer, rewriter=rewriter, think=None)

    async def repair():
        done = trajectory(*steps, answer=answer, question=RIDDLE)
        parent = await replayer.grader.grade(RIDDLE, done)
        return parent, await replayer.repair(RIDDLE, parent, bad_round)

    return asyncio.run(repair())


@pytest.mark.parametrize("rewriter", [None, Says("tower")])
def test_an_early_answer_is_forked_into_a_search(replayer, rewriter):
    parent, repair = forked(replayer, 0, answer="tuba", rewriter=rewriter)
    branch = repair.branch.trajectory
    assert (branch.fork, branch.turns[0].author) == (0, Author.REWRITER)
    assert branch.turns[0].thought != parent.trajectory.turns[0].thought
    assert branch.rounds[0].passages == (RIGHT,)
    assert branch.turns[0].well_formed
    assert rank(parent, repair.branch, at_fork=True).chosen == repair.branch


@pytest.mark.parametrize("rewriter", [None, Says("garden gate")])
def test_a_needless_search_is_forked_into_the_policys_own_answer(replayer, rewriter):
    steps = (searched("tower", RIGHT), searched("garden", WRONG))
    _, repair = forked(replayer, 1, *steps, answer="harp", rewriter=rewriter)
    branch = repair.branch.trajectory
    assert (repair.query, branch.fork, len(branch.rounds)) == ("", 1, 1)
    assert branch.turns[1].thought == "I have the answer."
    assert branch.stop is not None
    (sequence,) = replayer.agent.policy.renderer.training_sequences(branch, train_rewrites=False)
    assert not any(sequence.mask[sequence.turns[1].start :])


class OneSearchIsEnough:
    """A judge that says `needed` in its field, and explains in words of its own."""

    async def assess(self, question, rounds):
        return Assessment.of(answered=Aspect(True), needed=Aspect(len(rounds) == 1))

    async def explain(self, question, rounds):
        return "It knew that already."


@pytest.mark.parametrize("second", [searched("garden", WRONG), searched("tower again", RIGHT)])
def test_a_custom_judges_needless_search_is_forked_into_an_answer(replayer, second):
    grader = dataclasses.replace(replayer.grader, usefulness=OneSearchIsEnough())
    custom = dataclasses.replace(replayer, grader=grader)
    steps = (searched("tower", RIGHT), second)
    _, repair = forked(custom, 1, *steps, answer="harp", rewriter=Says("garden gate"))
    assert (repair.query, len(repair.branch.trajectory.rounds)) == ("", 1)


def test_a_wrong_answer_is_forked_only_where_no_query_was_at_fault(replayer):
    start = replace(trajectory(question=RIDDLE), id="fresh")
    repaired = asyncio.run(replayer.roll_out(RIDDLE, start))
    assert (repaired.original.correct, repaired.original.verdicts[0].useful) == (False, False)
    assert [repair.round for repair in repaired.repairs] == [0]


def test_a_misread_answer_is_not_a_rewriters_to_mend(replayer):
    _, repair = forked(replayer, 1, searched("tower", RIGHT), answer="tuba", rewriter=Says("gate"))
    assert repair.discarded is Discard.UNCHANGED


def test_a_model_that_the_script_never_taught_keeps_its_own_thought_and_its_tokens(
    careless_model, riddle_settings
):
    plain = replayer_of(careless_model, riddle_settings, learned_from_script=False)
    start = replace(trajectory(question=RIDDLE), id="fresh")
    parent, branch = asyncio.run(plain.roll_out(RIDDLE, start, branches=1)).members
    assert branch.trajectory.turns[0].thought == parent.trajectory.turns[0].thought
    assert branch.trajectory.turns[0].tokens.logprobs


@pytest.mark.parametrize("correct", [True, False])
def test_a_pair_at_a_fork_sets_the_good_turns_against_the_forked_one(protocol, correct):
    parent = graded(False, USELESS, GOOD, USELESS, GOOD)
    branch = graded(correct, USELESS, GOOD, GOOD, USELESS, GOOD)
    branch = replace(branch, trajectory=replace(branch.trajectory, parent_id="t", fork=2))
    pair = dpo_example(rank(parent, branch, at_fork=True), protocol)
    chosen = protocol.tokenizer.decode(list(compress(pair.chosen_ids, pair.chosen_mask)))
    rejected = protocol.tokenizer.decode(list(compress(pair.rejected_ids, pair.rejected_mask)))
    assert re.findall(r"query (\d)", chosen) == ["1", "2", "4"]
    assert re.findall(r"query (\d)", rejected) == ["1", "2"]
    assert ("<answer>" in chosen, "<answer>" in rejected) == (correct, False)


@pytest.mark.parametrize(
    ("parent", "branch", "is_pair"),
    [
        (graded(False, USELESS), graded(False, GOOD), True),
        (graded(True, USELESS, GOOD), graded(True, GOOD), True),
        (graded(True, USELESS), graded(False, GOOD), False),  # The bad query was lucky.
        (graded(False, USELESS), graded(True, USELESS), False),  # And so was the rewrite.
        (graded(False, USELESS), graded(True), True),
        (graded(False, USELESS), graded(False), False),
    ],
)
def test_a_pair_at_a_fork_needs_a_good_turn_that_no_answer_contradicts(parent, branch, is_pair):
    branch = replace(branch, trajectory=replace(branch.trajectory, parent_id="t", fork=0))
    pair = rank(parent, branch, at_fork=True)
    assert (pair and pair.chosen) == (branch if is_pair else None)


def test_mending_repairs_each_bad_query_in_turn(replayer):
    queries_alone = dataclasses.replace(replayer, whole_turns=False)
    wrong = trajectory(searched("garden", WRONG), answer="tuba", question=RIDDLE)
    mended = asyncio.run(queries_alone.mend(RIDDLE, Graded(wrong, False, (USELESS,))))
    assert (mended.trajectory.answer, mended.trajectory.stop) == ("harp", Stop.ANSWERED)
    guess = Graded(trajectory(answer="tuba", question=RIDDLE), False, ())
    assert asyncio.run(queries_alone.mend(RIDDLE, guess)) == guess


@pytest.mark.parametrize(
    ("query", "is_unseen"),
    [
        ("Ada Moss Oakby", True),
        ("ada moss oakby", True),
        ("Oakby poet", True),
        ("Ada Moss 1950", True),
        ("Who is Boris Kane?", True),
        ("In which town was the poet Ada Moss born?", False),
        ("Ada Moss's birthplace, not the pilot", False),
        ("ADA MOSS poet", False),
    ],
)
def test_a_rewrite_may_hold_only_names_that_its_branch_has_seen(query, is_unseen):
    past = rounds(searched("The Iron Tide", FILM), searched("Ada Moss", PILOT))
    assert reason_to_discard(query, QUESTION, past) is None
    found = reason_to_discard(query, QUESTION, past, seen_names=True)
    assert found is (Discard.UNSEEN if is_unseen else None)


def test_the_evidence_rewriter_keeps_the_wording_that_shows_the_evidence():
    filler = "She wrote a book. " * 20
    page = Passage("ada", "Ada Moss", f"A poet. {filler}She married Leo Fox in May. {filler}")
    hop = Hop("Ada Moss", "spouse", "Leo Fox", passage_title=page.title)
    question = Question("q", "Who is the spouse of Ada Moss?", ("Leo Fox",), (hop,))

    class OnePage:
        async def search(self, query, k):
            return [Hit(page, 1.0)]

    def rewrite(search):
        failed = trajectory(searched("Ada Moss spouse"), Turn(), question=question)
        return asyncio.run(EvidenceRewriter({"q": question}, search).rewrite(failed, 0, ""))

    assert rewrite(None) == "Ada Moss"
    assert rewrite(SearchTool(OnePage(), 1, 16, extracts=True)) == "Ada Moss married"
    assert rewrite(SearchTool(OnePage(), 1, 16)) == ""
