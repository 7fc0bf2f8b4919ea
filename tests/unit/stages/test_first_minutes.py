import json
import shlex
import sys
import time
from importlib import import_module
from importlib.metadata import version
from typing import get_args, get_type_hints

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from smartsearch.base import SmartSearchError
from smartsearch.base import _console as console
from stages._cli.catalog import COMMANDS
from stages._cli.loading import load_config
from stages._cli.overrides import CONF, quote_text, require_known
from stages._config import CONFIG_OF_COMMAND

from support.commands import attempt, refusal, run
from support.records import write_rows

NAMES = st.lists(st.sampled_from([*"a1,&=() #'问", ".5"]), min_size=1).map("".join)


def test_the_list_names_every_command_both_ways():
    listed = run("stages").splitlines()
    shared = {"common", "llm", "methods"}
    assert {path.stem for path in CONF.glob("*.yaml")} - shared == set(COMMANDS)
    for command in COMMANDS.values():
        assert sum(line.split()[:2] == [command.name, command.module] for line in listed) == 1
    assert "Did you mean evaluate?" in refusal("stages", "evalute")


@pytest.mark.parametrize("command", COMMANDS.values(), ids=list(COMMANDS))
def test_help_is_short_and_its_example_and_keys_are_real(command):
    assert len(command.help().splitlines()) <= 60
    assert f"python -m {command.module} " in command.help()
    load_config(command.name, shlex.split(command.example))
    require_known([f"{key}=null" for key in command.keys.split()])
    if command.then:
        module = shlex.split(command.next_step("a b", ["x=1"]))[2]
        assert module in {other.module for other in COMMANDS.values()}


@pytest.mark.parametrize(
    ("started", "on_path", "typed"),
    [
        (["python", "-m", "stages.sft"], True, "python -m stages.dpo"),
        (["/my env/python", "-m", "stages"], False, "'/my env/python' -m stages.dpo"),
        (["python", "{bin}/smartsearch", "sft"], True, "smartsearch dpo"),
        (["python", "{bin}/smartsearch", "sft"], False, "{bin}/smartsearch dpo"),
    ],
)
def test_the_next_command_runs_as_it_is_printed(started, on_path, typed, tmp_path, monkeypatch):
    (tmp_path / "smartsearch").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "other" if not on_path else tmp_path))
    monkeypatch.setattr(sys, "orig_argv", [word.format(bin=tmp_path) for word in started])
    assert COMMANDS["sft"].next_step("run", ["x=a b"]) == f"{typed.format(bin=tmp_path)} 'x=a b'"


def test_both_ways_give_the_same_help_and_the_whole_config():
    assert run("stages", "grade", "--help") == run("judge.grade", "traces=x", "-h")
    assert "min_kappa:" in run("stages", "agreement", "--cfg", "job")


@pytest.mark.parametrize(
    ("typed", "remedy"),
    [
        ("retriever.topk=3", "Did you mean retriever.top_k?"),
        ("+retriever.topk=3", "Did you mean retriever.top_k?"),
        ("top_k=3", "Did you mean retriever.top_k?"),
        ("sft.epochs=2", "Did you mean sft.train.epochs?"),
        ("retreiver=bm25", "Did you mean retriever?"),
        ("retriever=bm52", "Did you mean retriever=bm25?"),
        ("+exp=quikstart", "Did you mean +exp=quickstart?"),
        ("exp=lab", "did you mean +exp=lab?"),
        ("log.jsonl", "not of the form key=value"),
    ],
)
def test_a_slip_gets_its_remedy(typed, remedy):
    with pytest.raises(SmartSearchError) as caught:
        load_config("sft", [typed])
    assert remedy in str(caught.value)


@settings(max_examples=10)
@given(NAMES.filter(lambda name: name.strip() == name and name[0] != "'"))
def test_a_name_reaches_the_config_as_typed(name):
    config = load_config(
        "sft", [f"{key}={name}" for key in ("run_dir", "data.train", "+data.sets.a")]
    )
    assert config.run_dir == config.data.train == config.data.sets["a"] == name


@pytest.mark.parametrize(("method", "questions"), [("null", 64), ("best", 64), ("paper", 80)])
def test_a_preset_may_differ_by_method(method, questions):
    assert load_config("sft", ["+exp=quickstart", f"method={method}"]).sft.questions == questions


