"""Real ZeRO-3 on two gloo ranks, against the same job in one process."""

import math
import random

import msgspec
import pytest
import torch
from transformers import AutoModelForCausalLM

from smartsearch.agent import TokenSequence
from smartsearch.base import SmartSearchError
from smartsearch.runs._stored import write_json
from smartsearch.train import _jobs as jobs
from smartsearch.train import _trl_settings as ranks
from smartsearch.train import _trl_trainers as trl_trainers
from smartsearch.train._checkpoints import Checkpoints
from smartsearch.train._launch import supervise
from smartsearch.train._ray_guard import LOOPBACK
from smartsearch.train._trl import DpoExample, SftExample
from stages._cli.loading import load_config

pytestmark = pytest.mark.slow
PREFERENCE = jobs.Preference(0.1, 8)
# Two "nodes" on this machine, as srun would start them.
TWO_NODES = 'NODE_RANK=1 "$@" & NODE_RANK=0 "$@" && wait $!'


def examples(preference):
    chance = random.Random(0)

    def side():
        ids = chance.choices(range(3, 900), k=chance.randrange(12, 30))
        return ids, [0] * 5 + [1] * (len(ids) - 5)

    if preference:
        return [DpoExample(*side(), *side()) for _ in range(8)]
    return [
        SftExample.of(TokenSequence.completing(ids[:5], ids[5:]))
        for ids, _ in (side() for _ in range(8))
    ]


def write_job(folder, model, preference, *overrides):
    settings = ("sft.train.batch_size=4", "sft.train.learning_rate=1e-3", "watch.save_every=2")
    settings += ("hardware.precision=fp32", "hardware.micro_batch_size=1")
    settings += ("hardware.gradient_checkpointing=true", "watch.tensorboard=false")
    config = load_config("sft", [*settings, *overrides])
    job = jobs.TrlJob(str(model), config.sft.train, config.hardware, config.watch, 0, 6, preference)
    folder.mkdir(exist_ok=True)
    write_json(folder / jobs.JOB, job)
    (folder / jobs.EXAMPLES).write_bytes(msgspec.json.Encoder().encode_lines(examples(preference)))
    return job


def weights(folder):
    model = AutoModelForCausalLM.from_pretrained(folder)
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


def assert_same_training(start, ours, reference):
    moved = (weights(reference / jobs.EXPORT) - weights(start)).norm()
    assert (weights(ours / jobs.EXPORT) - weights(reference / jobs.EXPORT)).norm() < 0.01 * moved
    losses = ([row["data"]["loss"] for row in jobs.read_history(f)] for f in (ours, reference))
    assert next(losses) == pytest.approx(next(losses), abs=1e-3)


@pytest.mark.parametrize(
    ("preference", "layout"),
    [(None, "hardware.ranks=2"), (PREFERENCE, "hardware.nodes=2")],
    ids=["SFT on one node", "DPO on two"],
)
def test_zero3_exports_what_one_process_does(
    preference, layout, untrained_qwen, tmp_path, monkeypatch
):
    alone, sharded = tmp_path / "alone", tmp_path / "sharded"
    write_job(alone, untrained_qwen, preference)
    trl_trainers.train_and_export(alone)

    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    job = write_job(sharded, untrained_qwen, preference, layout)
    hardware = msgspec.structs.replace(job.hardware, on_each_node=("bash", "-c", TWO_NODES, "-"))
    command, environment = ranks.launch(sharded, hardware)
    supervise("test", command, sharded, 6, environment)
    assert len(list(Checkpoints(sharded).folder(4).glob("*/zero_pp_rank_*_model_states.pt"))) == 2
    assert_same_training(untrained_qwen, sharded, alone)


@pytest.mark.parametrize("preference", [None, PREFERENCE], ids=["SFT", "DPO"])
def test_a_diverged_run_keeps_its_checkpoint_and_resumes_to_the_same_model(
    preference, untrained_qwen, tmp_path, monkeypatch
):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    for folder in (whole, broken):
        write_job(folder, untrained_qwen, preference)
    trl_trainers.train_and_export(whole)

    def diverge(self, _, state, __, model, **___):
        if state.global_step == 3:
            next(model.parameters()).data.fill_(math.nan)

    with monkeypatch.context() as patch:
        patch.setattr(trl_trainers._HistoryCallback, "on_step_begin", diverge)
        with pytest.raises(SmartSearchError, match="step 4 is not finite"):
            trl_trainers.train_and_export(broken)
    assert (Checkpoints(broken).kept.last, Checkpoints(broken).kept.good) == (2, 2)
    Checkpoints(broken).rewind()
    trl_trainers.train_and_export(broken)
    assert_same_training(untrained_qwen, broken, whole)
