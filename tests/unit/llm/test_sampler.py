import asyncio

import pytest
import torch
from benchmark_rollouts import LockStep
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from smartsearch.agent import _tags as tags
from smartsearch.agent._policy import TokenPolicy
from smartsearch.base._batching import Batcher
from smartsearch.lab._small_model import save_small_model
from smartsearch.llm import SamplingRequest, Tokenizer
from smartsearch.llm import _device as device
from smartsearch.llm._local.decoder import Decoder
from smartsearch.llm._local.kv_cache import PrefixCache
from smartsearch.llm._local.sampler import LocalSampler
from smartsearch.records import Question, Trajectory

from support.commands import built_and_model
from support.records import trajectory
from support.riddles import QUESTIONS


def sample_all(sampler, requests):
    async def gather():
        return await asyncio.gather(*map(sampler.sample, requests))

    return asyncio.run(gather())


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
def test_logprobs_equal_a_plain_forward_pass_whatever_the_batch(architecture, tmp_path):
    folder = str(save_small_model(tmp_path, architecture, extra_logits=500))
    tokenizer = Tokenizer(folder)
    requests = [
        SamplingRequest(tuple(range(10, 12 + 41 * n)), 3 + 5 * (n % 3), temperature=1.0, seed=n)
        for n in range(7)
    ]
    samples = sample_all(LocalSampler(folder, tokenizer, batch_size=3), requests)
    reference = AutoModelForCausalLM.from_pretrained(folder)
    for request, sample in zip(requests, samples, strict=True):
        assert max(sample.ids) < tokenizer.size
        logits = reference(torch.tensor([request.prompt + sample.ids])).logits[0]
        logprobs = logits[len(request.prompt) - 1 : -1, : tokenizer.size].log_softmax(-1)
        expected = logprobs[range(len(sample.ids)), sample.ids].tolist()
        assert sample.logprobs == pytest.approx(expected, abs=1e-4)
    alone = sample_all(LocalSampler(folder, tokenizer, batch_size=1, cache_bytes=0), requests)
    assert [sample.ids for sample in alone] == [sample.ids for sample in samples]


SIZES = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
WINDOW = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 2}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "image_size": 32}
ARCHITECTURES = {
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
    },
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "gpt_oss": WINDOW | EXPERTS,
    "granitemoehybrid": {"layer_types": ["mamba", "attention"], **MAMBA, **EXPERTS},
    "falcon_h1": {"mamba_d_ssm": 128, **MAMBA},
    "phimoe": {"sliding_window": 40, **EXPERTS},
    "gemma3_text": WINDOW,
    "gemma3": WINDOW,
}


def save_architecture(name, tokenizer, folder):
    settings = {"vocab_size": tokenizer.size, **SIZES, **ARCHITECTURES[name]}
    kind = AutoModelForCausalLM
    if name == "gemma3":
        settings = {"text_config": settings, "vision_config": VISION | {"num_attention_heads": 2}}
        kind = AutoModelForImageTextToText
    torch.manual_seed(0)
    kind.from_config(AutoConfig.for_model(name, **settings)).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_hybrid_and_windowed_models_equal_a_plain_forward_pass(name, protocol, tmp_path):
    folder = save_architecture(name, protocol.tokenizer, tmp_path)
    requests = [SamplingRequest(tuple(range(10, 12 + 25 * n)), 12, 1.0, seed=n) for n in range(3)]
    sampler = LocalSampler(folder, protocol.tokenizer)
    reference = AutoModelForCausalLM.from_pretrained(folder)
    for request, sample in zip(requests, sample_all(sampler, requests), strict=True):
        ids = request.prompt + sample.ids
        logprobs = reference(torch.tensor([ids])).logits[0].log_softmax(-1)
        expected = logprobs[range(len(ids) - 1), ids[1:]].tolist()
        assert sample.logprobs == pytest.approx(expected[-len(sample.ids) :], abs=1e-4)
        assert asyncio.run(sampler.prompt_logprobs(ids)) == pytest.approx(expected, abs=1e-4)
    in_bf16 = LocalSampler(folder, protocol.tokenizer, dtype=torch.bfloat16)
    for each in (sampler, in_bf16):
        assert isinstance(each._decoder, Decoder) == name.startswith("gemma3")


