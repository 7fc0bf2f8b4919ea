import asyncio
import dataclasses

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from transformers import AutoModelForCausalLM

from judge import GroupAdvantage, InformationGain, RewardRule, VerdictAdvantage
from smartsearch.agent import Model
from smartsearch.llm import Hardware
from smartsearch.records import Graded, Group, Trajectory
from stages._cli.loading import load_config

from support.commands import Built
from support.records import GOOD, REPEATED, UNJUDGED, USELESS, graded, searched, trajectory
from support.riddles import QUESTIONS, RIGHT, WRONG

RULE = RewardRule(needs_evidence=True)
MEMBERS = st.builds(
    lambda correct, verdicts: graded(correct, *verdicts),
    st.booleans(),
    st.lists(st.sampled_from([GOOD, USELESS, REPEATED, UNJUDGED]), max_size=5),
)


def group_of(*members, forks=()):
    """`forks` maps a branch's place to its parent's place and the step."""
    named = []
    for place, member in enumerate(members):
        parent, step = dict(forks).get(place, (None, None))
        names = {"id": str(place), "parent_id": None if step is None else str(parent)}
        named.append(replace(member, trajectory=replace(member.trajectory, fork=step, **names)))
    return Group(1, tuple(named), tuple(map(RULE, named)), ())


def test_a_small_difference_in_reward_stays_small():
    others = [graded(False, USELESS)] * 7
    nudged, solved = (group_of(graded(correct, GOOD), *others) for correct in (False, True))
    assert GroupAdvantage()(nudged)[0][-1] == pytest.approx(GroupAdvantage()(solved)[0][-1], 1e-3)
    assert VerdictAdvantage()(nudged)[0][-1] == pytest.approx(0.1 * 7 / 8)
    assert VerdictAdvantage()(solved)[0][-1] == pytest.approx(1.0 * 7 / 8)


@given(st.lists(MEMBERS, min_size=2, max_size=8))
def test_no_bad_query_gains_no_good_one_loses_and_right_answers_stay_ahead(members):
    credit = VerdictAdvantage()(group_of(*members))
    answers = {True: [], False: []}
    for member, turns in zip(members, credit, strict=True):
        *searches, answer = turns
        answers[member.correct].append(answer)
        for verdict, advantage in zip(member.verdicts, searches, strict=True):
            assert advantage >= 0 if verdict.good else advantage <= 0
    assert min(answers[True], default=9) > max(answers[False], default=-9)


def test_a_fork_is_measured_against_its_other_side_and_its_prefix_is_trained_once():
    parent, branch = graded(False, GOOD, USELESS), graded(True, GOOD, GOOD)
    for third in (graded(True, GOOD), graded(False, USELESS)):
        group = group_of(parent, branch, third, forks={1: (0, 1)})
        theirs, ours, _ = VerdictAdvantage(weight=0.5, likelihood=0.25)(group)
        assert ours[0] is None
        assert theirs[0] is not None
        gap = ((1.1 - 0.2) + 0.5) / 2
        assert (theirs[1], ours[1]) == pytest.approx((-gap, gap + 0.25))


def test_a_good_rewrite_is_taught_even_where_what_follows_it_fails():
    group = group_of(graded(True, USELESS, GOOD), graded(False, GOOD), forks={1: (0, 0)})
    assert GroupAdvantage()(group)[1][0] < 0
    assert VerdictAdvantage(likelihood=0.25)(group)[1][0] == 0.25


def test_an_answer_that_replaces_a_needless_search_is_taught_too():
    group = group_of(graded(True, GOOD, USELESS), graded(True, GOOD), forks={1: (0, 1)})
    plain, helped = (VerdictAdvantage(likelihood=extra)(group)[1][1] for extra in (0, 0.25))
    assert helped == pytest.approx(plain + 0.25)


