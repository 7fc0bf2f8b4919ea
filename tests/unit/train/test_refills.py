import asyncio
import math
from types import SimpleNamespace

import pytest

from smartsearch.base import SmartSearchError, derive_seed
from smartsearch.records import Group, Question, Reward
from smartsearch.train import GrpoSettings, Rollouts
from smartsearch.train._rollouts import GroupSource, draw

from support.records import graded

QUESTIONS = [Question(name, name) for name in "abcde"]
SEED, STEP = 7, 3


def source_of(signal_from=math.inf, refills=2, size=2, **functions):
    """Return a source and its calls. Its groups have a signal from call `signal_from` on."""
    calls = []

    async def group(question, step, repeat):
        calls.append((question.id, repeat))
        rewards = (Reward(0, 0, 0), Reward(len(calls) >= signal_from, 0, 0))
        return Group(step, (graded(False), graded(False)), rewards, ())

    settings = GrpoSettings(group_size=size, refills=refills)
    return GroupSource(Rollouts(group, **functions), QUESTIONS, settings, SEED), calls


def build(source, question=QUESTIONS[0]):
    return asyncio.run(source.build(question, STEP, source.next_repeat(question, STEP)))


@pytest.mark.parametrize(
    ("signal_from", "refills", "groups", "has_signal"),
    [(1, 2, 1, True), (2, 2, 2, True), (9, 2, 3, False), (9, 0, 1, False)],
)
def test_refills_go_on_until_a_signal_or_their_limit(signal_from, refills, groups, has_signal):
    source, calls = source_of(signal_from, refills)
    group = build(source)
    assert len(calls) == len(group.passed_over) + 1 == groups
    assert group.has_signal == has_signal


def test_a_refill_is_seeded_by_the_group_that_it_replaces_and_repeats_none():
    source, calls = source_of(refills=20)
    assert source.draw_questions(STEP, [4, 0]) == [QUESTIONS[4], QUESTIONS[0]]
    build(source)
    drawn = [QUESTIONS[derive_seed(SEED, STEP, *call) % 5].id for call in calls[:-1]]
    assert [name for name, _ in calls[1:]] == drawn
    assert len(set(calls)) == len(calls) == 21


def test_a_curriculum_draws_the_batch_and_the_refills_and_sees_every_group():
    seen, weights = [], [1, 1, 1e9, 1, 1]
    source, calls = source_of(
        curriculum=SimpleNamespace(add=seen.append, weights=lambda *_: weights)
    )
    indexes = draw(weights, 2, derive_seed(SEED, STEP, [4, 0]))
    assert source.draw_questions(STEP, [4, 0]) == [QUESTIONS[index] for index in indexes]
    build(source)
    assert calls == [("a", 0), ("c", 0), ("c", 1)]
    assert len(seen) == 3


def test_an_advantage_gives_equal_rewards_a_signal():
    async def advantage(_):
        return [[1], [None]]

    source, calls = source_of(advantage=advantage)
    assert build(source).advantages == ((1.0,), (None,))
    assert len(calls) == 1


@pytest.mark.parametrize("rows", [[[1]], [[1], [1, 1]], [[1], [math.nan]]])
def test_an_advantage_must_give_a_finite_number_for_each_turn(rows):
    source, _ = source_of(advantage=lambda _: rows)
    with pytest.raises(SmartSearchError, match="a finite number for each turn"):
        build(source)


def test_a_group_of_another_size_is_refused():
    source, _ = source_of(size=4)
    with pytest.raises(SmartSearchError, match="2 members, and group_size=4"):
        build(source)
