"""A judge is tried on planted cases before it is trusted."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judge import JudgeCheck, NoJudge
from judge._checking.answers import plant_answers
from judge._checking.searches import plant_searches, searching_a_sample
from judge._checking.trial import JudgeTrial, Mark, MarkedPair
from smartsearch.agent import SearchTool
from smartsearch.base import SmartSearchError
from smartsearch.evaluation import ModelAnswerJudge
from smartsearch.llm import endpoint
from smartsearch.records import Passage, Question
from smartsearch.retrieval._corpus import Corpus

from support import handbook
from support.commands import attempt, run
from support.endpoints import completion
from support.handbook import QUESTIONS
from support.records import FILM, PILOT, POET, QUESTION


def near_misses(*answers):
    planted = plant_answers([Question("q", "Why?", answers)], 1)
    return [case.wrong.partition(": ")[2] for case in planted]


@pytest.mark.parametrize(
    ("gold", "wrong"),
    [
        ("S3 keeps 3,000 of them", "S3 keeps 10,000 of them"),
        ("4 May 1990", "13 May 1990"),
        ("1990", "1860"),
        ("You can't stop it", "You can stop it"),
        ("It doesn\u2019t grow", "It does grow"),
        ("You can stop it", "You cannot stop it"),
        ("Yes.", "no"),
        ("Yes, you can", None),
        ("us-east-1", None),
        ("the 21st Earl", None),
        ("保存35天", "保存106天"),
    ],
)
def test_a_near_miss_changes_one_thing(gold, wrong):
    assert near_misses(gold) == ([wrong] if wrong else [])


@given(st.lists(st.text("ab 12,.", min_size=1) | st.sampled_from(["yes", "no"]), min_size=1))
def test_no_near_miss_is_an_accepted_answer(answers):
    assert not set(near_misses(*answers)) & set(answers)


def test_another_questions_answer_is_no_miss_if_it_may_be_right():
    golds = {"Which TLS is used?": "1.2", "Which TLS is in use?": "TLS 1.2", "Who uses it?": "Ada"}
    questions = [Question(text, text, (gold,)) for text, gold in golds.items()]
    _, second, _ = plant_answers(questions, 3)
    assert second.wrong.endswith("Ada")


def planted_searches(questions, passages, block=(), count=2):
    with searching_a_sample(SearchTool(None), Corpus.of(passages), block) as search:
        return asyncio.run(plant_searches(questions, search, count))


def test_searches_are_planted_from_the_corpus_or_else_from_gold_answers():
    review = Passage("review", "Reviews", "The Iron Tide had a fine director.")
    (case,) = planted_searches([QUESTION], [FILM, POET, PILOT, review])
    assert (case.query, case.right, case.wrong) == ("The Iron Tide director", FILM, review)
    assert not planted_searches([QUESTION], [FILM, POET, PILOT, review], block=["review"])
    first, second = planted_searches(QUESTIONS[:2], [FILM])
    assert (first.right.text, first.wrong.text) == (second.wrong.text, second.right.text)


def by_shared_words(body):
    lines = dict(line.split(": ", 1) for line in body["messages"][-1]["content"].split("\n")[:-1])
    shared = set(lines["Reference"].split()) & set(lines["Candidate"].split())
    return completion("Yes" if len(shared) > 3 else "No")


@pytest.mark.parametrize(
    "respond", [by_shared_words, *(lambda _, w=word: completion(w) for word in ("No", "Hm"))]
)
def test_a_judge_of_answers_that_does_not_read_is_refused(server, respond):
    server.respond = respond
    judge = ModelAnswerJudge(endpoint(server.url, "m"))
    with pytest.raises(SmartSearchError, match="judge of answers cannot tell"):
        asyncio.run(JudgeCheck(QUESTIONS, 8).require(judge, NoJudge()))


def test_a_judge_must_be_right_on_most_of_each_side(caplog):
    def trial(accepted, rejected):
        marks = ((Mark(n < accepted, 0.5), Mark(n >= rejected, 0.5)) for n in range(8))
        return JudgeTrial("answers", [MarkedPair(QUESTION, "", *pair) for pair in marks])

    passed = [trial(*counts).passes for counts in ((6, 6), (5, 8), (5, 6), (8, 4))]
    assert passed == [True, True, False, False]
    trial(5, 8).show()
    assert "narrowly" in caplog.text


def test_the_check_prints_both_judges_scores_and_refuses_one_that_always_agrees(
    server, untrained_model, tmp_path
):
    settings = [
        *("+exp=own_data", *handbook.write_files(tmp_path, split="train"), "stages=[sft]"),
        *(*server.settings("teacher"), f"model.path={untrained_model}", f"run_dir={tmp_path}/run"),
    ]
    refused = attempt("stages.check", *settings)
    assert refused.returncode != 0
    assert all(f"judge of {name} cannot tell" in refused.stderr for name in ("answers", "queries"))
    assert "1.00 yes" in refused.stdout
    assert "No problem was found" in run("stages.check", *settings, "planted=0")

    server.respond = handbook.judge
    printed = run("stages.check", *settings)
    assert "accepted 6 of 6 right cases, and rejected 6 of 6" in printed
    # The two passages about owners share too many words to be sure that either is a miss.
    assert "accepted 4 of 4 right cases, and rejected 4 of 4" in printed
    assert "a hit that lacks the answer" in printed
    assert not (tmp_path / "run").exists()
