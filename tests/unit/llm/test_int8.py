"""A frozen model's linear layers in 8-bit integers."""

import asyncio

import pytest
import torch
from msgspec.structs import replace

from smartsearch.agent import Model, Serving
from smartsearch.llm import Hardware, SamplingRequest, model_shape
from smartsearch.llm._checkpoints import Shape
from smartsearch.llm._local import int8
from smartsearch.llm._local.decoder import Decoder

from support.families import FAMILIES, ROWS

THREE_BILLION = Shape(128256, 2048, 11008, 36, num_attention_heads=16, num_key_value_heads=4)
pytestmark = pytest.mark.skipif(not int8.suits(THREE_BILLION), reason="needs an x86 CPU")


def error_of(layer, inputs):
    """The length of each token's error, as a share of the length of its true output."""
    with torch.no_grad():
        expected, found = layer(inputs), int8.Int8Linear(layer)(inputs)
    assert found.shape == expected.shape
    return (found - expected).norm(dim=-1) / expected.norm(dim=-1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("has_bias", [False, True])
def test_each_token_is_precise_whatever_the_size_of_the_others(seed, has_bias):
    torch.manual_seed(seed)
    layer = torch.nn.Linear(192, 300, bias=has_bias)
    inputs = torch.randn(2, 5, 192) * torch.logspace(-3, 3, 5)[:, None]
    assert error_of(layer, inputs).max() < 0.03


def test_a_huge_channel_leaves_the_others_their_digits():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 64, bias=False), torch.randn(8, 256)
    inputs[:, 7] = 100
    layer.weight.data[:, 7] = 0  # So the output rests on the small channels alone.
    # Without the rotation, they would be rounded to multiples of 1.6, with an error of 0.45.
    assert error_of(layer, inputs).mean() < 0.15


def test_the_largest_products_do_not_overflow_and_zeros_stay_zeros():
    layer = torch.nn.Linear(64, 16, bias=False)
    one_channel = torch.eye(64)[:1]  # Rotated, all of its values are the largest.
    layer.weight.data[:] = one_channel
    outputs = int8.Int8Linear(layer)(torch.cat([one_channel, 0 * one_channel]))
    assert outputs.tolist() == [pytest.approx([1] * 16, abs=1e-4), [0] * 16]


def test_only_a_large_dense_model_suits_it():
    assert not int8.suits(replace(THREE_BILLION, num_hidden_layers=4))
    assert not int8.suits(replace(THREE_BILLION, num_experts=8))
    assert not int8.suits(replace(THREE_BILLION, is_hybrid=True))


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(int8, "_LEAST_PARAMETERS", 0)
    monkeypatch.setattr(int8, "_BLOCK", 16)
    int8._hadamard.cache_clear()
    yield
    int8._hadamard.cache_clear()


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_judge_of_each_family_stays_close_to_fp32(family, untrained_model, tmp_path, any_size):
    folder = str(family.save(tmp_path, untrained_model))
    judge = Model(folder, serving=Serving("judge")).load_sampler()
    exact = Model(folder, Hardware(precision="fp32"), serving=Serving("judge")).load_sampler()
    assert exact.dtype == torch.float32
    if model_shape(folder).is_hybrid:
        assert judge.dtype != torch.int8
        return
    assert judge.dtype == torch.int8
    assert isinstance(judge._decoder, Decoder)
    prompt = tuple(ROWS[-1])
    sample = asyncio.run(judge.sample(SamplingRequest(prompt, 6, temperature=1.0)))
    expected = asyncio.run(exact.prompt_logprobs(prompt + sample.ids))[len(prompt) - 1 :]
    assert sample.logprobs == pytest.approx(expected, abs=0.05)
    assert sample.logprobs != pytest.approx(expected, abs=1e-6)


def test_a_policy_is_never_rounded_since_its_log_probs_are_trained_on(untrained_model, any_size):
    assert Model(untrained_model).load_sampler().dtype != torch.int8
