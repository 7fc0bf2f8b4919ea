import asyncio
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from smartsearch.base import SmartSearchError
from smartsearch.data._evidence import HopProgress
from smartsearch.data._questions import read_questions
from smartsearch.data._splits import Splits
from smartsearch.lab._world import generate_world
from smartsearch.records import Question, Trajectory
from smartsearch.retrieval._corpus import Corpus
from stages._cli.loading import load_config

from support.commands import Built
from support.records import FILM, PILOT, POET, QUESTION, rounds, searched, write_rows

PAGES = [[page.title, [page.text]] for page in (FILM, PILOT, POET)]
HOTPOT = {
    "_id": "tide",
    "question": QUESTION.text,
    "answer": "Elmford",
    "context": PAGES,
    "supporting_facts": [[FILM.title, 0], [POET.title, 0]],
}
TWO_WIKI = {
    **HOTPOT,
    "evidences": [[FILM.title, "director", "Ada Moss"], ["Ada Moss", "birthplace", "Elmford"]],
}
MUSIQUE = {
    "id": "tide",
    "question": QUESTION.text,
    "answer": "Elmford",
    "answer_aliases": [],
    "paragraphs": [
        {"idx": n, "title": t, "paragraph_text": s[0]} for n, (t, s) in enumerate(PAGES)
    ],
    "question_decomposition": [
        {"question": "The Iron Tide >> director", "answer": "Ada Moss", "paragraph_support_idx": 0},
        {"question": "#1 >> birthplace", "answer": "Elmford", "paragraph_support_idx": 2},
    ],
}
FLASHRAG = {
    "id": "tide",
    "question": QUESTION.text,
    "golden_answers": ["Elmford"],
    "metadata": {
        "supporting_facts": {"title": [FILM.title, POET.title], "sent_id": [0, 0]},
        "context": {"title": [t for t, _ in PAGES], "content": [s for _, s in PAGES]},
    },
}
PLAIN = {"id": "a", "question": "Why?", "answer": "So"}


@pytest.mark.parametrize("row", [HOTPOT, TWO_WIKI, MUSIQUE, FLASHRAG])
@pytest.mark.parametrize("name", ["lines.jsonl", "array.json"])
def test_each_layout_gives_its_question_and_its_passages(row, name, tmp_path):
    path = tmp_path / name
    path.write_text(json.dumps([row], indent=1) if name == "array.json" else json.dumps(row))
    (question,) = read_questions(path)
    assert (question.id, question.text, question.answers) == ("tide", QUESTION.text, ("Elmford",))
    pooled = Built(load_config("index", [f"data.train={path}", f"data.eval={path}"])).data().corpus
    titles = {passage.id: passage.title for passage in pooled.read()}
    assert len(titles) == 3
    assert [titles[gold] for gold in question.gold_passage_ids] == [FILM.title, POET.title]


@pytest.mark.parametrize("row", [TWO_WIKI, MUSIQUE])
def test_evidence_becomes_hops(row, tmp_path):
    (question,) = read_questions(write_rows(tmp_path / "q.jsonl", row))
    assert HopProgress(question, []).next_query() == "The Iron Tide director"
    assert (
        HopProgress(question, rounds(searched("a", FILM, PILOT))).next_query()
        == "Ada Moss birthplace"
    )
    assert HopProgress(question, rounds(searched("a", FILM, POET))).complete


def test_files_as_people_save_them(tmp_path):
    expected = [Question("a", "Why?", ("So",))]
    (tmp_path / "q.jsonl").write_bytes(
        b'\xef\xbb\xbf\r\n{"ID":"a","Question":"Why? ","Answer":"So"}\r\n\r\n'
    )
    pq.write_table(pa.Table.from_pylist([PLAIN]), tmp_path / "q.parquet")
    assert (
        read_questions(tmp_path / "q.jsonl") == read_questions(tmp_path / "q.parquet") == expected
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "b", ', "not valid JSON"),
        ("[1]", "expected an object"),
        ('{"id": "b", "answer": "x"}', "no question.*data.columns.question"),
        ('{"question": " ", "answer": "x"}', "not blank"),
        ('{"question": "Why?"}', "no answer"),
        ('{"question": "Why?", "answer": {"a": 1}}', "must be text"),
        (json.dumps(PLAIN), "doubled"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(line, message, tmp_path):
    path = tmp_path / "q.jsonl"
    path.write_text(f"{json.dumps(PLAIN)}\n\n{line}\n")
    with pytest.raises(SmartSearchError, match=f"{re.escape(str(path))}:3: .*{message}"):
        read_questions(path)


def test_a_doubled_passage_id_is_refused(tmp_path):
    path = write_rows(tmp_path / "c.jsonl", {"id": 1, "contents": "a"}, {"id": "1", "text": "b"})
    with pytest.raises(SmartSearchError, match=r"c\.jsonl:2: the id '1' is doubled"):
        list(Corpus.from_source(str(path)).read())


def test_validation_questions_leave_training_and_evaluation_ignores_the_seed():
    questions = [Question(str(n), "?") for n in range(40)]
    first, second = (Splits.cut(questions, None, questions, 0.25, 20, seed) for seed in (0, 1))
    assert (len(first.train), len(first.valid), len(first.eval)) == (20, 10, 20)
    assert not set(first.train) & set(first.valid)
    assert first.valid != second.valid
    assert first.eval == second.eval


@pytest.mark.parametrize("hops", [2, 3])
def test_the_world_is_seeded_and_holds_its_evaluation_entities_out(hops):
    world = generate_world(1, 50, 20, hops, 0.5, 2)
    assert (
        world == generate_world(1, 50, 20, hops, 0.5, 2) != generate_world(2, 50, 20, hops, 0.5, 2)
    )

    def entities(questions):
        return {hop.passage_title.split(" (")[0] for q in questions for hop in q.hops}

    assert not entities(world.train) & entities(world.eval)
    pages = {page.id: page for page in world.pages}
    for question in world.train + world.eval:
        gold = searched("q", *(pages[gold] for gold in question.gold_passage_ids))
        assert HopProgress(question, rounds(gold)).complete


@pytest.mark.parametrize(("careless_rate", "misled"), [(0, False), (1, True)])
def test_a_careless_query_really_finds_a_namesake(careless_rate, misled):
    overrides = ["retriever=bm25", "teacher.fault_rate=0", f"teacher.careless_rate={careless_rate}"]
    built = Built(load_config("sft", ["+exp=quickstart", "data.world.train=40", *overrides]))

    async def demonstrate(question):
        return await built.grader().grade(
            question,
            await built.teacher(built.data().splits.train_by_id).run(
                Trajectory.start(question, "t")
            ),
        )

    results = [
        asyncio.run(demonstrate(q)) for q in built.data().splits.train if q.type == "namesakes"
    ]
    assert all(result.correct for result in results)
    assert any(result.bad_rounds for result in results) is misled
