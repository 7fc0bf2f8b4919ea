from itertools import pairwise
from statistics import fmean

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from smartsearch.records import Graded
from smartsearch.runs._record_step import stored_records
from smartsearch.train import _jobs as jobs

from support.commands import attempt, read_json, run
from support.pages import check_groups

pytestmark = pytest.mark.slow
STAGES = ("sft", "dpo", "rl")


@pytest.fixture(scope="module")
def settings(untrained_qwen):
    return [
        "+exp=tiny",
        "hardware.precision=fp32",
        "hardware.micro_batch_size=8",
        f"model.path={untrained_qwen}",
    ]


@pytest.fixture(scope="module")
def finished(settings, tmp_path_factory):
    home = tmp_path_factory.mktemp("elsewhere")
    return home / "my run", run("stages.pipeline", *settings, "run_dir=my run", cwd=home, env={})


def test_every_stage_is_scored_and_exports_a_changed_model(finished, untrained_qwen):
    folder, printed = finished
    metrics = read_json(folder / "metrics.json")
    assert [metrics[name]["n"] for name in ("base", *STAGES)] == [8] * 4
    assert metrics["base"]["valid_format"] == 0 < metrics["sft"]["valid_format"]
    assert all(
        part in printed for part in ("good queries", "bad query", "new result", "stages.ask")
    )
    weights = [
        torch.nn.utils.parameters_to_vector(AutoModelForCausalLM.from_pretrained(path).parameters())
        for path in (untrained_qwen, *(folder / stage / "model" for stage in STAGES))
    ]
    assert not any(torch.equal(*pair) for pair in pairwise(weights))
    assert AutoTokenizer.from_pretrained(folder / "rl/model").chat_template


def test_the_headroom_is_that_of_the_stored_repairs(finished):
    folder, printed = finished
    pairs = list(stored_records(folder / "sft/headroom", list[Graded]))
    plain, mended = (fmean(pair[side].correct for pair in pairs) for side in (0, 1))
    assert f"{len(pairs)} validation questions EM is {plain:.3f}, and {mended:.3f}" in " ".join(
        printed.split()
    )
    assert any(repaired.good_rounds > first.good_rounds for first, repaired in pairs)
    assert all(first.trajectory.question_id.startswith("train") for first, _ in pairs)


def test_each_stage_has_questions_of_its_own(finished):
    names = ("sft/demonstrations", "dpo/rollouts", "rl/attempts/0")
    keys = (stored_records(finished[0] / name, object).keys() for name in names)
    asked = [key.partition("/")[0] for stage in keys for key in stage]
    assert len(set(asked)) == len(asked) == 144 + 24 + 8


def test_the_margin_rises_and_each_funnel_adds_up(finished):
    folder, _ = finished
    margins = [row["data"]["rewards/margins"] for row in jobs.read_history(folder / "dpo/training")]
    assert margins[0] == pytest.approx(0, abs=1e-4)
    assert sum(margins[-3:]) > 0
    assert all(list((folder / "tensorboard" / stage).iterdir()) for stage in STAGES)
    for stage in STAGES:
        for funnel in read_json(folder / stage / "funnels.json").values():
            assert funnel["in"] == funnel["kept"] + sum(funnel["dropped"].values())


def test_the_report_shows_a_repair_a_group_and_the_trained_tokens(finished, browser):
    with browser.opening(finished[0] / "report.html") as page:
        assert "sft against base" in page.inner_text(".gains")
        assert page.locator("figure img").count() >= 6
        page.select_option("#stage", "dpo")
        page.select_option("#verdict", "bad")
        original, branch = page.locator(".fork > div").all()
        assert "Unanswered" in original.locator(".reason").first.inner_text()
        assert "rewritten" in branch.locator(".search").first.inner_text()
        page.select_option("#stage", "rl")
        assert page.locator("#case tr").count() == 1 + 4
        page.select_option("#verdict", "")
        check_groups(page, finished[0] / "rl/training")
        page.select_option("#stage", "sft")
        page.select_option("#verdict", "good")
        trained = "".join(page.locator("#case mark").all_text_contents())
        assert ("</search>" in trained, "<result>" in trained) == (True, False)


def test_a_rerun_and_a_stage_alone_skip_what_has_finished(finished, settings):
    folder, _ = finished
    before = read_json(folder / "metrics.json")
    assert run("stages.pipeline", *settings, f"run_dir={folder}").count("already trained") == 3
    assert "sft/model: already trained" in run("stages.sft", *settings, f"run_dir={folder}")
    assert read_json(folder / "metrics.json") == before


def test_another_run_starts_from_this_one_and_passes_over_dpo(finished, settings, tmp_path):
    overrides = (f"from_run={finished[0]}", f"run_dir={tmp_path}", "dpo.train.max_tokens=10")
    assert "dpo was passed over" in run("stages.pipeline", *settings, *overrides)
    assert "longer than dpo.train.max_tokens" in read_json(tmp_path / "passed_over.json")["dpo"]
    assert (tmp_path / "report.html").exists()
    assert (tmp_path / "rl/model/model.safetensors").exists()
    assert (tmp_path / "sft/model/model.safetensors").exists()
    assert not (tmp_path / "dpo/model").exists()


def test_ask_and_evaluate_need_only_the_run_folder(finished):
    folder, _ = finished
    printed = run(
        "stages.ask", f"run_dir={folder}", "question=Where was the author of The Iron Tide born?"
    )
    assert "rl/model" in printed
    assert " search " in printed
    assert "eval/rl: already done" in run("stages.evaluate", f"run_dir={folder}")


def test_a_sweep_samples_once_and_goes_on_past_a_failure(finished, settings, tmp_path):
    done = attempt(
        "stages.dpo",
        "-m",
        *settings,
        *(f"from_run={finished[0]}", f"run_dir={tmp_path}", "dpo.questions=20", "dpo.samples=3"),
        "dpo.train.max_tokens=10,1000",
    )
    assert "1 of 2 jobs failed" in done.stderr
    assert done.stdout.count("dpo/rollouts: already done") == 1
    failed, passed = read_json(tmp_path / "sweep.json")["jobs"].values()
    assert "nothing to train on" in failed["error"]
    assert (passed["error"], passed["scores"]["dpo"]["n"]) == (None, 8)
    assert (tmp_path / "dpo.train.max_tokens=1000/dpo/model").is_dir()
    assert "failed: dpo has nothing" in done.stdout.split("The sweep")[1]


def test_a_sweep_of_the_reward_reuses_the_model_and_the_hard_questions(
    finished, settings, tmp_path
):
    """Under submitit. The first job is the finished run, and the other is refused."""
    done = attempt(
        "stages.rl",
        "-m",
        "hydra/launcher=submitit_local",
        *settings,
        *(f"from_run={finished[0]}", f"run_dir={tmp_path}", "reward.wrong_cap=0.3,0.9"),
    )
    same, overlapping = read_json(tmp_path / "sweep.json")["jobs"].values()
    assert same["scores"]["rl"] == read_json(finished[0] / "metrics.json")["rl"], done.stderr
    assert "reward.allow_overlap=true" in overlapping["error"]
    assert "rl/attempts/0: already done" in (tmp_path / "reward.wrong_cap=0.3/run.log").read_text()