@pytest.mark.parametrize("most_tokens", [0, 700, 1500])
def test_long_prompts_run_in_smaller_batches_within_memory(untrained_model, protocol, most_tokens):
    lengths = [5] * 6 + [600, 20, 300, 120, 600, 5, 5]
    requests = [
        SamplingRequest(tuple(range(n, n + length)), 12, temperature=1.0, seed=n)
        for n, length in enumerate(lengths)
    ]
    token_bytes = 2 * 2 * 2 * 16 * 4  # Layers, keys and values, heads, head size, float32.
    model, held = (str(untrained_model), protocol.tokenizer), []
    sampler = LocalSampler(*model, batch_bytes=most_tokens * token_bytes)
    decoder = sampler._decoder
    decoder.model.register_forward_hook(lambda *_: held.append(decoder._slots._store.nbytes))
    bounded, free = sample_all(sampler, requests), sample_all(LocalSampler(*model), requests)
    assert [sample.ids for sample in bounded] == [sample.ids for sample in free]
    assert max(held) <= max(most_tokens, 640) * token_bytes  # The longest must run, if alone.


def test_sampling_stops_at_the_tag_and_follows_the_models_odds(careless_model, protocol):
    prompt = tuple(protocol.context(trajectory(question=QUESTIONS[0])).ids)
    requests = [SamplingRequest(prompt, 40, 1.0, stop=tags.stops(()), seed=n) for n in range(100)]
    sampler = LocalSampler(str(careless_model), protocol.tokenizer)
    texts = [protocol.tokenizer.decode(sample.ids) for sample in sample_all(sampler, requests)]
    assert 8 <= sum(text.endswith("<search>tower</search>") for text in texts) <= 35
    assert 60 <= sum(text.endswith("<search>garden</search>") for text in texts) <= 92
    assert sampler.prefilled_tokens == len(prompt) + 99


def test_greedy_rollouts_equal_those_of_lock_step_generate(careless_model, riddle_settings):
    built, model = built_and_model(careless_model, *riddle_settings)
    asked = [*QUESTIONS, Question("odd", "Which instrument does the author of The Iron Tide play?")]
    starts = [Trajectory.start(question, "test") for question in asked]
    baseline = LockStep(AutoModelForCausalLM.from_pretrained(careless_model), model.tokenizer)
    sampler = model.load_sampler()

    async def both():
        agents = [
            built.agent(TokenPolicy(each, model.renderer, 512, 64)) for each in (baseline, sampler)
        ]
        theirs = await baseline.run_all(agents[0], starts)
        return theirs, await asyncio.gather(*map(agents[1].run, starts))

    theirs, ours = ([[u.tokens.ids for u in t.turns] for t in side] for side in asyncio.run(both()))
    assert ours == theirs
    assert len(ours[0]) == 2
    assert sampler.prefilled_tokens < baseline.prefilled_tokens / 2


def test_guesses_save_passes_and_change_no_token(careless_model, protocol, monkeypatch):
    prompt = tuple(protocol.context(trajectory(question=QUESTIONS[0])).ids)
    requests = [SamplingRequest(prompt, 40, 1.0, stop=tags.stops(()), seed=n) for n in range(20)]

    def sample_and_count():
        sampler, passes = LocalSampler(str(careless_model), protocol.tokenizer, batch_size=2), []
        sampler._decoder.model.register_forward_hook(lambda *_: passes.append(1))
        return [sample.ids for sample in sample_all(sampler, requests)], len(passes)

    guessed, fewer = sample_and_count()
    monkeypatch.setattr("smartsearch.llm._local.decoder._MAX_ROW_WIDTH", 1)
    plain, more = sample_and_count()
    assert guessed == plain
    assert fewer < 0.6 * more


