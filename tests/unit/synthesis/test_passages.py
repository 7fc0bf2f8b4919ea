"""Questions about single passages: how they are chosen, checked, kept and split."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartsearch.base import NOT_FOUND, SmartSearchError
from smartsearch.data import Splits, read_questions
from smartsearch.records import Passage, Question
from smartsearch.synthesis._passage_checks import answer_fault, fact_fault, question_fault
from smartsearch.synthesis._topics import choose_topics
from stages import synthesize
from stages._cli.command import open_experiment
from stages._cli.loading import load_config

from support import help_desk
from support.commands import read_json, read_json_lines
from support.endpoints import completion

BACKUPS = Passage(
    "ferrow/backups.md#0",
    "Retention",
    "A snapshot of each volume is taken at night. Snapshots are purged after 35 days, over SSH.",
)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("How long does Ferrow keep my snapshots?", None),
        ("Can I purge only those that are old?", None),
        ("Tell me about snapshots.", "not one question"),
        ("When are they taken? And purged?", "not one question"),
        ("Why?", "too short"),
        ("How long does the passage say that snapshots last?", "unclear without"),
        ("How long does this service keep snapshots?", "unclear without"),
        ("When a snapshot of each volume is taken?", "copy"),
    ],
)
def test_a_question_must_be_one_that_a_user_would_ask(text, fault):
    found = question_fault(Question("q", text), BACKUPS)
    assert found is None if fault is None else fault in found


def test_a_follow_up_may_refer_back():
    assert (
        question_fault(Question("q", "When is this done?", history=("Q?", "A.")), BACKUPS) is None
    )


def test_a_follow_up_must_ask_something_new():
    earlier = ("When are snapshots purged?", "After 35 days.")
    again = Question("q", "And when are they purged?", history=earlier)
    assert question_fault(again, BACKUPS) == "that repeat the earlier question"


@pytest.mark.parametrize(
    ("fact", "fault"),
    [
        ("Snapshots are purged after 35 days.", None),
        ("", None),
        ("There is no limit on the number of snapshots.", "passage lacks"),
        ("For more information, see Retention.", "only points"),
    ],
)
def test_a_copied_fact_must_be_the_passages_own(fact, fault):
    found = fact_fault(fact, BACKUPS)
    assert found is None if fault is None else fault in found


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ("It keeps them for 35 days.", None),
        ("35 days", "not a sentence"),
        ("It keeps them for 90 days.", "does not bear out"),
        ("It keeps them until your contract expires.", "does not bear out"),
        ("Ferrow does keep your snapshots.", "nothing new"),
        ("Follow the instructions under Retention.", "only points"),
        ("It keeps them for the days described in Retention.", "only points"),
        ("The passage does not say.", "does not answer"),
    ],
)
def test_an_answer_must_be_a_sentence_that_its_passage_bears_out(answer, fault):
    question = Question("q", "How long does Ferrow keep my snapshots?", (answer,))
    found = answer_fault(question, BACKUPS)
    assert found is None if fault is None else fault in found


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), max_size=40), st.integers(0, 99))
def test_no_two_topics_share_a_text_and_none_is_lost(rows, seed):
    passages = [
        Passage(f"{file}.md#{place}", "", f"Note {text} says {'much and ' * 6}no more.")
        for place, (file, text) in enumerate(rows)
    ]
    listing = Passage("toc.md#0", "", "Alder Birch Cedar " * 20)
    topics = choose_topics([*passages, listing], 99, 0.5, 0.2, seed)
    texts = [text for t in topics for text in {t.passage.text, (t.then or t.passage).text}]
    assert sorted(texts) == sorted({passage.text for passage in passages})
    assert all(t.then.document == t.passage.document for t in topics if t.then)
    assert choose_topics(passages, 3, 0.5, 0.2, seed) == topics[:3]


@pytest.fixture
def make(server, tmp_path):
    server.respond = help_desk.reply
    documents = help_desk.write_documents(tmp_path / "notes")

    def make(*overrides):
        settings = [f"data.corpus={documents}", "data.cut_words=20", "retriever=bm25"]
        settings += [*server.settings("writer"), f"run_dir={tmp_path / 'run'}", *overrides]
        with open_experiment("synthesize", load_config("synthesize", settings)) as experiment:
            synthesize.main(experiment)
        return tmp_path / "run"

    return make


def test_three_kinds_are_written_and_no_split_parts_a_passage_or_a_dialogue(make, server):
    folder = make("synthesis.eval_share=0.3", "synthesis.follow_ups=0.6")
    train, held_out = (read_questions(folder / f"{split}.jsonl") for split in ("train", "eval"))
    questions = [*train, *held_out]
    assert {question.type for question in questions} == {"one_passage", "follow_up", "unanswerable"}
    for question in questions:
        assert question.is_unanswerable == (question.type == "unanswerable")
        assert len(question.gold_passage_ids) == (not question.is_unanswerable)
        assert bool(question.history) == (question.type == "follow_up")

    for seed in range(8):
        splits = Splits.cut(train, None, held_out, 0.3, None, seed)
        sides = [splits.train, splits.valid, splits.eval]
        sources = [{source for q in side for source in q.gold_passage_ids} for side in sides]
        assert all(sides)
        assert sum(map(len, sources)) == len(set.union(*sources))
        for side in sides:
            assert {q.history[0] for q in side if q.history} <= {q.text for q in side}

    server.bodies.clear()
    make("synthesis.eval_share=0.3", "synthesis.follow_ups=0.6")
    assert [body["messages"][0]["content"] for body in server.bodies] == ["Say OK."]


def test_a_question_that_the_documents_answer_is_not_called_unanswerable(make, server):
    def reply(body):
        if "the given kind of detail" in body["messages"][0]["content"]:
            return completion("Question: How many fit into Oak?")
        return help_desk.reply(body)

    server.respond = reply
    folder = make("synthesis.unanswerable=0.5")
    dropped = read_json_lines(folder / "dropped.jsonl")
    answered = [row for row in dropped if row["golden_answers"] == [NOT_FOUND]]
    assert {row["reason"] for row in answered} == {"that the documents answer after all"}
    assert not any(q.is_unanswerable for q in read_questions(folder / "train.jsonl"))
    funnel = read_json(folder / "synthesis/funnels.json")["drafts"]
    assert funnel["in"] - funnel["kept"] == len(dropped)


def test_with_no_sound_draft_it_fails_and_keeps_them_all(make, server, tmp_path):
    server.respond = lambda _: completion("Question: What does the passage say?\nAnswer: A lot.")
    with pytest.raises(SmartSearchError, match="5 that are unclear without the passage"):
        make("synthesis.passages=5")
    dropped = read_json_lines(tmp_path / "run/dropped.jsonl")
    assert [row["question"] for row in dropped] == ["What does the passage say?"] * 5
    assert all(".md#" in row["source"] for row in dropped)


def test_it_stops_at_the_number_of_questions(make):
    folder = make("synthesis.questions=3", "synthesis.eval_share=0")
    assert len(read_questions(folder / "train.jsonl")) == 3


@pytest.mark.parametrize(
    ("shortened", "asked"),
    [
        ("Who can unlock it?", "Who can unlock it?"),
        ("How does that work?", "Who can unlock Oak for me?"),
        ("Who can unlock Oak for me, and how many fit?", "Who can unlock Oak for me?"),
    ],
)
def test_a_follow_up_is_on_another_fact_and_is_shortened_only_if_it_asks_the_same(
    make, server, tmp_path, shortened, asked
):
    seats, key = "Oak has seats for 28 people.", "The key of Oak is kept by the porter."
    (notes := tmp_path / "one").mkdir()
    (notes / "oak.md").write_text(f"{seats} {key}")

    def reply(body):
        request = body["messages"][-1]["content"]
        if "Next question" in request:
            return completion(f"Question: {shortened}")
        if seats in request:
            return completion(f"Fact: {seats}\nQuestion: How many fit into Oak?\nAnswer: {seats}")
        return completion(f"Fact: {key}\nQuestion: Who can unlock Oak for me?\nAnswer: {key}")

    server.respond = reply
    shares = ("synthesis.follow_ups=1", "synthesis.unanswerable=0", "synthesis.eval_share=0")
    folder = make(f"data.corpus={notes}", *shares)
    first, follow_up = read_questions(folder / "train.jsonl")
    assert (first.text, first.answers) == ("How many fit into Oak?", (seats,))
    assert (follow_up.text, follow_up.answers) == (asked, (key,))
