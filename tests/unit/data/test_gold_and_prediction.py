"""One column is never both the gold answer and the prediction."""

import shutil

import pytest

from smartsearch.data._questions import read_questions

from support.commands import read_json, refusal, run
from support.records import write_rows

ROW = {"question": "Which port?", "truth": "9201", "answer": "8080"}


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        (ROW, {"prediction": "answer"}),
        (ROW, {"prediction": "Truth", "answer": "truth"}),
        ({"question": "Which port?", "result": "8080"}, {"answer": "result"}),
        ({**ROW, "golden_answers": None}, {"prediction": "answer"}),
        ({"question": "Which port?", "output": {"pred": "80"}}, {"answer": "output.pred"}),
    ],
)
def test_a_column_in_both_roles_is_refused(row, columns, tmp_path):
    gold = write_rows(tmp_path / "gold.jsonl", row)
    copy = shutil.copy(gold, tmp_path / "copy.jsonl")
    named = [f"data.columns.{ours}={theirs}" for ours, theirs in columns.items()]
    files = (f"data.eval={gold}", f"predictions={copy}", f"run_dir={tmp_path}")
    assert "both the gold answer and the prediction" in refusal("stages.evaluate", *files, *named)


@pytest.mark.parametrize(
    ("row", "named"),
    [(ROW, ["data.columns.answer=truth"]), ({**ROW, "reference": "9201", "contexts": ["x"]}, [])],
)
def test_two_columns_of_one_file_are_scored(row, named, tmp_path):
    path = write_rows(tmp_path / "rows.jsonl", row)
    files = (f"data.eval={path}", f"predictions={path}", f"run_dir={tmp_path}")
    run("stages.evaluate", *files, "data.columns.prediction=answer", *named)
    assert read_json(tmp_path / "metrics.json")["predictions"]["em"] == 0


def test_true_and_false_are_answers(tmp_path):
    rows = ({"qid": str(n), "question": "Is it?", "answer": n == 1} for n in (1, 2))
    questions = read_questions(write_rows(tmp_path / "strategyqa.jsonl", *rows))
    assert [question.answers for question in questions] == [("yes", "true"), ("no", "false")]
