import gzip
import json
import tracemalloc
import zipfile
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartsearch.base import SmartSearchError
from smartsearch.base import _files as files
from smartsearch.data._predictions import read_predictions
from smartsearch.data._questions import QUESTION_COLUMNS, read_question_file
from stages._cli.loading import load_config

from support.commands import Built

ANSWERS = ["007", "1990", "NA", "None", "1.50", "北京"]
TABLE = [(f"Who, or what; is {n}?", answer) for n, answer in enumerate(ANSWERS)]


def delimited(separator, header=("question", "answer"), end="\n"):
    rows = [header, *((f'"{question}"', answer) for question, answer in TABLE)]
    return "".join(separator.join(row) + end for row in rows)


def workbook(path, *sheets):
    """A cell is a value, or a value with its number format."""
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for r, row in enumerate(rows, start=1):
            for c, cell in enumerate(row, start=1):
                value, shape = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.cell(r, c, value).number_format = shape
    book.save(path)
    return path


def read(path, content=None, columns=QUESTION_COLUMNS):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [(question.text, *question.answers) for question in read_question_file(path, columns)]


OBJECTS = [{"Question": question, "Answer": answer} for question, answer in TABLE]
FILES = {
    "plain.csv": delimited(","),
    "excel.CSV": "\ufeffsep=;\r\n" + delimited(";", ("QUESTION ", "Gold Answer"), "\r\n") + ";\r\n",
    "titled.csv": 'Question\n"Our quiz, 2026",\n\n' + delimited(", ", ("Query", "ground-truth")),
    "old_mac.tsv": delimited("\t", ("问题", "答案"), "\r"),
    "excel.txt": delimited("\t"),
    "joined.csv": delimited("|").replace(
        '\n"Who, or what; is 3', '\nquestion|answer\n"Who, or what; is 3'
    ),
    "zipped.csv.gz": gzip.compress(delimited(",").encode()),
    "numbers.json": json.dumps(OBJECTS).replace('"1.50"', "1.50").replace('"1990"', "1990"),
    "wrapped.json": json.dumps({"version": [1], "data": OBJECTS}),
    "indented.jsonl": json.dumps(OBJECTS, indent=2),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_answers_as_typed(name, tmp_path):
    assert read(tmp_path / name, FILES[name]) == TABLE


def test_a_workbook_gives_what_its_cells_show(tmp_path):
    cells = [(7, "000"), 1990, "NA", "None", (1.5, "0.00"), "北京"]
    rows = [[None, question, cell] for (question, _), cell in zip(TABLE, cells, strict=True)]
    table = [["Our quiz"], [], [None, "Question", "Answer"], *rows, []]
    assert read(workbook(tmp_path / "q.xlsx", [["Read me"]], table)) == TABLE

    cells = [(0.125, "0.0%"), (1234567, "#,##0"), 0.1 + 0.2, True, (datetime(1990, 3, 5), "d/m/yy")]
    odd = workbook(tmp_path / "odd.xlsx", [["question", "answer"], *(["?", c] for c in cells)])
    assert [answers for _, *answers in read(odd)] == [
        *(["12.5%"], ["1,234,567"], ["0.3"], ["TRUE"]),
        ["1990-03-05", "5 March 1990", "March 5, 1990"],
    ]
    with pytest.raises(SmartSearchError, match="the sheets 'Sheet1' and 'Sheet2' all fit"):
        read(workbook(tmp_path / "two.xlsx", table, table))


@pytest.mark.parametrize("cell", ["['a', \"b's\"]", '["a","b\'s"]', "['a' \"b's\"]"])
def test_a_list_in_a_cell_is_several_answers(cell, tmp_path):
    quoted = cell.replace('"', '""')
    content = f'question,golden_answers\nWhy?,"{quoted}"\nHow?,[sic]\n'
    assert read(tmp_path / "q.csv", content) == [("Why?", "a", "b's"), ("How?", "[sic]")]


def test_years_that_pandas_stored_as_floats(tmp_path):
    pq.write_table(pa.table({"question": ["When?"], "answer": [1990.0]}), tmp_path / "q.parquet")
    assert read(tmp_path / "q.parquet") == [("When?", "1990")]


def test_a_users_own_names_come_first_in_questions_and_corpus(tmp_path):
    (questions := tmp_path / "q.csv").write_text("Frage,answer,Gute Antwort\nWer?,wrong,Ada\n")
    (corpus := tmp_path / "c.csv").write_text("Name,Inhalt\nAda,She wrote.\n")
    names = ("question=Frage", "answer=gute antwort", "title=Name", "text=Inhalt")
    given = [f"data.eval={questions}", f"data.corpus={corpus}"]
    data = Built(load_config("evaluate", [*given, *(f"data.columns.{n}" for n in names)])).data()
    assert [(q.text, q.answers, q.fields) for q in data.splits.eval] == [("Wer?", ("Ada",), ())]
    assert [(p.title, p.text) for p in data.corpus.read()] == [("Ada", "She wrote.")]


def test_predictions_from_a_table(tmp_path):
    (path := tmp_path / "p.csv").write_text("ID;Prediction\n007;NA\n8;\n")
    assert read_predictions(path, dict.fromkeys(["007", "8"], "")) == {"007": "NA", "8": None}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", "Frage,Antwort\nWer?,Ada\n", "begins with 'Frage,Antwort'.*data.columns"),
        ("q.csv", "question,answer,Answer\n", "row 1: the column answer is doubled"),
        ("q.csv", 'question,answer\n"A\nB",x\nWho, then?,y\n', r"row 3 \(line 4\): .*more fields"),
        ("q.csv", 'question,answer\n"Open,x\nB,y\n', "row 2: .*must end with one"),
        ("q.csv", "question,answer\nWhy?,\n", "row 2: the row has no answer"),
        ("q.csv", "question,answer\nA,b\nCafé?,c\n".encode("cp1252"), "q.csv:3: .*not UTF-8"),
        ("q.csv", "question,answer\n".encode("utf-16"), "q.csv:1: .*not UTF-8"),
        ("q.json", '[\n{"question": "A"},\n]', "q.json:3: not valid JSON"),
        ("q.xls", "", "Save it as .xlsx"),
        ("q.xlsx", "question,answer\n", "q.xlsx: File is not a zip"),
        ("q.jsonl", '{"a":' + "[" * 100 + "]" * 100 + "}", "q.jsonl:1: .*nested more than 100"),
        ("q.jsonl", '{"a":' * 10**5, "q.jsonl:1: .*nested more than 100"),
        ("q.csv", "question,answer\n" + "?" * 100_001 + ",x", "longer than 100,000"),
        ("q.csv", "question,answer" + ",x" * 1024, "more than 1024 columns"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(name, content, message, tmp_path):
    with pytest.raises(SmartSearchError, match=message):
        read(tmp_path / name, content)


def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(tmp_path):
    with pytest.raises(SmartSearchError, match=r"q\.jsonl\.gz:1: the line is longer"):
        read(tmp_path / "q.jsonl.gz", gzip.compress(b"a" * files.MAX_ROW_CHARACTERS, 1) * 100)
    with zipfile.ZipFile(tmp_path / "q.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/sharedStrings.xml", bytes(2**28 + 1))
    with pytest.raises(SmartSearchError, match="holds more than 256 MiB"):
        read(tmp_path / "q.xlsx")


@pytest.mark.parametrize("name", ["q.json", "q.json.gz"])
def test_a_json_array_past_the_limit_is_refused_unread(name, tmp_path):
    if name == "q.json":
        with (tmp_path / name).open("wb") as file:
            file.write(b"[\n")
            file.truncate(2**30 + 1)
    else:
        (tmp_path / name).write_bytes(gzip.compress(b"[\n") + gzip.compress(b" " * 2**20) * 2**10)
    tracemalloc.start()
    try:
        with pytest.raises(SmartSearchError, match=f"{name}: it is larger than 1 GiB"):
            read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


PIECES = [*'{}[]",;:\t\r\n\\ \0é1', "question", "answer", '"question":', '"answer":', "null", "'a'"]


@given(st.sampled_from(["q.csv", "q.json", "q.jsonl"]), st.lists(st.sampled_from(PIECES)))
def test_whatever_a_file_holds_it_reads_or_is_refused_by_name(tmp_path_factory, name, pieces):
    path = tmp_path_factory.getbasetemp() / name
    start = "question,answer\n" if name == "q.csv" else '{"question": "?", "answer": '
    try:
        is_sound = all(all(row) for row in read(path, start + "".join(pieces)))
    except SmartSearchError as error:
        is_sound = str(error).startswith(str(path))
    assert is_sound
