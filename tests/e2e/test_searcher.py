"""A searcher through the commands: query groups in stages 2 and 3, and a frozen reader."""

import pytest

from smartsearch.records import Group
from smartsearch.runs import RecordFile
from smartsearch.train import GROUPS

from support import riddles
from support.commands import read_json, read_json_lines, refusal, run
from support.endpoints import completion


@pytest.fixture
def settings(riddle_settings, careless_model, tmp_path):
    return [
        *riddle_settings,
        *("searcher.enabled=true", "judge=gold", "rewriter=wordings"),
        f"model.path={careless_model}",
        f"run_dir={tmp_path}",
    ]


def test_a_reader_answers_from_what_is_handed_over(settings, server, tmp_path):
    def read(body):
        asked = body["messages"][-1]["content"]
        return completion("tuba" if riddles.WRONG.text in asked else "harp")

    server.respond = read
    printed = run("stages.evaluate", *settings, *server.settings("reader"))
    scores = read_json(tmp_path / "metrics.json")
    # The plain search finds nothing, and the model's misleading query finds the wrong passage.
    assert [(scores[name]["handed_recall"], scores[name]["em"]) for name in ("plain", "model")] == [
        (0, 1),
        (0, 0),
    ]
    assert "model against plain" in printed


@pytest.mark.parametrize(
    ("command", "setting", "cause"),
    [
        ("evaluate", "harness=full", "harness=plain"),
        ("evaluate", "agent.context=notes", "agent.context=keep"),
        ("climb", "rl.query_groups=0.5", "whole rollouts"),
        ("dpo", "dpo.query_groups=1", "two queries"),
        ("rl", "rl.query_groups=1 +reward.custom._target_=judge.RewardRule", "rl.advantage"),
        ("rl", "searcher.searches=2 agent.response_tokens=32", "agent.response_tokens=32"),
    ],
)
def test_settings_that_cannot_work_are_refused(command, setting, cause, settings):
    assert cause in refusal(f"stages.{command}", *settings, *setting.split())


def test_the_check_warns_of_a_searcher_with_fewer_searches_than_hops(tmp_path):
    world = ("+exp=follow_ups", "data=world", "planted=0", f"run_dir={tmp_path}")
    assert "more hops than searcher.searches=1" in run("stages.check", *world)
    room = ("agent.response_tokens=2000", "eval.response_tokens=2000")
    assert "more hops" not in run("stages.check", *world, "searcher.searches=3", *room)


@pytest.mark.slow
def test_query_groups_teach_the_query_that_finds_the_passage(settings, tmp_path):
    groups = ("rl.query_groups=1", "rl.group_size=8", "hardware.micro_batch_size=8", "rl.kl=0")
    run("stages.rl", *settings, *groups, "rl.attempts=0", "rl.epochs=4", "rl.learning_rate=1e-3")
    stored = list(RecordFile(tmp_path / "rl/training" / GROUPS, Group))
    assert {len(member.trajectory.turns) for group in stored for member in group.members} == {1}
    assert read_json(tmp_path / "metrics.json")["rl"]["handed_recall"] == 1


@pytest.mark.slow
def test_stage_2_pairs_a_groups_best_query_with_its_worst(settings, tmp_path, browser):
    run("stages.dpo", *settings, "dpo.query_groups=16")
    assert read_json(tmp_path / "dpo/funnels.json")["pairs"]["kept"] >= 3
    run("stages.export", f"run_dir={tmp_path}")
    exported = list(tmp_path.rglob("*dpo*.jsonl"))
    assert exported
    assert all(len(read_json_lines(path)) >= 3 for path in exported)
    run("stages.report", f"run_dir={tmp_path}")
    with browser.opening(tmp_path / "report.html") as page:
        assert "handed recall" in page.inner_text("body")
        page.select_option("#stage", "eval: dpo")
        assert "model: dpo/model" in page.inner_text(".origin")
        assert ("Handed over" in page.inner_text("#case"), page.locator(".answer").count()) == (
            True,
            0,
        )
        page.select_option("#stage", "dpo")
        best, worst = (side.inner_text() for side in page.locator(".fork > div").all())
        assert ("tower" in best, "tower" in worst) == (True, False)
