"""Files that could be misread with no error, each with the gold that it holds."""

import csv
import json
from datetime import datetime, time, timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartsearch.base import SmartSearchError
from smartsearch.data._predictions import PREDICTION_COLUMNS, read_predictions
from smartsearch.data._questions import read_questions
from smartsearch.data._sources import Data
from smartsearch.evaluation._gold import gold_passages
from smartsearch.retrieval._corpus import PASSAGE_COLUMNS, Corpus
from smartsearch.synthesis._pages import read_page_file
from stages._cli.loading import load_config

from support.records import write_rows

DAY = datetime(1990, 3, 5)
SPELLINGS = ("1990-03-05", "5 March 1990", "March 5, 1990")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text_file(path, *lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def table(path, *rows):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


def answers(path):
    return [question.answers for question in read_questions(path)]


@pytest.mark.parametrize(
    "cells",
    [
        ['"Call me', "Ada", '12"', "Elm"],
        ['"Call me', "Ada", "Elm"],
        ['"Heroes" by Bowie', "Ada"],
        ['"Call me', 'the "King" of Elm', '"A', 'B"'],
    ],
)
def test_quotes_in_a_tsv_without_quoting_belong_to_their_cells(cells, tmp_path):
    rows = [f"{number}\tWhat?\t{cell}" for number, cell in enumerate(cells)]
    path = text_file(tmp_path / "q.tsv", "id\tquestion\tanswer", *rows)
    assert answers(path) == [(cell,) for cell in cells]
    text_file(path, "id\tquestion\tanswer", *rows, "9\tWhat?\t")
    with pytest.raises(SmartSearchError, match=f"row {len(cells) + 2}: the row has no answer"):
        read_questions(path)


def test_two_stray_quotes_in_a_line_do_not_shift_its_cells(tmp_path):
    path = text_file(tmp_path / "q.tsv", "question\tanswer\tnote", '"Disc size?\t12"\teasy')
    assert answers(path) == [('12"',)]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        (
            "q.csv",
            ["id,question,answer", '1,First?,"Call me', "", "2,Who, then?,Ada", '3,Size?,12"'],
        ),
        ("q.tsv", ["question\tanswer", 'First?\t"Call me', 'Size?\t12"']),
        ("q.tsv", ["question\tanswer\tnote", 'First?\t"Call me', "Who?\tAda\tx", 'Size?\t12"']),
    ],
)
def test_a_quote_that_may_join_rows_is_refused(name, lines, tmp_path):
    with pytest.raises(SmartSearchError, match=f"{name}, row 2: .*lines that look like rows"):
        read_questions(text_file(tmp_path / name, *lines))


