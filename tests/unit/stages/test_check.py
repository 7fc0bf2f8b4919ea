import json
import shutil
from types import SimpleNamespace

import pytest
from filelock import FileLock

from stages._checks import machine as machine_checks
from stages._cli.command import open_experiment
from stages._cli.loading import load_config

from support import endpoints
from support.commands import Built, read_json, refusal, run
from support.records import write_rows


@pytest.fixture
def settings(riddle_settings, untrained_model, tmp_path):
    return [*riddle_settings, f"model.path={untrained_model}", f"run_dir={tmp_path / 'run'}"]


def problems(*overrides):
    config = load_config("check", overrides)
    with open_experiment("check", config, overrides, "reads") as experiment:
        return experiment.preflight(config.stages).problems()


@pytest.fixture
def weightless(untrained_model, tmp_path):
    ignore = shutil.ignore_patterns("*.safetensors")
    return shutil.copytree(untrained_model, tmp_path / "model", ignore=ignore)


def test_a_sound_run_is_described_with_no_weights_and_nothing_written(
    settings, weightless, tmp_path
):
    printed = run("stages.check", *settings, f"model.path={weightless}", cwd=tmp_path)
    assert all(part in printed for part in ("4 train", "hard questions", "No problem was found"))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("command", ["stages.check", "stages.pipeline"])
def test_all_problems_are_listed_at_once(command, settings, server, tmp_path):
    server.respond = lambda _: endpoints.error(401, "who are you?")
    corpus = write_rows(tmp_path / "corpus.jsonl", {"text": "a"}, {"id": 2})
    message = refusal(
        command,
        *settings,
        *server.settings("judge"),
        *(f"data.corpus={corpus}", "data.overlap=refuse", "eval.response_tokens=5000"),
        *("hardware.ranks=3", "hardware.nodes=2", "dpo.train.batch_size=6"),
    )
    for part in (
        "8 problems",
        "4 training or validation questions overlap",
        "corpus.jsonl:2",
        "judge.api_key_env",
        "eval.response_tokens=5000 leaves no room in the 4096",
        "sft.train.batch_size is 2, which does not divide among 6",
        "rl.mini_batch_size x rl.group_size is 8",
        "hardware.ray_address",
        "hardware.on_each_node",
    ):
        assert part in message


def test_a_model_that_would_be_trained_wrongly_is_a_problem(settings, weightless):
    (weightless / "chat_template.jinja").write_text("{{ messages[-1].content }}")
    config = read_json(weightless / "config.json") | {"logits_scaling": 4}
    (weightless / "config.json").write_text(json.dumps(config))
    on_gpu = ("hardware.device=cuda", "hardware.fused_logits=true")
    found = "\n".join(problems(*settings, f"model.path={weightless}", *on_gpu))
    assert "drops or changes the instructions" in found
    assert "Set hardware.fused_logits=false" in found


def test_each_broken_file_is_named(settings, tmp_path):
    broken = write_rows(tmp_path / "eval.jsonl", {"question": "Why?"})
    first, second = problems(*settings, "data.train=missing.jsonl", f"data.eval={broken}")
    assert ("missing.jsonl" in first, "eval.jsonl:1" in second) == (True, True)


def test_an_index_of_another_corpus_is_a_problem(settings, tmp_path):
    index = f"retriever.index={tmp_path / 'index'}"
    Built(load_config("check", [*settings, index])).prepare_search()
    assert not problems(*settings, index)
    other = write_rows(tmp_path / "other.jsonl", {"text": "Something else."})
    assert "was built with the corpus" in problems(*settings, index, f"data.corpus={other}")[0]


def test_a_full_disk_is_a_problem(settings, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    assert "run_dir=" in problems(*settings)[0]


def test_overlapping_questions_can_be_dropped_whatever_their_case(settings, tmp_path):
    held_out = write_rows(tmp_path / "eval.jsonl", {"question": "RIDDLE 2", "answer": "harp"})
    config = load_config("check", [*settings, f"data.eval={held_out}", "data.overlap=drop"])
    assert sorted(q.id for q in Built(config).data().splits.train) == ["r0", "r1", "r3"]


@pytest.mark.parametrize(
    ("overrides", "crowded"),
    [
        ((), []),
        (("hardware=gpu",), []),
        (
            ("correctness=judge",),
            ["policy and the judge and the labeller", "teacher and the judge"],
        ),
        (("judge=teacher",), ["policy and the teacher"]),
        (("rewriter=local", "hardware.memory.policy=0.7"), ["policy and the judge and the judge"]),
    ],
)
def test_servers_that_run_together_must_fit(overrides, crowded):
    found = list(machine_checks.memory_shares(load_config("check", ["+exp=paper", *overrides])))
    assert len(found) == len(crowded)
    assert all(names in problem for names, problem in zip(crowded, found, strict=True))


def test_a_second_run_on_one_folder_is_refused(settings, tmp_path):
    with FileLock(tmp_path / "run/.lock"):
        assert "Another command is using" in refusal("stages.sft", *settings)
