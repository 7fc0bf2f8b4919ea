from itertools import pairwise

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from stages.training import jobs

from support.commands import read_json, refusal, run

pytestmark = pytest.mark.slow
STAGES = ("sft", "dpo", "rl")


@pytest.fixture(scope="module")
def settings(untrained_model):
    return [
        *("+exp=quickstart", "retriever=bm25", "hardware.precision=fp32", "data.world.eval=8"),
        f"model.path={untrained_model}",
        *("sft.train.learning_rate=1e-2", "sft.train.epochs=10", "sft.train.batch_size=4"),
        *("hardware.micro_batch_size=4", "dpo.questions=24", "dpo.train.learning_rate=1e-3"),
        "sft.questions=144",
        *("rl.wave=8", "rl.attempts=1", "rl.questions=2", "rl.mini_batch_size=2"),
    ]


@pytest.fixture(scope="module")
def finished(settings, tmp_path_factory):
    home = tmp_path_factory.mktemp("elsewhere")
    return home / "my run", run("stages.pipeline", *settings, "run_dir=my run", cwd=home)


def test_every_stage_is_scored_and_exports_a_changed_model(finished, untrained_model):
    folder, printed = finished
    metrics = read_json(folder / "metrics.json")
    assert [metrics[name]["n"] for name in ("base", *STAGES)] == [8] * 4
    assert metrics["base"]["valid_format"] == 0 < metrics["sft"]["valid_format"]
    assert all(part in printed for part in ("good queries", "bad query", "new result", "try next"))
    weights = [
        torch.nn.utils.parameters_to_vector(AutoModelForCausalLM.from_pretrained(path).parameters())
        for path in (untrained_model, *(folder / stage / "model" for stage in STAGES))
    ]
    assert not any(torch.equal(*pair) for pair in pairwise(weights))
    assert AutoTokenizer.from_pretrained(folder / "rl/model").chat_template


def test_the_margin_rises_and_each_funnel_adds_up(finished):
    folder, _ = finished
    margins = [row["data"]["rewards/margins"] for row in jobs.read_history(folder / "dpo/training")]
    assert margins[0] == pytest.approx(0, abs=1e-4)
    assert sum(margins[-3:]) > 0
    for stage in STAGES:
        for funnel in read_json(folder / stage / "funnels.json").values():
            assert funnel["in"] == funnel["kept"] + sum(funnel["dropped"].values())


def test_a_rerun_and_each_stage_alone_skip_what_has_finished(finished, settings):
    folder, _ = finished
    before = read_json(folder / "metrics.json")
    assert run("stages.pipeline", *settings, f"run_dir={folder}").count("already trained") == 3
    for stage in STAGES:
        assert f"{stage}/model: already trained" in run(
            f"stages.{stage}", *settings, f"run_dir={folder}"
        )
    assert read_json(folder / "metrics.json") == before


def test_another_run_starts_from_this_one(finished, settings, tmp_path):
    overrides = (f"from_run={finished[0]}", f"run_dir={tmp_path}", "dpo.train.max_tokens=10")
    message = refusal("stages.pipeline", *settings, *overrides)
    assert "longer than dpo.train.max_tokens" in message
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