@pytest.mark.parametrize("name", ["q.csv", "q.tsv"])
@pytest.mark.parametrize(
    "cell", ["12 Elm St\nLeeds, UK", "People:\n1,000", "if x:\n\treturn", '"A"\tb', 'A\n\n"B"']
)
def test_a_quoted_cell_keeps_its_lines(name, cell, tmp_path):
    assert answers(table(tmp_path / name, ["question", "answer"], ["What?", cell])) == [(cell,)]


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (DAY, "mmmm yyyy", ("March 1990",)),
        (DAY, "mmm-yy", ("Mar-90", "March 1990")),
        (DAY, "d-mmm", ("5-Mar", "5 March", "March 5")),
        (DAY, "yyyy", ("1990",)),
        (DAY, "dddd", ("Monday",)),
        (DAY, '"day of" yyyy', ("day of 1990",)),
        (DAY, "dd.mm.yyyy", ("05.03.1990", *SPELLINGS)),
        (DAY, "mm-dd-yy", SPELLINGS),
        (DAY, "yyyy-mm-dd h:mm:ss", SPELLINGS),
        (datetime(1871, 3, 5), "mmmm yyyy", ("March 1871",)),
        (datetime(1990, 3, 5, 9, 30), "d mmm yyyy h:mm", ("5 Mar 1990 9:30",)),
        (time(10, 30), "h:mm", ("10:30",)),
        (time(14, 5), "h:mm AM/PM", ("2:05 PM",)),
        (timedelta(hours=36), "[h]:mm", ("36:00",)),
        (2.5, '"$"#,##0.00', ("$2.50",)),
        (-1234.5, "#,##0.00\\ [$€-407];(#,##0.00)", ("(1,234.50)",)),
        (0.125, "0%", ("13%",)),
        (1.005, "0.00", ("1.01",)),
        (1.5, "# ?/?", ("1 1/2",)),
        (3, '0.0 "km"', ("3.0 km",)),
        (1234567890123, "General", ("1234567890123",)),
    ],
)
def test_a_formatted_cell_is_read_as_it_is_shown(value, number_format, shown, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "question", "answer", "prediction"])
    book.active.append(["a", "What?", value, value])
    book.active["C2"].number_format = book.active["D2"].number_format = number_format
    book.save(path := tmp_path / "q.xlsx")
    assert answers(path) == [shown]
    assert read_predictions(path, dict.fromkeys(["a"], "")) == {"a": shown[0]}


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("[1871 1872]", ("1871", "1872")),
        ("[1871,1872]", ("1871", "1872")),
        ("[  9  10\n -11]", ("9", "10", "-11")),
        ("[1871. 1872.   nan]", ("1871", "1872")),
        ("[1.50, 'two', None]", ("1.50", "two")),
        ("[11]", ("11",)),
        ("[np.int64(11), np.str_('b')]", ("11", "b")),
        ("array([11, 12])", ("11", "12")),
        ("{'text': array(['a', 'b'], dtype=object), 'answer_start': array([0, 4])}", ("a", "b")),
        ("[1871-1872]", ("[1871-1872]",)),
        ('["[0, 1]"]', ("[0, 1]",)),
    ],
)
def test_a_list_in_a_cell_gives_its_items(cell, items, tmp_path):
    header = ["question", "answer", "gold_passage_ids", "aliases"]
    (question,) = read_questions(table(tmp_path / "q.csv", header, ["When?", cell, cell, "[]"]))
    assert question.answers == question.gold_passage_ids == items


def test_a_list_that_numpy_cut_short_is_refused(tmp_path):
    path = table(tmp_path / "q.csv", ["question", "answers"], ["When?", "[1 2 ... 9]"])
    with pytest.raises(SmartSearchError, match=r"row 2: .*cut short"):
        read_questions(path)


def test_in_json_one_answer_may_be_an_interval(tmp_path):
    rows = [{"question": "Range?", name: "[0, 1]"} for name in ("answer", "answers")]
    assert answers(write_rows(tmp_path / "q.jsonl", *rows)) == [("[0, 1]",), ("0", "1")]


def test_predictions_and_gold_ids_that_pandas_stored_as_floats(tmp_path):
    columns = {"id": ["a", "b"], "question": ["?", "?"], "answer": ["x", "y"]}
    floats = [1990.0, float("nan")]
    pq.write_table(
        pa.table({**columns, "prediction": floats, "gold_passage_ids": floats}),
        path := tmp_path / "q.parquet",
    )
    assert read_predictions(path, dict.fromkeys(["a", "b"], "")) == {"a": "1990", "b": None}
    assert [q.gold_passage_ids for q in read_questions(path)] == [("1990",), ()]


@pytest.mark.parametrize("name", ["ground_truths", "reference", "Expected Output", "gt_answer"])
def test_a_systems_own_reply_is_not_gold(name, tmp_path):
    row = {"question": "Who?", "answer": "Jon", "contexts": ["A bog."], name: ["Mira"]}
    assert answers(write_rows(tmp_path / "q.jsonl", row)) == [("Mira",)]


@pytest.mark.parametrize("blank", [[], None])
def test_a_systems_own_reply_does_not_fill_in_for_blank_gold(blank, tmp_path):
    row = {"question": "Who?", "answer": "Jon", "ground_truths": blank}
    with pytest.raises(SmartSearchError, match=r"q\.jsonl:1: the row has no answer"):
        read_questions(write_rows(tmp_path / "q.jsonl", row))


def test_a_reference_alone_is_a_source(tmp_path):
    row = {"question": "Who?", "answer": "Mira", "reference": "page 4"}
    assert answers(write_rows(tmp_path / "q.jsonl", row)) == [("Mira",)]