IDS = st.lists(st.sampled_from([1, 2, 256, 257]), min_size=1, max_size=6)


@given(st.lists(IDS), IDS)
def test_the_cache_finds_the_longest_shared_start(held, wanted):
    cache = PrefixCache(2**20)
    for ids in held:
        cache.add(ids, torch.tensor(ids).reshape(1, 1, 1, -1, 1))
    state = cache.longest_prefix(wanted)
    shared = (n for ids in held for n in range(len(ids) + 1) if ids[:n] == wanted[:n])
    longest = wanted[: max(shared, default=0)]
    assert ([] if state is None else state.flatten().tolist()) == longest


def test_new_weights_void_the_cached_prefixes(untrained_model, careless_model, protocol):
    request = SamplingRequest(tuple(range(10, 40)), 5)
    updated = LocalSampler(str(untrained_model), protocol.tokenizer)
    sample_all(updated, [request])
    asyncio.run(
        updated.load_weights(AutoModelForCausalLM.from_pretrained(careless_model).state_dict())
    )
    fresh = LocalSampler(str(careless_model), protocol.tokenizer)
    assert sample_all(updated, [request]) == sample_all(fresh, [request])


def test_a_failed_step_fails_its_waiters_and_the_sampler_lives_on(untrained_model, protocol):
    sampler = LocalSampler(str(untrained_model), protocol.tokenizer)
    with pytest.raises(IndexError):
        sample_all(sampler, [SamplingRequest((10**6,), 2), SamplingRequest((10,), 2)])
    assert sample_all(sampler, [SamplingRequest((10,), 2)])[0].ids


def test_a_batcher_merges_waiting_requests_and_fails_a_bad_one_alone():
    sizes = []

    def invert(numbers):
        sizes.append(len(numbers))
        return [1 / number for number in numbers]

    async def gather():
        batcher = Batcher(invert, batch_size=3)
        return await asyncio.gather(*map(batcher.submit, [1, 2, 4, 0, 5]), return_exceptions=True)

    *first, failed, last = asyncio.run(gather())
    assert (first, last, sizes[0]) == ([1, 0.5, 0.25], 0.2, 3)
    assert isinstance(failed, ZeroDivisionError)


@pytest.mark.parametrize("rows", [0, 1, 8, 33, 64, 65])
@pytest.mark.parametrize("with_bias", [False, True])
@pytest.mark.parametrize("product", [device._by_onednn, device._weight_first])
def test_each_tuned_product_equals_the_usual_one(product, rows, with_bias):
    """Each is called by name, since a processor takes at most one of them."""
    torch.manual_seed(rows)
    inputs, weight, bias = torch.randn(rows, 128), torch.randn(160, 128), torch.randn(160)
    expected = (inputs.double() @ weight.double().t() + bias * with_bias).float()
    for order in (weight.t(), weight.t().contiguous()):
        found = product(inputs, order, bias if with_bias else None)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("with_bias", [False, True])
def test_tuned_products_are_used_and_their_gradients_are_right(with_bias, monkeypatch):
    calls, rows = [], 33
    for name in ("_by_onednn", "_weight_first"):
        usual = getattr(device, name)
        monkeypatch.setattr(device, name, lambda *given, f=usual: calls.append(1) or f(*given))
    if (override := device._speed_up_products.__wrapped__()) is None:
        pytest.skip("this processor has no faster product")
    torch.manual_seed(rows)
    layer, inputs = torch.nn.Linear(128, 160, with_bias), torch.randn(rows, 128)

    def outputs(dtype):
        given = inputs.to(dtype, copy=True).requires_grad_()
        product = layer.to(dtype)(given)
        gradients = torch.autograd.grad(product.square().sum(), [given, *layer.parameters()])
        return [tensor.float() for tensor in (product, *gradients)]

    tuned = outputs(torch.float32)
    override._destroy()
    assert calls
    torch.testing.assert_close(tuned, outputs(torch.float64), atol=1e-4, rtol=1e-4)
