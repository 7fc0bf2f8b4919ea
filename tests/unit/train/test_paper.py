"""`+exp=paper` against the published values, and through each library's own validation."""

import copy
from types import SimpleNamespace

import pytest
from deepspeed.runtime import config as deepspeed_config
from peft import LoraConfig
from transformers.integrations.deepspeed import HfTrainerDeepSpeedConfig, unset_hf_deepspeed_config
from trl import DPOConfig, SFTConfig

from smartsearch.llm import _hardware as hardware_config
from smartsearch.train import _jobs as jobs
from smartsearch.train import _trl_settings as ranks
from smartsearch.train import _trl_settings as trl_settings
from smartsearch.train import _verl_settings as verl_settings
from smartsearch.train._verl_trainer import verl_config
from stages._cli.loading import load_config
from stages._sections import RewardConfig


@pytest.fixture(params=[("gpu", 1), ("gpu4", 4), ("gpu8", 8), ("cluster", 16)], ids=lambda p: p[0])
def paper(request, monkeypatch):
    monkeypatch.setattr(hardware_config, "find_spec", lambda _: True)  # As if flash-attn were here.
    config = load_config("pipeline", ["+exp=paper", f"hardware={request.param[0]}"])
    assert config.hardware.world_size == request.param[1]
    return config


def test_the_models_data_and_constants():
    c = load_config("pipeline", ["+exp=paper"])
    assert c.model.path == c.distill.model == "Qwen/Qwen2.5-3B-Instruct"
    assert (c.judge.kind, c.judge.model, c.judge.max_repeated) == ("student", "Qwen/Qwen3-32B", 1)
    assert "14B-ARPO" in c.teacher.model
    assert "ASearcher-Base" in c.data.train
    assert "wiki-18" in c.data.corpus
    assert (c.retriever.encoder, c.retriever.top_k) == ("intfloat/e5-base-v2", 5)
    assert (c.sft.train.max_tokens, c.dpo.train.max_tokens, c.correct_f1) == (16384, 10000, 0.8)
    assert (c.rl.questions, c.rl.attempts, c.rl.branches) == (2000, 4, 1)
    assert (c.agent.max_searches, c.eval.max_searches, c.eval.response_tokens) == (5, 10, 16384)
    assert c.reward == RewardConfig(True, 0.1, 0.7, 0.3, 0.1)


def validated_by_deepspeed(arguments, world, monkeypatch):
    class OnAllRanks:
        world_size = world

        def __getattr__(self, name):
            return getattr(arguments, name)

    filled = HfTrainerDeepSpeedConfig(copy.deepcopy(ranks.ZERO3))
    unset_hf_deepspeed_config()
    filled.trainer_config_process(OnAllRanks())
    qwen = SimpleNamespace(config=SimpleNamespace(hidden_size=2048))
    filled.trainer_config_finalize(arguments, qwen, 100)
    group = SimpleNamespace(get_rank=lambda: 0, get_world_size=lambda: world)
    monkeypatch.setattr(deepspeed_config, "dist", group)
    return deepspeed_config.DeepSpeedConfig(filled.config)


@pytest.mark.parametrize(("stage", "batch"), [("sft", 64), ("dpo", 32), ("distill", 64)])
def test_trl_and_deepspeed_take_it(paper, stage, batch, tmp_path, monkeypatch):
    preference = jobs.Preference(paper.dpo.beta, paper.dpo.lora_rank) if stage == "dpo" else None
    train = getattr(paper, stage).train
    job = jobs.TrlJob("m", train, paper.hardware, paper.watch, 0, 100, preference)
    given = trl_settings.arguments(job, tmp_path)
    assert (given["deepspeed"], given["use_cpu"]) == (str(tmp_path / ranks.ZERO3_FILE), False)
    kind = DPOConfig if preference else SFTConfig
    theirs = kind(**{**given, "deepspeed": None, "use_cpu": True})
    assert (theirs.learning_rate, theirs.num_train_epochs) == (7e-6, 3)
    assert (theirs.lr_scheduler_type, theirs.get_warmup_steps(100)) == ("cosine", 10)
    assert (theirs.gradient_checkpointing, theirs.report_to) == (True, ["tensorboard"])
    assert paper.hardware.attention == "flash_attention_2"
    engine = validated_by_deepspeed(theirs, paper.hardware.world_size, monkeypatch)
    assert (engine.train_batch_size, engine.zero_optimization_stage) == (batch, 3)
    assert engine.bfloat16_config.enabled
    if preference:
        lora = LoraConfig(**trl_settings.lora(job.adapter_rank))
        assert (theirs.beta, lora.r, lora.target_modules) == (0.1, 8, "all-linear")


def test_verl_takes_it(paper, tmp_path):
    folder, hardware = tmp_path / "a folder, with ü", paper.hardware
    job = jobs.RlJob("m", "run", paper.rl, paper.agent, hardware, paper.watch, 0, [None] * 2000)
    theirs = verl_config(verl_settings.overrides(job, folder))
    actor, rollout = theirs.actor_rollout_ref.actor, theirs.actor_rollout_ref.rollout
    assert (theirs.data.train_batch_size, actor.ppo_mini_batch_size, rollout.n) == (64, 16, 8)
    assert (actor.optim.lr, actor.clip_ratio_low, actor.clip_ratio_high) == (1e-6, 0.2, 0.2)
    assert (actor.use_kl_loss, actor.kl_loss_type, actor.kl_loss_coef) == (
        True,
        "low_var_kl",
        0.001,
    )
    assert (rollout.name, rollout.temperature, rollout.response_length) == ("vllm", 1.0, 8192)
    assert (theirs.algorithm.adv_estimator, theirs.trainer.total_epochs) == ("grpo", 2)
    assert theirs.trainer.n_gpus_per_node * theirs.trainer.nnodes == hardware.world_size
    assert rollout.gpu_memory_utilization == hardware.memory.policy
    assert theirs.data.train_files == str(folder / jobs.EXAMPLES)


def test_wandb_is_used_only_where_a_project_is_named():
    assert jobs.loggers(load_config("rl").watch) == ["tensorboard"]
    named = load_config("rl", ["watch.wandb_project=mine", "watch.tensorboard=false"])
    assert jobs.loggers(named.watch) == ["wandb"]
