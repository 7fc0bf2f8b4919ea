"""The vLLM sampler and its server's life, against a stand-in. `gpu_check.sh` tries the real one."""

import asyncio
import json
from pathlib import Path

import psutil
import pytest

from smartsearch._base import SmartSearchError
from smartsearch.llm import Sample, SamplingRequest
from stages import _build as build
from stages._cli.command import open_experiment
from stages._cli.loading import load_config
from stages._pool import Pool

from support.commands import read_json

REQUEST = SamplingRequest((5, 6), 10, 0.7, 0.9, ("</search>",), seed=3, alternatives=2)


@pytest.fixture
def asked(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2] / "support/vllm_stand_in"))
    monkeypatch.setenv("VLLM_REPLY", json.dumps([11, 12, 13]))
    monkeypatch.setenv("VLLM_RECORD", str(tmp_path / "asked.json"))
    return lambda: read_json(tmp_path / "asked.json")


def config_with(tmp_path, *overrides):
    return load_config("sft", ["hardware=gpu4", f"run_dir={tmp_path}", *overrides])


@pytest.mark.parametrize(
    ("use", "share", "split"),
    [("policy", "0.5", "data"), ("judge", "0.15", "data"), ("labeller", "0.9", "tensor")],
)
def test_a_server_starts_on_first_need_and_stops_at_unload(
    use, share, split, asked, untrained_qwen, tmp_path
):
    model = build.role_model(config_with(tmp_path), Pool(), str(untrained_qwen), use)
    sample = asyncio.run(model.sample(REQUEST))
    model.unload()
    assert sample == Sample((11, 12, 13), (-0.5,) * 3, {11: -0.5, 7: -2.0})
    flags, body = asked()["flags"], asked()["body"]
    assert (flags["gpu_memory_utilization"], flags[f"{split}_parallel_size"]) == (share, "4")
    assert (flags["host"], flags["max_model_len"]) == ("127.0.0.1", "4096")
    assert (body["prompt"], body["temperature"], body["top_p"]) == ([5, 6], 0.7, 0.9)
    assert (body["stop"], body["seed"], body["logprobs"]) == (["</search>"], 3, 2)
    assert sorted(map(int, body["logit_bias"])) == list(range(model.tokenizer.size, 1024))
    assert not psutil.pid_exists(asked()["pid"])


def test_the_context_is_counted_before_the_server_is_asked(asked, untrained_qwen, tmp_path):
    with open_experiment("sft", config_with(tmp_path)) as experiment:
        model, wait = experiment.model(str(untrained_qwen)), experiment.run.wait
        assert len(wait(model.sample(SamplingRequest((5,) * 4094, 10))).ids) == 2
        with pytest.raises(SmartSearchError, match="fills the model's context of 4096"):
            wait(model.sample(SamplingRequest((5,) * 4096, 10)))


def test_ctrl_c_stops_the_servers(asked, untrained_qwen, tmp_path):
    def interrupted():
        with open_experiment("sft", config_with(tmp_path)) as experiment:
            experiment.run.wait(experiment.model(str(untrained_qwen)).load())
            assert psutil.pid_exists(asked()["pid"])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not psutil.pid_exists(asked()["pid"])


def test_a_server_that_dies_or_never_starts_shows_its_log(asked, untrained_qwen, tmp_path):
    with open_experiment("sft", config_with(tmp_path, "hardware.memory.judge=0")) as experiment:
        policy, wait = experiment.model(str(untrained_qwen)), experiment.run.wait
        wait(policy.load())
        psutil.Process(asked()["pid"]).kill()
        with pytest.raises(SmartSearchError, match="ended with status 137"):
            wait(policy.load())
        with pytest.raises(SmartSearchError, match="No available memory"):
            wait(
                build.role_model(
                    experiment.config, experiment.pool, str(untrained_qwen), "judge"
                ).load()
            )
