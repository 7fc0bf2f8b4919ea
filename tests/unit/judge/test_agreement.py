import csv
import random

import numpy as np
import pytest

from judge import NoveltyRule, _raters, _statistics
from judge._sheets import blind, read_sheet
from smartsearch.base import SmartSearchError
from smartsearch.logs import Trace
from smartsearch.records import Observation, ToolCall, Turn

from support import logs
from support.commands import read_json, refusal, run
from support.endpoints import completion
from support.records import FILM, PILOT, POET, QUESTION, searched, trajectory, write_rows

CLEAN = "trajectory,round,useful\na,1,yes\na,2,no\nb,1,\n"


def sheet(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def labels(path):
    return {key: rating.useful for key, rating in read_sheet(path).items()}


def test_the_figures_of_a_known_table():
    first, second = (
        [True] * 25 + [False] * 25,
        [True] * 20 + [False] * 5 + [True] * 10 + [False] * 15,
    )
    result = _statistics.measure(first, second, [str(n) for n in range(50)])
    assert (result.agreement, result.balanced_accuracy, result.kappa) == pytest.approx(
        (0.7, 0.7, 0.4)
    )
    assert (result.confusion, result.majority) == ([[15, 10], [5, 20]], 0.5)
    assert result.intervals["agreement"] == pytest.approx((0.57, 0.83), abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_the_resampled_figures_are_scikit_learns(seed):
    chance = random.Random(seed)
    first, second = ([chance.random() < share for _ in range(40)] for share in (0.7, 0.4))
    result = _statistics.measure(first, second, ["q"] * 40)
    metrics = _statistics._metrics(*np.reshape(result.confusion, (4, 1)), axis=-1)
    assert list(metrics) == pytest.approx(
        [result.agreement, result.balanced_accuracy, result.kappa]
    )


def test_intervals_resample_questions_not_rounds():
    first, second = [True, False] * 50, [True, False] * 25 + [False, True] * 25

    def width(questions):
        low, high = _statistics.measure(first, second, questions).intervals["agreement"]
        return high - low

    assert width([str(n // 25) for n in range(100)]) > 2 * width([str(n) for n in range(100)])


def test_kappa_is_undefined_where_nobody_ever_says_no():
    result = _statistics.measure([True] * 4, [True] * 4, list("aabb"))
    assert (result.agreement, result.kappa, list(result.intervals)) == (1, None, ["agreement"])


def test_a_threshold_is_never_fitted_on_the_question_that_it_rates():
    truth, scores = [False, True, False, True], [0.1, 0.2, 0.8, 0.9]
    assert _statistics.best_threshold(truth[:2], scores[:2]) == pytest.approx(0.15)
    assert _statistics.cross_validated(truth, scores, list("aabb")) == [False, False, True, True]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Trajectory;Round;Useful\r\nb;1;\r\na;2;FALSE\r\na;1;TRUE\r\n;;\r\n", "utf-8-sig"),
        (
            "My ratings\n\nnote\ttrajectory\tround\tuseful \ncafé\ta\t1.0\t1\n\ta\t2\t0\n\tb\t1\n",
            "cp1252",
        ),
        (
            'sep=;\ntrajectory;round;useful;query\na;1; Yes;"x;\ny"\na;2;N;\nb;1; ;\nTotal;4',
            "utf-8",
        ),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(text, encoding, tmp_path):
    expected = {(blind("a"), 1): True, (blind("a"), 2): False, (blind("b"), 1): None}
    assert labels(sheet(tmp_path / "saved.csv", text, encoding)) == expected
    assert labels(sheet(tmp_path / "clean.csv", CLEAN)) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c,1,maybe", "'maybe'"),
        ("c,one,yes", "whole number"),
        (",1,no", "blank"),
        ("a,1,no", "rated differently"),
    ],
)
def test_a_bad_row_is_named(row, message, tmp_path):
    with pytest.raises(SmartSearchError, match=rf"s\.csv, row 5: .*{message}"):
        read_sheet(sheet(tmp_path / "s.csv", CLEAN + row))


def test_two_sheets_are_compared_and_gated(tmp_path):
    first = sheet(tmp_path / "first.csv", CLEAN + "c,1,yes\nc,2,no\n")
    second = sheet(
        tmp_path / "second.csv", "trajectory,round,useful\nc,2,1\nc,1,1\nb,1,1\na,2,0\na,1,1\n"
    )
    settings = (f"sheets=[{first},{second}]", f"run_dir={tmp_path}")
    assert "first left 1 rounds unrated" in run("judge.agreement", *settings, "min_kappa=0.5")
    assert "is 0.500" in refusal("judge.agreement", *settings, "min_kappa=0.6")
    (pair,) = read_json(tmp_path / "agreement.json")["pairs"]
    assert (pair["n"], pair["agreement"], pair["kappa"], pair["unrated"]) == (4, 0.75, 0.5, [1, 0])
    assert [(entry["trajectory"], entry["round"]) for entry in pair["disagreements"]] == [("c", 2)]


def test_a_blind_sheet_goes_out_and_is_compared_with_a_judge(server, tmp_path):
    searches = [("=1+1", FILM), ("again", FILM), ("@poet", POET)]
    rows = [
        {"id": f"model-a/{n}", "question": f"Q{n}", **logs.chat(searches=searches)}
        for n in range(9)
    ]
    settings = (
        f"traces={write_rows(tmp_path / 'log.jsonl', *rows)}",
        f"run_dir={tmp_path}",
        "sheet_size=6",
    )
    run("judge.agreement", *settings)
    path = tmp_path / "sheet.csv"
    text = path.read_text("utf-8-sig")
    exported = list(csv.DictReader(text.splitlines(keepends=True)))
    assert [row["query"] for row in exported] == ["'=1+1", "again", "'@poet"] * 6
    assert [row["question"] for row in exported] != sorted(row["question"] for row in exported)
    assert "model-a" not in text
    assert "namesake" in exported[0]["rubric"]

    filled = [f"{row['trajectory']};{row['round']};{row['round'] == '1'}" for row in exported]
    sheet(path, "\n".join(["trajectory;round;useful", *sorted(filled)]))
    assert "may hold somebody's labels" in refusal("judge.agreement", *settings)
    server.respond = lambda body: completion("No" if "@poet" in str(body) else "Yes")
    run("judge.agreement", *settings, f"sheets=[{path}]", *server.settings("judge"), "min_kappa=1")
    pairs = {tuple(p["raters"]): p for p in read_json(tmp_path / "agreement.json")["pairs"]}
    assert (pairs["sheet", "endpoint"]["n"], pairs["sheet", "endpoint"]["kappa"]) == (18, 1)
    assert {entry["query"] for entry in pairs["sheet", "novelty"]["disagreements"]} == {"@poet"}


def seekbench_search(query, quality, clarity, *passages):
    marks = {"information_quality": quality, "information_clarity": clarity}
    documents = [{"title": p.title, "content": p.text} for p in passages]
    return [
        {"type": "reasoning", "content": "I need more."},
        {"type": "search", "query": query},
        {"type": "search_result", "documents": documents, "annotation": {"attributes": marks}},
    ]


def test_people_in_the_public_sets_are_compared_on_what_they_labelled(tmp_path):
    contexts = f"[1] {FILM.title}: {FILM.text}\n[2] {POET.title}: {POET.text}"
    steps = [
        {"type": "search", "query": "never run"},
        *seekbench_search("Who directed The Iron Tide?", "Sufficient", "Clear", FILM),
        *seekbench_search("The Iron Tide director", "Sufficient", "Clear", FILM),
        *seekbench_search("Ada Moss date of death", "Insufficient", "Unclear", POET, PILOT),
        {"type": "CorrectAnswer", "content": "Elmford"},
    ]
    rows = [
        {**logs.chat(), "step_labels": {"2": 1, "4": -1, "6": 0, "8": 1}},
        {"query_id": "7#0", "query": "Who won?", "contexts": contexts, "any_relevant": False},
        {"id": "s", "question": QUESTION.text, "ground_truth": ["Elmford"], "trace": steps},
    ]
    path = write_rows(tmp_path / "labels.jsonl", *rows)
    assert 'on "answered"' in run("judge.agreement", f"traces={path}", f"run_dir={tmp_path}")
    pairs = read_json(tmp_path / "agreement.json")["pairs"]
    tables = {
        (p["dimension"], p["raters"][1]): p["confusion"] for p in pairs if "people" in p["raters"]
    }
    assert tables["needed", "novelty"] == [[1, 1], [0, 1]]
    assert tables["answered", "novelty"] == [[0, 2], [1, 1]]
    assert tables["answered", "reader"] == [[2, 0], [0, 2]]  # The repeat answers its query too.
    assert tables["ambiguous", "reader"] == [[2, 0], [0, 1]]


def test_a_labelled_step_is_one_round_however_many_queries_it_has():
    calls = (ToolCall.search("film"), ToolCall.search("poet"))
    both = Turn("", calls, observations=(Observation((FILM,)), Observation((POET,))))
    path = trajectory(searched("film", FILM), both)
    for labels, expected in (({0: True, 1: False}, [True, False]), ({}, [True, False, True])):
        verdicts = _raters.novelty_alone(NoveltyRule(0), Trace(QUESTION, path, labels))
        assert [verdict.good for verdict in verdicts] == expected


@pytest.mark.parametrize("label", [False, True])
def test_a_fit_to_labels_of_one_kind_gives_that_kind(label):
    labels = [label] * 4
    assert _statistics.cross_validated(labels, [0.1, 0.2, 0.8, 0.9], list("abcd")) == labels
