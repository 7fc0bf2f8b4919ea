import asyncio

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from smartsearch import SmartSearchError, train
from smartsearch.agent import Model, TokenSequence
from smartsearch.llm import Hardware
from smartsearch.records import Group
from smartsearch.runs._record_file import RecordFile
from smartsearch.train._adapters import merge
from smartsearch.train._trl_settings import lora

from support import models
from support.commands import read_json, run


def weights(folder, dtype):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().float()


def adapt(untrained_model, folder, dtype, size):
    """Saves a base and an adapter, and gives the adapter's exact change."""
    AutoModelForCausalLM.from_pretrained(untrained_model, dtype=dtype).save_pretrained(
        folder / "base"
    )
    torch.manual_seed(0)
    base = AutoModelForCausalLM.from_pretrained(folder / "base", dtype=torch.float32)
    adapted = get_peft_model(base, LoraConfig(**lora(4)))
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=size)
    adapted.save_pretrained(folder / "adapter")
    adapted.merge_and_unload().save_pretrained(folder / "exact")
    return weights(folder / "exact", torch.float32) - weights(folder / "base", torch.float32)


@pytest.mark.parametrize("saved_in", [torch.bfloat16, torch.float32])
def test_a_small_change_survives_being_served_in_bf16(untrained_model, tmp_path, saved_in):
    change = adapt(untrained_model, tmp_path, saved_in, 3e-5)
    merge(str(tmp_path / "base"), tmp_path / "adapter", tmp_path / "merged")

    def kept(name):
        served = weights(tmp_path / name, torch.bfloat16) - weights(
            tmp_path / "base", torch.bfloat16
        )
        return float(served @ change / (change @ change))

    assert kept("merged") == pytest.approx(1, abs=0.05)
    if saved_in is torch.bfloat16:
        assert kept("exact") < 0.5
    else:
        assert torch.equal(*(weights(tmp_path / name, saved_in) for name in ("merged", "exact")))


@pytest.mark.parametrize(("size", "fault"), [(0, "is empty"), (1e-12, "would keep")])
def test_an_export_that_would_lack_its_adapter_is_refused(untrained_model, tmp_path, size, fault):
    adapt(untrained_model, tmp_path, torch.float32, size)
    with pytest.raises(SmartSearchError, match=fault):
        merge(str(tmp_path / "base"), tmp_path / "adapter", tmp_path / "merged")


def test_a_sampler_with_an_adapter_is_the_merged_model(untrained_model, tmp_path):
    adapt(untrained_model, tmp_path, torch.float32, 0.1)
    sampler = Model(untrained_model, Hardware(precision="fp32")).load_sampler()
    adapter, ids = load_file(tmp_path / "adapter/adapter_model.safetensors"), (5, 6, 7, 8)

    async def score(scale):
        await sampler.load_adapter(adapter, scale)
        return await sampler.prompt_logprobs(ids)

    logits = AutoModelForCausalLM.from_pretrained(tmp_path / "exact")(torch.tensor([ids])).logits
    merged = logits[0].log_softmax(-1)[range(3), ids[1:]].tolist()
    assert asyncio.run(score(1)) != pytest.approx(merged, abs=1e-3)
    assert asyncio.run(score(2)) == pytest.approx(merged, abs=1e-4)  # The first has given way.


@pytest.mark.slow
def test_sft_may_train_an_adapter_alone(untrained_model, tmp_path):
    sequence, settings = TokenSequence.completing((5, 6), (7, 8)), train.TrainSettings(1e-2, 8, 1)
    model = Model(untrained_model, Hardware(precision="fp32"))
    trained = train.sft(model, [sequence], tmp_path, settings, lora_rank=4).path
    assert models.loss(trained, sequence) < models.loss(untrained_model, sequence) - 0.1
    before, after = (AutoModelForCausalLM.from_pretrained(m) for m in (untrained_model, trained))
    assert torch.equal(before.lm_head.weight, after.lm_head.weight)


@pytest.mark.soak
def test_rl_samples_from_its_adapter_and_exports_it_merged(
    careless_model, riddle_settings, tmp_path
):
    sizes = ("rl.attempts=0", "rl.batch_size=4", "rl.mini_batch_size=4", "rl.epochs=10")
    method = ("rl.lora_rank=8", "rl.learning_rate=3e-3", "rl.save_every=5", "rl.draws=pass_rate")
    run(
        "stages.rl",
        *riddle_settings,
        *sizes,
        *method,
        f"model.path={careless_model}",
        f"run_dir={tmp_path}",
    )
    groups = list(RecordFile(tmp_path / "rl/training/groups.jsonl", Group))

    def solved(steps):
        fresh = [
            m for g in groups if g.step in steps for m in g.members if not m.trajectory.parent_id
        ]
        return sum(member.correct for member in fresh) / len(fresh)

    assert solved({1, 2}) < 0.5 < 0.8 < solved({9, 10})
    assert read_json(tmp_path / "metrics.json")["rl"]["em"] == 1
    before, after = (
        AutoModelForCausalLM.from_pretrained(m) for m in (careless_model, tmp_path / "rl/model")
    )
    assert torch.equal(before.lm_head.weight, after.lm_head.weight)
