"""Rows of our own making, in the layouts of Iris's four benchmarks."""

import asyncio
import base64
import csv
import hashlib
import json

import pyarrow
import pytest
from msgspec.structs import replace
from pyarrow import parquet

from smartsearch.base import SmartSearchError
from smartsearch.data._questions import read_questions
from smartsearch.evaluation._answer_judge import F1Threshold
from smartsearch.records import Question

from support.commands import read_json, run
from support.endpoints import completion
from support.harnessing import answering, results, searching, tools, write_library
from support.records import write_rows

CANARY = "NEVER TRAIN ON THIS 1234"
SECRET = "Which instrument does the keeper of the lighthouse play, every night?"


def encrypted(text):
    data = text.encode()
    key = hashlib.sha256(CANARY.encode()).digest() * len(data)
    return base64.b64encode(bytes(byte ^ key[n] for n, byte in enumerate(data))).decode()


def write_csv(path, *rows):
    with path.open("w", newline="") as file:
        (writer := csv.DictWriter(file, list(rows[0]))).writeheader()
        writer.writerows(rows)
    return path


def write_parquet(path, *rows):
    parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path)
    return path


def browsecomp(folder, **changes):
    row = {"problem": encrypted(SECRET), "answer": encrypted("harp"), "problem_topic": "Music"}
    return write_csv(folder / "b.csv", {**row, "canary": CANARY, **changes})


def test_browsecomp_is_decrypted_once_and_a_wrong_canary_is_named(tmp_path):
    expected = [Question("b-1", SECRET, ("harp",), type="Music", grading="margin", sealed=True)]
    for changes in ({}, {"problem": SECRET, "answer": "harp"}):
        (question,) = read_questions(browsecomp(tmp_path, **changes))
        assert dict(question.fields) == {"problem_topic": "Music"}
        assert [replace(question, fields=())] == expected
    with pytest.raises(SmartSearchError, match=r"row 2.*cannot be decrypted"):
        read_questions(browsecomp(tmp_path, canary="another"))


def test_the_chinese_sets_topic_is_encrypted_too(tmp_path):
    row = {"Topic": "音乐", "Question": "守塔人演奏什么乐器", "Answer": "竖琴"}
    sealed = {name: encrypted(text) for name, text in row.items()} | {"canary": CANARY}
    (question,) = read_questions(write_parquet(tmp_path / "test.parquet", sealed))
    assert (question.type, question.text, *question.answers) == tuple(row.values())


def test_the_exam_keeps_its_questions_without_an_image(tmp_path):
    row = {"question": "Name", "answer": "['a', 'b']", "answer_type": "exactMatch", "image": ""}
    row |= {"rationale": "Because.", "category": "Math", "canary": CANARY}
    rows = ({**row, "id": "a"}, {**row, "id": "b", "image": "data:image/png;base64,AAAA"})
    (question,) = read_questions(write_parquet(tmp_path / "test.parquet", *rows))
    assert (question.text, question.answers, question.sealed) == ("Name", ("['a', 'b']",), True)
    assert "Because." not in str(question)


@pytest.mark.parametrize(
    ("answer", "f1"), [("1,200; Elm, and Oak", 1), ("Oak", 0.5), ("Oak, Elm, Ash", 2 / 3), ("x", 0)]
)
def test_a_set_is_scored_with_no_model_too(answer, f1):
    question = Question("q", "?", ("Elm, Oak, 1,200",), grading="set")
    assert asyncio.run(F1Threshold().set_f1(question, answer)) == pytest.approx(f1)
    assert asyncio.run(F1Threshold().is_correct(question, answer)) == (f1 == 1)


def test_deepsearchqa_is_scored_by_f1_over_sets(server, tmp_path):
    row = {"problem": "Trees?", "problem_category": "Nature", "answer": "Elm, Oak, Ash"}
    questions = write_csv(tmp_path / "d.csv", *[{**row, "answer_type": "Set Answer"}] * 2)
    said = {"expected": {"Elm": True, "Oak": True, "Ash": False}, "extra": ["Yew", "Fir"]}
    server.respond = lambda _: completion(f"```json\n{json.dumps(said)}\n```")
    answers = write_rows(tmp_path / "p.jsonl", {"id": "d-1", "prediction": "Four trees"})
    printed = run(
        *("stages.evaluate", "benchmarks=deepsearchqa", f"data.sets.deepsearchqa={questions}"),
        *(f"predictions={answers}", *server.settings("judge"), f"run_dir={tmp_path}"),
    )
    scores = read_json(tmp_path / "metrics.json")["deepsearchqa/predictions"]
    assert (scores["set_f1"], scores["accuracy"]) == (pytest.approx(4 / 7 / 2), 0)
    assert "F1 over sets of answers 0.286" in printed


def test_browsecomp_is_scored_both_ways_and_stays_out_of_the_report(server, tmp_path):
    def respond(body):
        if not tools(body):
            return completion("Yes")
        return answering("a lyre") if results(body) else searching("lighthouse")

    server.respond = respond
    settings = [*write_library(tmp_path), *server.settings("policy"), *server.settings("judge")]
    settings += ["benchmarks=browsecomp", f"data.sets.browsecomp={browsecomp(tmp_path)}"]
    printed = run("stages.evaluate", *settings)
    scores = read_json(tmp_path / "run/metrics.json")
    assert set(scores) == {"browsecomp/endpoint", "browsecomp/endpoint+no_context_management"}
    assert all((s["accuracy"], s["em"], len(s["laps"])) == (1, 0, 2) for s in scores.values())
    assert "by the judge m" in printed
    assert "small margin" in str(server.bodies)

    run("stages.report", f"run_dir={tmp_path / 'run'}")
    page = (tmp_path / "run/report.html").read_text()
    assert not any(text in page + printed for text in (SECRET, "a lyre", "lighthouse"))
    run("stages.report", f"run_dir={tmp_path / 'run'}", "report_sealed=true")
    assert SECRET in (tmp_path / "run/report.html").read_text()
