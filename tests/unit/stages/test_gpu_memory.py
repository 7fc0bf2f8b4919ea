import json

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from smartsearch.llm._checkpoints import Shape, model_shape, trained_class
from stages._checks import machine
from stages._cli.loading import load_config

# From each model's published config.
QWEN3 = {"vocab_size": 151936, "hidden_size": 5120, "num_key_value_heads": 8, "head_dim": 128}
SHAPES = {
    "3B": Shape(151936, 2048, 11008, 36, 32768, 16, 2, tie_word_embeddings=True),
    "14B": Shape(**QWEN3, intermediate_size=17408, num_hidden_layers=40, num_attention_heads=40),
    "32B": Shape(**QWEN3, intermediate_size=25600, num_hidden_layers=64, num_attention_heads=64),
    "35B": Shape(248320, 2048, 0, 40, 262144, 16, 2, 256, 256, 0, 512, 4),
}


def problems(*overrides):
    config = load_config("check", overrides)

    def shape_of(name):
        return SHAPES[next(part for part in name.split("-") if part in SHAPES)]

    stages = (*["judge"] * config.lacks_student, *config.stages)
    return list(
        machine.gpu_memory(machine.memory_needs(config, stages, config.model.path, shape_of))
    )


@pytest.fixture(autouse=True)
def _no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)


@pytest.mark.parametrize(
    "overrides",
    [
        *(("+exp=paper", f"hardware={h}") for h in ("gpu", "gpu4", "gpu8", "cluster")),
        ("+exp=lora_3b",),
        ("+exp=iris",),
    ],
)
def test_each_preset_fits(overrides):
    assert problems(*overrides) == []


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        (("+exp=iris", "hardware.tensor_parallel=1"), ["as the policy"]),
        (("+exp=iris", "hardware.fused_logits=false"), ["Training rl"]),
        (("+exp=lora_3b", "rl.lora_rank=0"), ["Training rl", "Sampling in rl"]),
        (("+exp=lora_3b", "sft.lora_rank=0"), ["set sft.lora_rank"]),
        (("+exp=paper", "hardware=gpu", "hardware.memory.labeller=0.7"), ["32B as the labeller"]),
    ],
)
def test_what_cannot_fit_is_named(overrides, named):
    found = problems(*overrides)
    assert len(found) == len(named)
    assert all(name in problem for name, problem in zip(named, found, strict=True))


@pytest.mark.parametrize("kind", ["llama", "qwen2", "qwen3", "qwen3_moe", "mixtral", "qwen3_5_moe"])
def test_parameters_are_counted_from_the_config(kind, tmp_path):
    (config := AutoConfig.for_model(kind)).save_pretrained(tmp_path)
    with torch.device("meta"):
        counted = AutoModelForCausalLM.from_config(config.get_text_config()).num_parameters()
    assert model_shape(str(tmp_path)).parameters == pytest.approx(counted, rel=0.05)
    has_images = "vision_config" in json.loads((tmp_path / "config.json").read_text())
    assert ("Image" in trained_class(str(tmp_path))) == has_images == (kind == "qwen3_5_moe")
