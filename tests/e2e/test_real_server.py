"""A tiny model learns the riddles' teacher by heart, and `transformers serve` serves it."""

import asyncio

import pytest

from smartsearch.agent import TokenSequence
from smartsearch.records import Trajectory

from support import endpoints, models, riddles
from support.commands import built_and_model, read_json, refusal, run

pytestmark = pytest.mark.slow
ROLES = (
    "judge=teacher",
    "teacher.native_tools=false",
    "teacher.instructions=Search.",
    "judge.instructions=Judge.",
)


def conversations(careless_model, riddle_settings):
    """What the stages will ask of the teacher."""
    with endpoints.scripted_server(
        lambda body: endpoints.completion(riddles.advise(body["messages"]))
    ) as server:
        settings = (*riddle_settings, *server.settings("teacher"), *ROLES, "agent.temperature=0.05")
        built, model = built_and_model(careless_model, *settings)

        async def rehearse():
            for question in riddles.QUESTIONS:
                start = Trajectory.start(question, "rehearsal")
                await built.teacher({}).run(start)
                await built.replayer(model).roll_out(question, start)

        asyncio.run(rehearse())
    return [body["messages"] for body in server.bodies]


@pytest.fixture(scope="module")
def settings(untrained_model, careless_model, protocol, riddle_settings, tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("served"), protocol.tokenizer
    sequences = []
    for messages in conversations(careless_model, riddle_settings):
        sequence = TokenSequence([], [], 0)
        sequence.extend(tokenizer.chat(messages), trained=False)
        sequence.extend(
            (*tokenizer.encode(riddles.advise(messages)), tokenizer.end_of_turn), trained=True
        )
        sequences.append(sequence)
    tokenizer.save(models.fit(untrained_model, sequences, folder / "model", steps=300))
    bare = riddles.write_bare_questions(folder / "bare.jsonl")
    with endpoints.transformers_server(folder / "model", folder / "log") as url:
        yield [
            *riddle_settings,
            *(f"data.train={bare}", "data.eval=null", f"model.path={careless_model}"),
            *("teacher=endpoint", f"teacher.base_url={url}", f"teacher.model={folder / 'model'}"),
            *(*ROLES, "agent.temperature=0.05"),
        ]


def test_an_endpoint_teaches_judges_and_rewrites_on_bare_questions(settings, tmp_path):
    run("stages.sft", *settings, f"run_dir={tmp_path}")
    assert read_json(tmp_path / "sft/funnels.json")["teacher trajectories"]["kept"] == 4
    run("stages.dpo", *settings, f"run_dir={tmp_path}")
    assert read_json(tmp_path / "dpo/funnels.json")["pairs"]["kept"] == 4


def test_each_step_of_the_harness_runs_against_a_real_server(settings, riddle_settings, tmp_path):
    served = [s.replace("teacher", "policy", 1) for s in settings if s.startswith("teacher")]
    extras = ("harness.discard_all=true", "harness.retries=1", "harness.reranker=null")
    sizes = ("harness.shown=1", "harness.dual=true", "data.limit=1", f"run_dir={tmp_path}")
    run("stages.ladder", *riddle_settings, *served, *extras, *sizes)
    scores = read_json(tmp_path / "metrics.json")
    assert [(entry["em"], entry["searches"]) for entry in scores.values()] == [(1, 1)] * 9
    assert scores["ladder/6_several_trajectories"]["calls"] == 4


def test_a_real_server_refuses_a_wrong_model_name(settings, tmp_path):
    assert "Check teacher.model" in refusal(
        "stages.sft", *settings, "teacher.model=typo", f"run_dir={tmp_path}"
    )
