"""What was paid for is kept, and nothing stale is served in its place."""

import time

import pytest

from smartsearch.base import SmartSearchError
from smartsearch.records import Passage
from smartsearch.runs._cache import DiskStore

from support import riddles
from support.commands import read_json, refusal, run
from support.endpoints import completion, error
from support.records import write_rows
from support.scoring import asked, scores
from support.searching import find, search_service, search_with, write_corpus


def test_no_other_evaluation_costs_the_full_one(examined, server, tmp_path):
    valid = write_rows(tmp_path / "v.jsonl", {"id": "v", "question": "Else?", "answer": "harp"})
    settings = [*examined, f"data.valid={valid}"]
    for other, requests in (
        ("seed=0", 8),
        ("data.limit=3", 0),
        ("eval.split=valid", 2),
        ("policy.model=second", 8),
        ("agent.temperature=0.3", 0),
    ):
        run("stages.evaluate", *settings, other)
        assert asked(server) == requests, other
    entries = read_json(tmp_path / "metrics.json")
    assert sorted(entry["n"] for entry in entries.values()) == [1, 3, 4, 4]
    assert entries["endpoint"]["n"] == 4


def test_a_record_file_that_was_cut_short_is_completed(examined, server, tmp_path):
    run("stages.evaluate", *examined)
    asked(server)
    for path in tmp_path.rglob("records.jsonl"):
        path.write_bytes(path.read_bytes()[:-20])
    run("stages.evaluate", *examined)
    assert (asked(server), scores(tmp_path)["n"], scores(tmp_path)["em"]) == (2, 4, 1)


def test_a_full_cache_is_a_message(tmp_path):
    with (store := DiskStore(tmp_path)).opened() as cache:
        cache.reset("sqlite_max_page_count", 1)
    with pytest.raises(SmartSearchError, match="disk is full"):
        store["key"] = b"x" * 30_000


@pytest.mark.parametrize(("revision", "em"), [("null", 0), ("v1", 1)])
def test_a_new_run_asks_anew_unless_the_model_has_a_revision(
    examined, server, tmp_path, revision, em
):
    settings = (*examined, "policy.cache=true", f"policy.revision={revision}")
    run("stages.evaluate", *settings)
    server.respond = lambda _: completion("<answer>tuba</answer>")
    run("stages.evaluate", *settings, f"run_dir={tmp_path}/new")
    assert scores(tmp_path / "new")["em"] == em


def test_a_services_results_last_for_one_run_and_one_day(tmp_path, monkeypatch):
    monkeypatch.setenv("SERPER_API_KEY", "key")

    def respond(_):
        return 200, {"organic": [{"title": str(len(web.requests)), "link": "https://a.org"}]}

    def title(run_dir):
        settings = ("retriever=serper", f"retriever.url={web.url}", f"run_dir={tmp_path / run_dir}")
        return find(search_with(tmp_path, *settings), "q")[0].title

    with search_service(respond) as web:
        assert [title("a"), title("a"), title("b")] == ["1", "1", "2"]
        tomorrow = time.time() + 25 * 3600
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert title("a") == "3"


def test_the_check_finds_a_key_that_has_died(riddle_settings, untrained_model, server):
    settings = (*riddle_settings, f"model.path={untrained_model}", *server.settings("teacher"))
    run("stages.check", *settings, "teacher.revision=v1")
    server.respond = lambda _: error(401, "The key has expired.")
    assert "has expired" in refusal("stages.check", *settings, "teacher.revision=v1")


def test_scores_on_two_corpora_are_never_paired(examined, tmp_path):
    run("stages.evaluate", *examined)
    other = write_corpus(tmp_path, [riddles.RIGHT, Passage("x", "Hall", "The hall is quiet.")])
    printed = run("stages.evaluate", *examined, f"data.corpus={other}")
    assert printed.count("with corpus") == 2
    assert "against" not in printed
    assert "against" in run("stages.evaluate", *examined, "policy.model=second")
