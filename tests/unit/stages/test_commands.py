import msgspec
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from smartsearch.agent import Limits
from smartsearch.llm import Hardware
from smartsearch.llm._endpoint import LlmSettings
from smartsearch.retrieval._retriever import IndexSettings
from smartsearch.train import GrpoSettings, TrainSettings
from smartsearch.train._jobs import MonitoringSettings
from stages._cli.loading import load_config
from stages._cli.overrides import CONF

from support.commands import read_json, refusal, run
from support.records import write_rows

# Nothing can be loaded from here, so a message about the input shows that it came first.
NO_MODELS = {"HF_HUB_OFFLINE": "1", "HF_HOME": "/nonexistent"}
BARE = {"id": "a", "question": "Why?", "answer": "So"}


@pytest.mark.parametrize(
    "choice", [f"{path.parent.name}={path.stem}" for path in sorted(CONF.glob("*/*.yaml"))]
)
def test_every_config_loads(choice):
    group, _, name = choice.partition("=")
    overrides = [f"+{choice}" if group in ("exp", "arm") else choice]
    if name == "custom":
        overrides.append(f"{group}.custom._target_=mine.Plugin")
    if name.startswith("tools_"):  # These change a world, so they need one.
        overrides.append("data=world")
    config = load_config("pipeline", overrides)
    assert config.run_dir == f"runs/{name if group == 'exp' else 'default'}"


@hypothesis_settings(max_examples=25)
@given(st.lists(st.sampled_from([*"a1,:=[]()'\"\\?é ", "${x}"])).map(lambda s: f"A{''.join(s)}"))
def test_a_question_reaches_the_config_as_typed(question):
    assert load_config("ask", [f"question={question}"]).question == question


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.train=missing.jsonl", "missing.jsonl: no such file"),
        ("data.train=broken.jsonl", "broken.jsonl:2: "),
        ("data.train=doubled.jsonl", "doubled.jsonl:2: the id 'a' is doubled"),
        ("data.train=bare.jsonl", "no gold hops"),
        ("sft.trian.epochs=2", "trian"),
        ("+sft.epochs=2", "unknown field `epochs`"),
        ("sft.train.epochs=0", "sft.train.epochs"),
        ("reward.wrong_cap=0.65", "reward.allow_overlap=true"),
        ("judge.max_repeated=1", "must be below retriever.top_k"),
        ("model.path=./nowhere", "is not a model"),
        ("from_run=nowhere", "no such run folder"),
    ],
)
def test_bad_input_is_refused_before_any_model_loads(override, message, tmp_path):
    write_rows(tmp_path / "bare.jsonl", BARE)
    write_rows(tmp_path / "doubled.jsonl", BARE, BARE)
    write_rows(tmp_path / "broken.jsonl", BARE, {"id": "b"})
    assert message in refusal(
        "stages.pipeline", "+exp=quickstart", override, cwd=tmp_path, env=NO_MODELS
    )


def test_a_stage_names_the_one_that_must_come_first(tmp_path):
    assert "Run `smartsearch sft` first" in refusal(
        "stages.dpo", "+exp=quickstart", cwd=tmp_path, env=NO_MODELS
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "override", "cause"),
    [
        ("sft", "retriever.passage_words=1", "with a wrong answer"),
        ("dpo", "method=paper", "a model that searches"),
    ],
)
def test_a_stage_with_nothing_to_train_on_fails(
    untrained_model, riddle_settings, tmp_path, stage, override, cause
):
    settings = (*riddle_settings, f"model.path={untrained_model}", f"run_dir={tmp_path}", override)
    message = refusal(f"stages.{stage}", *settings)
    assert "nothing to train on" in message
    assert cause in message
    assert not (tmp_path / stage / "model").exists()


@pytest.mark.slow
def test_ask_shows_each_round_and_prints_the_answer_last(careless_model, riddle_settings, tmp_path):
    printed = run(
        "stages.ask",
        *riddle_settings,
        f"model.path={careless_model}",
        "question=Riddle 1?",
        cwd=tmp_path,
    )
    assert printed.index("garden") < printed.index("The garden plays the tuba.")
    assert printed.splitlines()[-1] == "tuba"


def test_predictions_are_scored_and_a_missing_one_is_wrong(riddle_settings, tmp_path):
    rows = [{"id": "r0", "prediction": "The harp"}, {"id": "r1", "prediction": "harp music"}]
    predictions = write_rows(tmp_path / "p.jsonl", *rows)
    run(
        "stages.evaluate",
        *riddle_settings,
        f"predictions={predictions}",
        f"run_dir={tmp_path}",
        env=NO_MODELS,
    )
    scores = read_json(tmp_path / "metrics.json")["predictions"]
    assert (scores["n"], scores["em"], scores["f1"]) == (4, 0.25, pytest.approx((1 + 2 / 3) / 4))


def test_pythons_defaults_are_the_configs():
    config = load_config("pipeline", ["hardware=cpu", "method=paper"])
    assert (config.hardware, config.agent, config.watch) == (
        Hardware(),
        Limits(),
        MonitoringSettings(),
    )
    assert config.sft.train == TrainSettings()
    sections = {
        "rl": GrpoSettings(),
        "retriever": IndexSettings(),
        "judge": LlmSettings(model=None),
    }
    for name, defaults in sections.items():
        for field, value in msgspec.structs.asdict(defaults).items():
            assert getattr(getattr(config, name), field) == value, (name, field)
