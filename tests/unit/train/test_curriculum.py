from collections import Counter

import pytest
from msgspec.structs import replace

from smartsearch.records import Group, Question
from smartsearch.train import PassRateCurriculum
from smartsearch.train._rollouts import draw

from support.records import graded

QUESTIONS = [Question(name, name, type=name[0]) for name in ("a1", "a2", "b1", "b2", "c1")]


def group(name, step, passes):
    members = (graded(n < passes) for n in range(4))
    own = (replace(m, trajectory=replace(m.trajectory, question_id=name)) for m in members)
    return Group(step, tuple(own), (), ())


def test_the_draws_follow_the_pass_rate_as_it_changes():
    curriculum = PassRateCurriculum()
    assert len(set(curriculum.weights(QUESTIONS, 1))) == 1
    curriculum.add(group("a1", 1, 4))
    curriculum.add(group("b1", 1, 2))
    solved, like_it, open_, like_that, unseen = curriculum.weights(QUESTIONS, 2)
    assert 0 < solved < like_it < open_ / 3
    assert open_ == like_that == unseen
    curriculum.add(group("b1", 20, 4))
    curriculum.add(group("a1", 20, 1))
    first, _, second, *_ = curriculum.weights(QUESTIONS, 21)
    assert first > 3 * second


def test_a_batch_has_no_question_twice_and_follows_the_weights():
    assert sorted(draw([1, 100, 1], 3, 0)) == [0, 1, 2]
    drawn = Counter(draw([1, 3], 1, seed)[0] for seed in range(2000))
    assert drawn[1] / 2000 == pytest.approx(0.75, abs=0.03)