def test_a_good_query_does_not_shield_a_malformed_turn_from_the_formats_reward():
    tidy, turn = graded(True, GOOD), replace(searched("query"), well_formed=False)
    untidy = replace(tidy, trajectory=trajectory(turn, answer="x"))
    for forks in ({}, {1: (0, 0)}):
        _, (search, _) = VerdictAdvantage(likelihood=0.25)(group_of(tidy, untidy, forks=forks))
        assert search == pytest.approx(-RULE.format / 2)


def test_equal_rewards_have_signal_where_the_verdicts_differ():
    group = group_of(graded(False, GOOD, USELESS), graded(False, USELESS, GOOD))
    assert not group.has_signal
    assert replace(group, advantages=VerdictAdvantage()(group)).has_signal
    same = group_of(graded(True, GOOD), graded(True, GOOD))
    assert not replace(same, advantages=VerdictAdvantage()(same)).has_signal


def test_a_guess_earns_less_than_a_recovery_and_more_than_any_wrong_answer():
    guess, recovery, wrong = graded(True), graded(True, USELESS, GOOD), graded(False, *[GOOD] * 5)
    assert RewardRule()(guess).total > RewardRule()(recovery).total
    assert RULE(recovery).total > RULE(guess).total > RULE(wrong).total
    assert RULE(graded(True, USELESS)).total == RULE(guess).total


@pytest.mark.parametrize(
    ("overrides", "kind"),
    [
        ([], VerdictAdvantage),
        (["rl.verl=['algorithm.adv_estimator=rloo']"], type(None)),
        (["method=paper"], GroupAdvantage),
        (["reward.process=false"], GroupAdvantage),
        (["judge.rounds=false"], GroupAdvantage),
        (["+reward.custom._target_=judge.RewardRule"], GroupAdvantage),
        (["+reward.custom._target_=judge.RewardRule", "rl.credit=verdict"], VerdictAdvantage),
        (["judge.rounds=false", "rl.credit=information_gain"], InformationGain),
    ],
)
def test_verdicts_give_credit_only_where_they_are_part_of_the_reward(
    overrides, kind, riddle_settings
):
    recipe = Built(load_config("rl", [*riddle_settings, *overrides])).recipe()
    assert type(recipe.advantage(None)) is kind


@pytest.fixture(scope="module")
def policy(careless_model):
    model = Model(careless_model, Hardware(precision="fp32"))
    return dataclasses.replace(model.policy(), sampler=model.load_sampler())


@pytest.mark.parametrize("answer", ["harp", "a", "1901", "Ada Moss", "tuba " * 300])
def test_an_answers_likelihood_is_of_its_own_tokens_alone(policy, careless_model, answer):
    before, answer = trajectory(searched("tower", RIGHT), question=QUESTIONS[0]), answer.strip()
    tokenizer, context = policy.renderer.tokenizer, policy.renderer.context(before).ids
    lead = [*context, *tokenizer.encode("<think>I have the answer.</think><answer>\\boxed{")]
    own = tokenizer.encode(answer)
    with torch.no_grad():
        network = AutoModelForCausalLM.from_pretrained(careless_model)
        logprobs = network(torch.tensor([[*lead, *own]])).logits[0].log_softmax(-1)
    expected = logprobs[range(len(lead) - 1, len(lead) + len(own) - 1), own].mean()
    found = asyncio.run(policy.answer_logprob(before, answer))
    assert found == pytest.approx(float(expected), abs=1e-3)


def test_information_gain_tells_searches_apart_with_no_judge_and_equal_rewards(policy):
    question = QUESTIONS[0]
    members = [
        Graded(
            trajectory(searched(query, found), answer="x", question=question), False, (UNJUDGED,)
        )
        for query, found in (("tower", RIGHT), ("garden", WRONG))
    ]
    silent = Graded(Trajectory.start(question, "t"), False, ())
    gain = InformationGain(policy, {question.id: question})
    (good, after_good), (bad, after_bad) = asyncio.run(gain(group_of(*members)))
    assert good == pytest.approx(-bad)
    assert good > 0.05
    assert after_good == after_bad == 0
    assert asyncio.run(gain(group_of(silent, silent))) == [[], []]
