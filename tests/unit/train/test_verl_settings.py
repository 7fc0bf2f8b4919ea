"""What verl and its vLLM are told of a model, through verl's own config."""

import asyncio
import json
import math
from types import SimpleNamespace

import pytest

from smartsearch import SmartSearchError, train
from smartsearch.agent import Limits, Model
from smartsearch.llm import Hardware, Shape, model_shape
from smartsearch.llm import _hardware as hardware_config
from smartsearch.train import _jobs as jobs
from smartsearch.train import _verl_trainer as verl_trainer
from smartsearch.train._verl_sampler import SESSION, VerlSampler
from smartsearch.train._verl_settings import overrides
from smartsearch.train._verl_trainer import verl_config

from support.records import QUESTION


def job(shape, longest_context=0, **hardware):
    settings = (jobs.GrpoSettings(lora_rank=8), Limits(), Hardware(device="cuda", **hardware))
    watch = jobs.MonitoringSettings()
    return jobs.RlJob("m", "run", *settings, watch, 0, [QUESTION] * 64, (), shape, longest_context)


@pytest.mark.parametrize(
    ("positions", "longest_context", "window"),
    [(131072, 18432, 18432), (131072, 4000, 10240), (8192, 18432, 8192), (0, 18432, 18432)],
)
def test_the_samplers_context_is_what_the_limits_need(positions, longest_context, window):
    assert job(Shape(max_position_embeddings=positions), longest_context).window == window


@pytest.mark.parametrize(("is_hybrid", "prefill"), [(False, 1024), (True, 4096)])
def test_verl_is_told_of_the_model(is_hybrid, prefill, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware_config, "find_spec", lambda _: True)  # As if flash-attn were here.
    monkeypatch.setattr(verl_trainer, "validate_config", lambda *_: None)  # For LoRA it needs vLLM.
    shape = Shape(num_attention_heads=28, num_key_value_heads=4, is_hybrid=is_hybrid)
    on_gpus = job(shape, 18432, ranks=8, tensor_parallel=8, flash_attention=True)
    theirs = verl_config(overrides(on_gpus, tmp_path)).actor_rollout_ref
    assert (theirs.rollout.max_model_len, theirs.rollout.tensor_model_parallel_size) == (18432, 4)
    flags = {"language_model_only": True, "long_prefill_token_threshold": prefill}
    assert theirs.rollout.engine_kwargs.vllm == flags
    assert theirs.model.use_remove_padding != is_hybrid
    assert theirs.actor.fsdp_config.model_dtype == "fp32"
    assert theirs.model.external_lib[-1].endswith(".frozen_in_bf16")


@pytest.mark.parametrize(
    ("config", "rescales"),
    [
        ({"logits_scaling": 4}, True),
        ({"logit_scale": 0.0625}, True),
        ({"text_config": {"final_logit_softcapping": 30.0}}, True),
        ({"logits_scaling": 1.0, "final_logit_softcapping": None}, False),
    ],
)
def test_fused_logits_are_refused_where_a_model_rescales_them(config, rescales, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert model_shape(str(tmp_path)).rescales_logits == rescales
    if rescales:
        model = Model(tmp_path, Hardware(device="cuda", fused_logits=True))
        with pytest.raises(SmartSearchError, match=r"hardware\.fused_logits=false"):
            train.grpo(model, [QUESTION], None, tmp_path / "run")


def test_a_context_that_overfills_the_window_is_scored_by_its_end():
    async def generate(_, prompt_ids, sampling_params):
        assert len(prompt_ids) + sampling_params["max_tokens"] <= 4
        rows = [[-token] for token in (*prompt_ids[1:], 0)]
        return SimpleNamespace(extra_fields={"prompt_logprobs": rows})

    async def score(ids):
        SESSION.set(("test", set()))
        sampler = VerlSampler(None, False, 4, SimpleNamespace(generate=generate))
        return await sampler.prompt_logprobs(ids)

    assert asyncio.run(score((1, 2, 3))) == [-2, -3]
    expected = [math.nan, math.nan, -4, -5]
    assert asyncio.run(score((1, 2, 3, 4, 5))) == pytest.approx(expected, nan_ok=True)
