"""What needs no vLLM. `tests/e2e/test_real_vllm.py` has the rest."""

import asyncio

import pytest

from smartsearch.base import SmartSearchError
from smartsearch.llm import Hardware, SamplingRequest, Shape, Tokenizer
from smartsearch.llm._vllm import VllmSampler, VllmServer
from stages._cli.loading import load_config


def test_the_context_is_counted_before_the_server_is_asked(untrained_qwen):
    sampler = VllmSampler(None, tokenizer := Tokenizer(str(untrained_qwen)), 4096, 1024)
    body = sampler.body(SamplingRequest((5,) * 4094, 10))
    assert body["max_tokens"] == 2
    assert sorted(map(int, body["logit_bias"])) == list(range(tokenizer.size, 1024))
    with pytest.raises(SmartSearchError, match="fills the model's context of 4096"):
        sampler.body(SamplingRequest((5,) * 4096, 10))


def test_a_server_that_cannot_start_shows_its_log(tmp_path):
    server = VllmServer("model", {"no-such-flag": 1}, tmp_path / "log")
    with pytest.raises(SmartSearchError, match=r"No module named 'vllm'|no-such-flag"):
        asyncio.run(server.complete({}))
    server.close()


def test_a_large_model_is_split_and_a_small_one_copied():
    hardware = load_config("sft", ["hardware=gpu8", "hardware.tensor_parallel=2"]).hardware
    uses = ("policy", "judge", "teacher", "labeller")
    shape = Shape(num_attention_heads=16, num_key_value_heads=2)
    assert [hardware.gpus_per_copy(use, shape) for use in uses] == [2, 1, 8, 8]
    on_cpu = load_config("sft", ["+exp=iris", "hardware=cpu"]).hardware
    assert on_cpu.gpus_per_copy("policy", shape) == 1


@pytest.mark.parametrize(
    ("heads", "key_heads", "gpus", "split"),
    [(28, 4, 8, 4), (40, 8, 8, 8), (40, 10, 8, 2), (24, 8, 6, 2), (9, 3, 8, 1), (12, 0, 8, 4)],
)
def test_a_model_is_split_only_as_its_heads_allow(heads, key_heads, gpus, split):
    shape = Shape(num_attention_heads=heads, num_key_value_heads=key_heads)
    hardware = Hardware(ranks=gpus, tensor_parallel=gpus)
    assert [hardware.gpus_per_copy(use, shape) for use in ("teacher", "policy")] == [split, split]
