"""A service's failure is never a score, and each figure means what its name says."""

import pytest

from support import logs
from support.commands import read_json, refusal, run
from support.endpoints import completion, error, scripted_server
from support.records import write_rows
from support.scoring import asked, has_searched, scores, solve


def failing_at_one_riddle(failure):
    def respond(body):
        return failure if has_searched(body) and "Riddle 2" in str(body) else solve(body)

    return respond


@pytest.mark.parametrize(
    ("failure", "quoted"),
    [
        (error(400, "The deployment is being moved."), "being moved"),
        ((200, {"choices": [], "note": "try later"}), "try later"),
        (completion(None, "error"), "no chat completion"),
    ],
)
def test_a_failure_stops_the_run_which_then_heals(examined, server, tmp_path, failure, quoted):
    server.respond = failing_at_one_riddle(failure)
    assert quoted in refusal("stages.evaluate", *examined)
    assert not (tmp_path / "metrics.json").exists()
    server.respond = solve
    run("stages.evaluate", *examined)
    assert scores(tmp_path)["em"] == 1


@pytest.mark.parametrize(
    ("failure", "stop"),
    [
        (error(400, "This model's maximum context length is 512 tokens."), "token_limit"),
        (error(400, "The prompt triggered our content management policy."), "content_filter"),
        (completion(None, "content_filter"), "content_filter"),
    ],
)
def test_what_befalls_one_question_has_its_own_name(examined, server, tmp_path, failure, stop):
    server.respond = failing_at_one_riddle(failure)
    run("stages.evaluate", *examined)
    stops = {name: count for name, count in scores(tmp_path)["stops"].items() if count}
    assert stops == {"answered": 3, stop: 1}


def test_rounds_that_an_outage_left_unjudged_heal(examined, server, tmp_path):
    def flaky(body):
        return error(503, "down") if "Riddle 2" in str(body) else completion("Yes")

    with scripted_server(flaky) as judge:
        settings = (*examined, *judge.settings("judge"), "judge.retries=0")
        run("stages.evaluate", *settings)
        assert scores(tmp_path)["unjudged"] == 1
        judge.respond, _ = lambda _: completion("Yes"), (asked(judge), asked(server))
        run("stages.evaluate", *settings)
        assert (asked(judge), asked(server)) == (1, 0)
    assert ("unjudged" in scores(tmp_path), scores(tmp_path)["perfect_rate"]) == (False, 1)


def test_an_audit_heals_and_its_report_leaves_nothing_out(server, tmp_path):
    unrun = logs.chat(searches=logs.SEARCHES[:2])
    del unrun["messages"][-2:]
    log = write_rows(tmp_path / "log.jsonl", logs.chat(), {"nothing": 1}, unrun)
    settings = (f"traces={log}", *server.settings("judge"), f"run_dir={tmp_path}")
    server.respond = lambda body: (
        error(503, "down") if "poet born" in str(body) else completion("Yes")
    )
    run("judge.grade", *settings, "judge.retries=0")
    assert read_json(tmp_path / "summary.json")["unjudged"] == 1
    server.respond = lambda _: completion("Yes")
    run("judge.grade", *settings)
    assert read_json(tmp_path / "summary.json")["unjudged"] == 0
    run("stages.report", f"run_dir={tmp_path}")
    page = (tmp_path / "report.html").read_text()
    assert "log.jsonl:2" in page
    assert "never run" in page


def test_what_was_not_measured_has_no_figure(examined, server, tmp_path):
    server.respond = lambda body: (
        completion("<answer>tuba</answer>") if "Riddle 2" in str(body) else solve(body)
    )
    run("stages.evaluate", *examined, "judge.rounds=false")
    entry = scores(tmp_path)
    assert (entry.get("good_query_rate"), entry.get("opened")) == (None, None)
    assert entry["blame"] == {"no_search": 1}


def test_the_check_counts_the_questions_that_there_are(riddle_settings, untrained_model):
    settings = (*riddle_settings, f"model.path={untrained_model}", "sft.questions=320")
    assert "teacher on 4 questions" in " ".join(run("stages.check", *settings).split())


def test_the_index_is_ready_before_any_answer_is_timed(examined, server, tmp_path):
    ready = []

    def respond(body):
        if "tools" in body:
            ready.append((tmp_path / "index/bm25").exists())
        return solve(body)

    server.respond = respond
    run("stages.evaluate", *examined, f"retriever.index={tmp_path}/index", "hardware.in_flight=1")
    assert ready == [True] * 8