def test_a_supporting_page_that_the_context_lacks_is_still_gold(tmp_path):
    row = {"question": "Where?", "answer": "Essel", "context": [["Orvane", ["By Mira."]]]}
    row["supporting_facts"] = [["Orvane", 0], ["Mira", 0]]
    (question,) = read_questions(write_rows(tmp_path / "q.jsonl", row))
    assert gold_passages(question).names == ("orvane", "mira")


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "😀", "\\", "ud83d", "é"])).map("".join))
def test_half_a_character_is_dropped_by_every_reader(tmp_path_factory, text):
    whole = "a" + text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    row = dict.fromkeys(["id", "question", "answer", "prediction", "title", "text"], f"a{text}")
    for name, value in (("rows.jsonl", row), ("rows.json", [row])):
        path = text_file(tmp_path_factory.getbasetemp() / name, json.dumps(value))
        assert [(q.text, q.answers) for q in read_questions(path)] == [(whole, (whole,))]
        assert read_predictions(path, dict.fromkeys([whole], "")) == {whole: whole}
        assert [passage.text for passage in Corpus.from_source(str(path)).read()] == [whole]
        assert [page.text for page in read_page_file(path)] == [whole]


def read_all(folder, *names):
    given = ["data.eval=q.jsonl", "data.corpus=c.csv", *(f"data.columns.{n}" for n in names)]
    config = load_config("evaluate", given).data
    data, columns = (
        Data(config, 0, folder, "p.csv"),
        PREDICTION_COLUMNS.with_user_names(config.columns),
    )
    (question,), (passage,) = data.read("eval"), data.corpus.read()
    predictions = read_predictions(folder / "p.csv", dict.fromkeys(["q1", "q2"], ""), columns)
    return question.id, *question.answers, passage.id, passage.text, *predictions.items()


@pytest.fixture
def shared(tmp_path):
    row = {"id": "q1", "Nr": "q2", "question": "Who?", "answer": "Jon", "Gut": "Mira", "leer": None}
    write_rows(tmp_path / "q.jsonl", row)
    table(tmp_path / "c.csv", ["id", "key", "text", "Inhalt"], ["p1", "p2", "a", "b"])
    table(tmp_path / "p.csv", ["id", "row", "prediction", "reply"], ["q1", "q2", "c", "d"])
    return tmp_path


def test_one_mapping_serves_questions_corpus_and_predictions(shared):
    names = ("id=nr", "answer=gut", "text=Inhalt", "prediction=reply")
    assert read_all(shared, *names) == ("q2", "Mira", "p1", "b", ("q1", "d"))
    assert read_all(shared, "id=key") == ("q1", "Jon", "p2", "a", ("q1", "c"))
    assert read_all(shared, "id=row") == ("q1", "Jon", "p1", "a", ("q2", "c"))
    alone = load_config("index", ["data.corpus=c.csv", *(f"data.columns.{n}" for n in names)])
    assert [passage.id for passage in Data(alone.data, 0, shared).corpus.read()] == ["p1"]


@pytest.mark.parametrize(
    ("column", "file"),
    {
        **dict.fromkeys(["id", "question", "answer"], "q.jsonl"),
        **dict.fromkeys(["title", "text"], "c.csv"),
        "prediction": "p.csv",
    }.items(),
)
def test_a_name_that_the_file_lacks_is_refused(shared, column, file):
    message = rf"{file}.*: data.columns.{column} is 'typo', but the columns are \['id', "
    with pytest.raises(SmartSearchError, match=message):
        read_all(shared, f"{column}=typo")


def test_a_usual_column_does_not_fill_in_for_a_blank_named_one(shared):
    with pytest.raises(SmartSearchError, match=r"q\.jsonl:1: the row has no answer"):
        read_all(shared, "answer=leer")


def test_a_named_title_may_be_missing_from_some_rows_but_not_all(tmp_path):
    columns = PASSAGE_COLUMNS.with_user_names({"title": "name"})
    rows = [{"text": "a", "title": "Dr"}, {"text": "b", "name": "Ada"}]
    corpus = Corpus.from_source(str(write_rows(tmp_path / "c.jsonl", *rows)), columns=columns)
    assert [passage.title for passage in corpus.read()] == ["", "Ada"]
    write_rows(tmp_path / "c.jsonl", rows[0])
    with pytest.raises(SmartSearchError, match=r"c\.jsonl: data.columns.title is 'name'"):
        list(corpus.read())


def test_a_page_takes_its_text_from_the_named_column(tmp_path):
    path = write_rows(tmp_path / "p.jsonl", {"title": "A", "contents": "index", "prose": "Words."})
    (page,) = read_page_file(path, PASSAGE_COLUMNS.with_user_names({"text": "prose"}))
    assert page.text == "Words."
