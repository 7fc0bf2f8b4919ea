import re
from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM

from smartsearch.base import SmartSearchError
from smartsearch.records import Group
from smartsearch.runs._record_file import RecordFile
from smartsearch.train import _jobs as jobs
from smartsearch.train._checkpoints import Checkpoints
from smartsearch.train._jobs import Schedule
from smartsearch.train._ray_guard import private_ray_environment
from smartsearch.train._rl_metrics import LOGPROB_GAP
from stages._cli.loading import load_config

from support import gradient_probe
from support.commands import PYTHONPATH, read_json, read_json_lines, refusal, run

PLUGINS = [
    "smartsearch.train._verl_plugin.without_trl",
    "smartsearch.train._verl_plugin.cpu_backend",
    "support.gradient_probe",
]


@pytest.fixture(scope="module")
def rl_run(careless_model, riddle_settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rl")
    printed = run(
        "stages.rl",
        *riddle_settings,
        f"model.path={careless_model}",
        f"run_dir={folder}",
        *("rl.attempts=1", "rl.batch_size=8", "rl.mini_batch_size=8", "rl.epochs=10"),
        *("rl.learning_rate=4e-4", "hardware.ranks=2", "rl.save_every=4", "rl.valid_questions=4"),
        riddle_settings[2].replace("data.eval=", "data.valid="),
        f'rl.verl=["actor_rollout_ref.model.external_lib=[{",".join(PLUGINS)}]"]',
        env={
            "GRADIENT_PROBE": str(folder / "probe.jsonl"),
            "PYTHONPATH": PYTHONPATH,
        },
    )
    return folder, printed, list(RecordFile(folder / "rl/training" / jobs.GROUPS, Group))


@pytest.mark.slow
def test_the_policys_own_reward_rises_through_verl(rl_run):
    folder, _, groups = rl_run

    def fresh_reward(steps):
        scored = (zip(g.members, g.rewards, strict=True) for g in groups if g.step in steps)
        return fmean(r.total for pairs in scored for m, r in pairs if not m.trajectory.parent_id)

    assert fresh_reward({1}) < 0.6
    assert fresh_reward({7, 8, 9, 10}) > 0.85
    assert read_json(folder / "metrics.json")["rl"]["em"] == 1
    assert AutoModelForCausalLM.from_pretrained(folder / "rl/model").num_parameters()


@pytest.mark.slow
def test_verl_trains_on_our_rewards(rl_run):
    folder, printed, groups = rl_run
    assert "the batch shrinks from 8" in printed
    assert any(member.trajectory.parent_id for member in groups[0].members)
    history = jobs.read_history(folder / "rl/training")
    assert [row["step"] for row in history] == list(range(1, 11))
    for row in history:
        ours = fmean(r.total for g in groups if g.step == row["step"] for r in g.rewards)
        assert row["data"]["critic/score/mean"] == pytest.approx(ours, abs=1e-5)


@pytest.mark.slow
def test_the_samplers_logprobs_stay_the_trainers_as_the_weights_move(rl_run):
    history = [row["data"] for row in jobs.read_history(rl_run[0] / "rl/training")]
    assert max(row[LOGPROB_GAP] for row in history) < 0.02


@pytest.mark.soak
def test_a_sampler_that_never_gets_the_adapter_stops_rl(careless_model, riddle_settings, tmp_path):
    plugins = ",".join([*PLUGINS[:2], "support.deaf_sampler"])
    message = refusal(
        "stages.rl",
        *riddle_settings,
        *(f"model.path={careless_model}", f"run_dir={tmp_path}", "rl.attempts=0", "rl.epochs=20"),
        *("rl.lora_rank=8", "rl.learning_rate=3e-3"),
        f'rl.verl=["actor_rollout_ref.model.external_lib=[{plugins}]"]',
        env={"PYTHONPATH": PYTHONPATH},
    )
    assert "may not have received the trained weights" in " ".join(message.split())
    assert jobs.read_history(tmp_path / "rl/training.partial")[0]["data"][LOGPROB_GAP] < 0.02
    assert not (tmp_path / "rl/model").exists()


@pytest.mark.slow
def test_a_group_with_no_signal_gives_its_place_to_another_until_the_refills_run_out(rl_run):
    folder, _, groups = rl_run
    assert all(group.has_signal or len(group.passed_over) == 2 for group in groups)
    assert {len(group.passed_over) for group in groups} >= {0, 2}
    assert Counter(group.step for group in groups) == Counter(
        list(range(1, 11)) * (len(groups) // 10)
    )
    dropped = read_json(folder / "rl/funnels.json")["groups"]["dropped"]
    assert dropped["replaced for having no signal"] == sum(len(g.passed_over) for g in groups)


@pytest.mark.slow
def test_rl_has_a_gradient_at_the_policys_tokens_alone(rl_run, protocol):
    folder, _, groups = rl_run
    masks = {}
    for member in (member for group in groups for member in group.members):
        (sequence,) = protocol.training_sequences(member.trajectory)
        masks[tuple(sequence.ids)] = sequence.mask
    texts = set()
    for ids, touched in read_json_lines(folder / "probe.jsonl"):
        mask = masks[max((k for k in masks if tuple(ids[: len(k)]) == k), key=len)]
        assert all(mask[position + 1] for position, hit in enumerate(touched) if hit)
        texts.add(gradient_probe.trained_text(protocol.tokenizer, ids, touched))
    assert (
        "I need more.</think><search>tower</search>"
        "<think>I have it.</think><answer>\\boxed{harp}</answer><|im_end|>"
    ) in texts


@pytest.mark.slow
def test_rl_is_watched_and_validated_and_exports_its_best(rl_run):
    folder, _, _ = rl_run
    board = EventAccumulator(str(folder / "tensorboard/rl")).Reload()
    assert {
        *("reward/total", "reward/outcome", "reward/process", "reward/format", "actor/entropy"),
        *("rollouts/good_query_rate", "rollouts/valid_format", "groups/no_signal", "actor/kl_loss"),
        *("groups/branch_win_rate", "timing_s/rollouts", "timing_s/update_actor"),
    } <= set(board.Tags()["scalars"])
    scores = {event.step: event.value for event in board.Scalars("valid/f1")}
    assert list(scores) == [4, 8, 10]
    best = Checkpoints(folder / "rl/training").kept.best
    assert best == max(scores, key=lambda step: (scores[step], step))


@pytest.mark.slow
def test_a_collapse_stops_rl_and_names_a_checkpoint_that_loads(
    careless_model, riddle_settings, tmp_path
):
    message = refusal(
        "stages.rl",
        *riddle_settings,
        *(f"model.path={careless_model}", f"run_dir={tmp_path}", "rl.epochs=40", "rl.save_every=1"),
        *("rl.learning_rate=0.3", "watch.collapse_steps=2", "watch.max_logprob_gap=null"),
        'rl.verl=["actor_rollout_ref.actor.optim.lr_warmup_steps=8"]',
    )
    assert "fell from" in message
    path, step = re.search(r"last good checkpoint is (.*) \(step (\d+)\)", message).groups()
    assert AutoModelForCausalLM.from_pretrained(path).num_parameters()
    history = jobs.read_history(tmp_path / "rl/training.partial")
    assert history[int(step)]["data"]["rollouts/valid_format"] > 0.25
    assert not (tmp_path / "rl/model").exists()


@pytest.mark.parametrize(
    ("questions", "expected"),
    [(2000, Schedule(64, 16, 62, 16)), (20, Schedule(20, 10, 2, 0)), (1, Schedule(1, 1, 2, 0))],
)
def test_the_batch_shrinks_to_the_hard_questions(questions, expected):
    assert Schedule.plan(load_config("rl").rl, questions) == expected


def test_a_shrunken_batch_still_divides_among_the_ranks():
    settings = load_config("rl").rl
    assert Schedule.plan(settings, 7, ranks=16) == Schedule(6, 6, 2, 1)
    with pytest.raises(SmartSearchError, match="do not divide among 16"):
        Schedule.plan(settings, 1, ranks=16)


def test_ray_gets_a_private_home_and_keeps_the_users_caches(monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    with private_ray_environment() as environment:
        home = Path(environment["HOME"])
        assert (home / "ray_bootstrap_config.yaml").read_text().strip() == "{}"
    assert not home.exists()
    assert environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert environment["XDG_CACHE_HOME"] == str(Path.home() / ".cache")
