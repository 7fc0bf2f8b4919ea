"""A prefix tree gives a model's own log-probs and gradients, or says that it does not suit."""

import random

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from smartsearch.train._prefix_tree import MODEL_TYPES, PrefixTree

from support.commands import PYTHONPATH, read_json_lines, run

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "pad_token_id": 0,
}


def tiny_config(model_type="llama", **changes):
    return AutoConfig.for_model(model_type, attn_implementation="sdpa", **SIZES, **changes)


def random_group(seed, shared=40):
    """Return rows with one start, and their wanted positions. Two are equal, and one wants none."""
    draw = random.Random(seed)
    start = draw.choices(range(50), k=shared)
    rows = [start + draw.choices(range(3), k=draw.randint(2, 6)) for _ in range(6)]
    rows += [rows[0], [1] * 20]
    wanted = [[5, *range(shared - 1, len(row) - 1)] for row in rows[:-1]]
    return rows, [*wanted, []]


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_a_tree_gives_the_logprobs_and_gradients_of_its_rows(model_type):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(tiny_config(model_type, initializer_range=0.2))
    rows, wanted = random_group(seed=MODEL_TYPES.index(model_type))
    pairs = list(zip(rows, wanted, strict=True))
    labels = [row[n + 1] for row, positions in pairs for n in positions]
    weights = torch.randn(len(labels))

    def results(logits):
        logprobs = logits.log_softmax(-1)[range(len(labels)), labels]
        return logprobs, torch.autograd.grad((logprobs * weights).mean(), model.parameters())

    plain = [model(torch.tensor([row])).logits[0, positions] for row, positions in pairs]
    tree = PrefixTree(rows, wanted)
    assert tree.suits(model.config)
    packed = model(**tree.model_inputs(), use_cache=False).logits[0]
    torch.testing.assert_close(results(packed), results(torch.cat(plain)), atol=2e-5, rtol=1e-4)


def test_a_tree_holds_shared_tokens_once_and_nothing_unwanted():
    tree = PrefixTree([[1, 2, 3, 4], [1, 2, 5, 3, 6], [7, 7]], [[1, 2], [3], []])
    assert tree.tokens == [1, 2, 3, 5, 3]


@pytest.mark.parametrize(
    ("model_type", "changes"),
    [
        ("mistral", {"sliding_window": 16}),
        ("lfm2", {}),
        ("mamba", {}),
        ("qwen3_next", {}),
        ("llama", {"attention_dropout": 0.1}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}),
    ],
)
def test_a_tree_does_not_suit_a_model_that_would_misread_it(model_type, changes):
    assert not PrefixTree(*random_group(seed=0)).suits(tiny_config(model_type, **changes))


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        ([[n] * 20 for n in range(8)], [[18]] * 8),
        ([[1] * 5000] * 8, [[4998]] * 8),
        ([[1] * 20] * 8, [[]] * 8),
    ],
    ids=["nothing shared", "too long", "only padding"],
)
def test_a_tree_does_not_suit_rows_for_which_it_does_not_pay(rows, wanted):
    assert not PrefixTree(rows, wanted).suits(tiny_config())


@pytest.mark.slow
def test_verl_gets_the_same_logprobs_from_trees(careless_model, riddle_settings, tmp_path):
    plugins = "smartsearch.train._verl_plugin.without_trl,support.tree_probe"
    run(
        "stages.rl",
        *riddle_settings,
        *(f"model.path={careless_model}", f"run_dir={tmp_path}", "rl.attempts=1", "rl.epochs=1"),
        *("rl.batch_size=4", "rl.mini_batch_size=2", "rl.group_size=8", "rl.lora_rank=4"),
        *("hardware.ranks=2", "hardware.micro_batch_size=8", "hardware.precision=fp32"),
        "hardware.gradient_checkpointing=true",
        f'rl.verl=["actor_rollout_ref.model.external_lib=[{plugins}]",'
        '"actor_rollout_ref.rollout.temperature=0.7"]',
        env={"TREE_PROBE": str(tmp_path / "probe.jsonl"), "PYTHONPATH": PYTHONPATH},
    )
    passes = read_json_lines(tmp_path / "probe.jsonl")
    assert {each["is_update"] for each in passes if each["is_tree"]} == {True, False}
    assert max(each["gap"] for each in passes) < 1e-3


@pytest.mark.slow
def test_a_groups_rows_become_neighbours_and_groups_with_extra_rows_go_last():
    from smartsearch.train._verl_trainer import order_by_group

    keys = ["a_0_0", "b_0_0", "a_0_1", "c_0_0", "b_1_0", "a_1_0", "c_1_0", "pad_0_0"]
    assert order_by_group(keys, group_size=2) == [1, 4, 3, 6, 0, 2, 5, 7]
