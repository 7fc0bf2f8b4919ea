"""Questions, predictions and corpora as other tools write them."""

import asyncio
import shutil
from pathlib import Path

import pytest

from smartsearch.data._questions import read_questions
from smartsearch.evaluation._gold import find_blame
from smartsearch.records._verdict import Blame
from stages import evaluate
from stages._cli.command import open_experiment
from stages._cli.loading import load_config

from support.commands import Built, read_json
from support.records import searched, trajectory, write_rows

FIXTURES = Path(__file__).parents[2] / "fixtures"
RETRIEVER = ("retriever_only=true", "retriever=bm25")


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURES / "files")

    def run(*overrides):
        config = load_config("evaluate", [*overrides, f"run_dir={tmp_path / 'run'}"])
        with open_experiment("evaluate", config, overrides, "writes") as experiment:
            evaluate.main(experiment)
        name = "retrieval.json" if config.retriever_only else "metrics.json"
        return next(iter(read_json(tmp_path / "run" / name).values()))

    return run


@pytest.mark.parametrize(
    ("questions", "predictions"),
    [
        ("trivia_layout.json", "trivia_predictions.jsonl"),
        ("no_ids.jsonl", "no_ids.jsonl"),
        ("verl_layout.parquet", "no_ids.jsonl"),
        ("one.jsonl", "browsecomp_run"),
        ("../logs/flashrag_output.json", "../logs/flashrag_output.json"),
    ],
)
def test_predictions_find_their_questions(score, questions, predictions):
    scores = score(f"data.eval={questions}", f"predictions={predictions}")
    assert (scores["n"], scores["em"]) == (1, 1)


def test_dotted_and_unusual_names(score, tmp_path):
    rows = [{"Turns": [{"问句": "Who?"}], "gold": {"Text": a}, "out": {"said": "A"}} for a in "AB"]
    path = write_rows(tmp_path / "问题 & step=40 (final), v2.jsonl", *rows)
    columns = {"question": "turns.0.问句", "answer": "gold.text", "prediction": "out.said"}
    named = (f"data.columns.{ours}={theirs}" for ours, theirs in columns.items())
    assert score(f"data.eval={path}", f"predictions={path}", *named)["em"] == 0.5
    assert load_config("sft", ["run_dir=2024"]).run_dir == "2024"


@pytest.mark.parametrize(
    ("overrides", "recall"),
    [
        (("data.eval=hotpot_fullwiki.json",), 0.5),
        (("data.eval=hotpot_fullwiki.json", "data.corpus=corpus.jsonl"), 1),
        *(
            (("data.eval=beir_queries.jsonl", "data.qrels=beir_qrels.tsv", f"data.corpus={c}"), 1)
            for c in ("corpus.jsonl", "beir_corpus_empty_text.jsonl")
        ),
    ],
)
def test_a_retrievers_score(score, overrides, recall):
    assert score(*RETRIEVER, *overrides)["recall"] == recall


def test_a_tar_that_lost_its_gzip_is_read():
    config = load_config("index", [f"data.corpus={FIXTURES / 'files/gunzipped_tar.jsonl'}"])
    assert len(list(Built(config).data().corpus.read())) == 3


@pytest.mark.parametrize(
    ("column", "name"),
    [
        ("Source Document", "On-call policy"),
        ("source", "ONCALL.docx"),
        ("source_file", "hr\\oncall"),
    ],
)
def test_a_source_document_gives_recall_and_blame(score, tmp_path, column, name):
    shutil.copytree(FIXTURES / "documents", tmp_path / "docs/hr")
    sheet = tmp_path / "sheet.csv"
    sheet.write_text(f"question,answer,{column}\nWhen does the rotation change?,Tuesday,{name}\n")
    settings = (
        "retriever=bm25",
        "retriever.top_k=1",
        f"data.eval={sheet}",
        f"data.corpus={tmp_path / 'docs'}",
    )
    assert score("retriever_only=true", *settings)["recall"] == 1
    built = Built(load_config("evaluate", settings))
    (question,) = built.data().splits.eval
    assert (
        asyncio.run(find_blame(question, trajectory(searched("x")), built.search_tool()))
        is Blame.QUERY
    )


@pytest.mark.parametrize("title", ["", '"A title\n', "A title\n\n"])
@pytest.mark.parametrize("separator", ",;\t")
def test_a_headers_cell_may_hold_a_line_break(tmp_path, title, separator):
    table = 'id,"notes\n(optional)",question,answer\n4,n,Where?,Elm\n'.replace(",", separator)
    (path := tmp_path / "q.csv").write_text(title + table)
    assert [(q.id, q.text, q.answers) for q in read_questions(path)] == [("4", "Where?", ("Elm",))]
