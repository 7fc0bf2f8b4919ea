import asyncio

import msgspec
import pytest

from rewriter import rank
from smartsearch.records import Trajectory
from smartsearch.train import _jobs as jobs
from smartsearch.train._trl import SftExample
from smartsearch.train._trl_trainers import build_trainer

from support import gradient_probe
from support.commands import built_and_model
from support.records import dpo_example
from support.riddles import QUESTIONS


@pytest.fixture(scope="module")
def built_and_members(careless_model, riddle_settings):
    built, model = built_and_model(careless_model, *riddle_settings, "agent.temperature=0.05")
    start = Trajectory.start(QUESTIONS[0], "test")
    return built, asyncio.run(built.replayer(model).roll_out(QUESTIONS[0], start)).members


def texts_with_gradient(model, config, protocol, examples, folder, preference=None):
    (folder / jobs.EXAMPLES).write_bytes(msgspec.json.Encoder().encode_lines(examples))
    job = jobs.TrlJob(str(model), config.sft.train, config.hardware, config.watch, 0, 1, preference)
    texts = set()
    undo = gradient_probe.watch(
        lambda *seen: texts.add(gradient_probe.trained_text(protocol.tokenizer, *seen))
    )
    try:
        build_trainer(job, folder).train()
    finally:
        undo()
    return texts


def ending(query, answer):
    return (
        f"{query}</search><think>I have it.</think><answer>\\boxed{{{answer}}}</answer><|im_end|>"
    )


def test_sft_has_a_gradient_at_the_policys_tokens_alone(
    untrained_model, built_and_members, protocol, tmp_path
):
    built, members = built_and_members
    examples = [SftExample.of(protocol.training_sequences(m.trajectory)[0]) for m in members]
    assert texts_with_gradient(untrained_model, built.config, protocol, examples, tmp_path) == {
        "I need more.</think><search>" + ending("garden", "tuba"),
        "I need more.</think><search>" + ending("tower", "harp"),
    }


def test_dpo_has_a_gradient_from_the_fork_on_and_none_at_results(
    untrained_model, built_and_members, protocol, tmp_path
):
    built, members = built_and_members
    pairs, preference = [dpo_example(rank(*members), protocol)], jobs.Preference(0.1, 8)
    texts = texts_with_gradient(
        untrained_model, built.config, protocol, pairs, tmp_path, preference
    )
    assert texts == {ending("garden", "tuba"), ending("tower", "harp")}