def test_lists_sweeps_and_numbers_keep_their_meaning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a,b", "1"):
        (tmp_path / name).touch()
    assert load_config("grade", ["traces=[Q&A (1).jsonl, 问.jsonl]"]).traces == (
        "Q&A (1).jsonl",
        "问.jsonl",
    )
    assert quote_text("data.eval=a,b") == "data.eval='a,b'"
    for kept in ("data.eval=c,d", "seed=1", "seed=1,2", "retriever=e5,bm25", "data.eval=null"):
        assert quote_text(kept) == kept


def test_a_command_ends_with_what_it_wrote_and_what_comes_next(tmp_path):
    write_rows(tmp_path / "Q&A (final), 问=1.jsonl", {"question": "?", "answer": "a", "pred": "a"})
    files = [f"{key}=Q&A (final), 问=1.jsonl" for key in ("data.eval", "predictions")]
    done = attempt("stages", "evaluate", *files, "run_dir=2026", cwd=tmp_path)
    assert done.stderr.splitlines()[-2:] == [
        "Wrote 2026/metrics.json",
        f"Next: {shlex.quote(sys.executable)} -m stages.report run_dir=2026",
    ]


def test_progress_shows_in_a_pipe_with_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(console, "_bars", console.Console(file=sys.stderr))
    monkeypatch.setattr(console, "_LINE_SECONDS", 0.01)
    with console.progress("work", 4) as advance:
        advance(1)
        for _ in range(1000):
            if "left" in (printed := capsys.readouterr().err):
                break
            time.sleep(0.01)
        advance(3)
    assert printed.startswith("work: 1 of 4 in ")
    assert capsys.readouterr().err.splitlines()[-1].startswith("work: 4 of 4 in ")


@pytest.mark.parametrize("key", ["data.train", "data.corpus", "data.pages", "+data.sets.own"])
@pytest.mark.parametrize(
    "address", ["http://localhost/a.csv?sig=s3cret", "http://u:s3cret@localhost"]
)
def test_a_signed_address_is_refused_before_it_is_saved(key, address):
    with pytest.raises(SmartSearchError, match="no password or query") as caught:
        load_config("sft", [f"{key}={address}"])
    assert "s3cret" not in str(caught.value)
    load_config("sft", [f"{key}=http://localhost/a.csv"])


def test_the_version_is_printed():
    assert run("stages", "--version") == f"smartsearch {version('smartsearch')}\n"


def test_ask_suggests_serving_the_agent_that_it_asked(examined):
    done = attempt("stages.ask", *examined, "question=Riddle 1?")
    suggested = shlex.split(done.stderr.splitlines()[-1].removeprefix("Next: "))
    assert suggested[2:] == ["stages.serve_agent", *examined]
    assert load_config("serve_agent", suggested[3:]).policy.kind == "endpoint"


@pytest.mark.parametrize("command", COMMANDS.values(), ids=list(COMMANDS))
def test_a_command_gets_the_sections_that_its_main_declares(command):
    experiment = get_type_hints(import_module(command.module).main)["experiment"]
    assert get_args(experiment) == (CONFIG_OF_COMMAND[command.name],)


@pytest.mark.parametrize("preset", sorted(path.stem for path in CONF.glob("exp/*.yaml")))
def test_every_preset_and_a_training_commands_keys_suit_the_narrowest_commands(preset):
    for command in ("index", "grade"):
        config = load_config(command, [f"+exp={preset}", "rl.kl=0.5", "model.path=m", "seed=3"])
        assert config.seed == 3
        assert not hasattr(config, "rl")


def test_cfg_job_shows_the_values_that_will_be_used(tmp_path):
    audit = run("stages", "grade", "--cfg", "job")
    assert len(audit.splitlines()) <= 250
    assert not {"rl", "sft", "dpo", "harness"} & yaml.safe_load(audit).keys()
    training = yaml.safe_load(run("stages.rl", "+exp=quickstart", "--cfg", "job"))
    assert (training["method"], training["rl"]["refills"]) == ("best", 2)
    assert (training["run_dir"], training["sft"]["questions"]) == ("runs/quickstart", 64)

    info = {"format": 1, "origin": "m", "command": "sft", "inputs": {}, "versions": {}}
    (tmp_path / "run.json").write_text(json.dumps({**info, "overrides": ["retriever.top_k=9"]}))
    saved = run("stages.ask", f"run_dir={tmp_path}", "-c", "job", "-p", "retriever")
    assert yaml.safe_load(saved)["top_k"] == 9
