import asyncio

import pytest

from smartsearch.base import SmartSearchError
from smartsearch.data._browsecomp import with_qrels
from stages.agent import SearchAgent

from support.commands import read_json, run
from support.endpoints import completion
from support.harnessing import (
    QUESTION,
    answering,
    call,
    calling,
    has_read_the_answer,
    results,
    searching,
    tools,
    write_library,
)
from support.records import write_rows


def reader(body):
    if not tools(body):
        return completion("OK")
    if has_read_the_answer(body):
        return answering("harp")
    if results(body) and "open" in tools(body):
        return calling(call("open", {"document": "long"}))
    return searching("lighthouse")


@pytest.fixture
def settings(server, tmp_path):
    server.respond = reader
    row = {"query_id": "7/..", "query": QUESTION.text, "answer": "harp", "gold_docs": []}
    (tmp_path / "qrels.txt").write_text("7/.. Q0 long 1\n\n7/.. Q0 last 1\n7/.. Q0 trap 0\n")
    return [
        *write_library(tmp_path),
        *server.settings("policy"),
        f"data.eval={write_rows(tmp_path / 'questions.jsonl', row)}",
        f"data.qrels={tmp_path / 'qrels.txt'}",
    ]


def test_browsecomp_plus_goes_from_its_files_to_a_run_and_a_funnel(settings, tmp_path, browser):
    harness = ("benchmarks=browsecomp_plus", "harness=full", "harness.retries=1")
    assert "no context management" in run("stages.evaluate", *settings, *harness)
    scores = read_json(tmp_path / "run/metrics.json")
    assert set(scores) == {"endpoint", "endpoint+no_context_management"}
    funnel = ("retrieved", "coverage", "opened", "accuracy", "pass_at_k")
    assert [scores["endpoint"][name] for name in funnel] == [0.5, 0.5, 0.5, 1, 1]
    (written,) = (tmp_path / "run/browsecomp_plus/endpoint").iterdir()
    assert read_json(written) == {
        "query_id": "7/..",
        "tool_call_counts": {"search": 4, "open": 4},
        "status": "completed",
        "retrieved_docids": ["long"],
        "result": [{"type": "output_text", "output": "harp"}],
    }
    run("stages.report", *settings)
    with browser.opening(tmp_path / "run/report.html") as page:
        assert page.locator(".funnel tr").last.inner_text().count("0.500") == 3


def test_a_bad_line_of_qrels_is_named(tmp_path):
    (path := tmp_path / "qrels.txt").write_text("q Q0 a 1\nq a\n")
    with pytest.raises(SmartSearchError, match=r"qrels.txt:2"):
        with_qrels([QUESTION], path)


@pytest.mark.parametrize(
    "text",
    [
        "Labels\n\nScore;Query ID;corpus-id;note\n1;q;a b;x\n;;;\n0;q;c;\n",
        '"query-id"\t"corpus-id"\t"score"\r\n"q"\t"a b"\t"2"\r\n',
        "q\ta b\t1\n\nq\tc\t0\n",
    ],
)
def test_qrels_read_the_same_however_they_were_saved(tmp_path, text):
    (path := tmp_path / "qrels.tsv").write_text(text)
    assert with_qrels([QUESTION], path)[0].gold_passage_ids == ("a b",)


@pytest.mark.parametrize("text", ["", "query-id\tcorpus-id\tscore\n", "q Q0 a NaN\n"])
def test_qrels_that_say_nothing_are_refused(tmp_path, text):
    (path := tmp_path / "qrels.tsv").write_text(text)
    with pytest.raises(SmartSearchError, match=r"qrels\.tsv"):
        with_qrels([QUESTION], path)


def test_the_ladder_finds_the_step_that_helps(settings, tmp_path):
    printed = run("stages.ladder", *settings, "harness.dual=false")
    scores = read_json(tmp_path / "run/metrics.json")
    assert {name[7]: entry["em"] for name, entry in scores.items()} == dict(
        zip("012346", (0, 0, 1, 1, 1, 1), strict=True)
    )
    assert "+1.000" in next(line for line in printed.splitlines() if "2 evidence" in line)


def test_ask_shows_the_evidence_and_then_the_answer(settings):
    printed = run("stages.ask", *settings, "harness.evidence=true", f"question={QUESTION.text}")
    assert "Its keeper plays the harp." in printed.partition("evidence  ")[2]
    assert printed.splitlines()[-1] == "harp"


def test_the_same_agent_from_python(settings):
    with SearchAgent(*settings, "harness=full") as agent:
        result = agent.ask(QUESTION.text)
        assert (result.answer, agent.evidence(result)[0].id) == ("harp", "long")

        async def as_in_a_notebook():
            return agent.ask(QUESTION.text).answer, (await agent.ask_async(QUESTION.text)).answer

        assert asyncio.run(as_in_a_notebook()) == asyncio.run(as_in_a_notebook()) == ("harp",) * 2
