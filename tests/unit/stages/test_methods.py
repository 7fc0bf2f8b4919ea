"""A stage's parts as one value: what its key covers, and that a trainer's process can use it."""

import asyncio
from dataclasses import dataclass, field

import pytest

from smartsearch.agent import Model
from smartsearch.base import digest
from smartsearch.base._parts import Part, held_by, key_of
from smartsearch.records import ToolCall
from smartsearch.runs._migration import released_key
from stages._cli.loading import load_config

from support import riddles
from support.commands import Built, pickled
from support.endpoints import completion
from support.searching import search_service


@pytest.fixture
def key(riddle_settings):
    def of(*overrides):
        return digest(Built(load_config("rl", [*riddle_settings, *overrides])).recipe().cache_key)

    return of


def test_a_key_changes_with_whatever_shapes_the_training(key):
    changes = (
        "seed=1 retriever.top_k=2 retriever.passage_words=9 retriever.block=[a.org] "
        "retriever.revision=2 retriever.shows=[date] agent.reads=[open] agent.context=notes "
        "agent.temperature=0.5 correct_f1=0.5 repair.seen_names=false repair.tries_wordings=false "
        "reward.per_call=0.01 rl.kl=0.5 rl.branches=0 rl.credit=trajectory"
    )
    keys = [key(), *map(key, changes.split())]
    assert len(set(keys)) == len(keys)


def test_a_key_ignores_what_changes_no_result(key):
    guards = ("retriever.cache=true", "retriever.requests_per_minute=9", "retriever.price=1")
    others = ("hardware.in_flight=3", "max_outage_rate=0.5", "run_dir=other", "harness.notes=true")
    assert key(*guards, *others) == key()


def test_a_new_field_counts_only_away_from_its_default():
    def part(**fields):
        return dataclass(
            type("Method", (Part,), {"__annotations__": dict.fromkeys(fields, int), **fields})
        )

    before, after = part(size=1), part(size=1, decay=0, log=field(default=0, compare=False))
    assert key_of(before(2)) == key_of(after(2, log=5)) != key_of(after(2, decay=1))


def test_a_part_with_a_field_that_no_release_had_matches_no_stored_work(riddle_settings):
    method = Built(load_config("rl", riddle_settings)).method().cache_key
    assert released_key("dpo/rollouts", ["model", method, 1])
    method.fields["novelty"] = 1
    assert released_key("dpo/rollouts", ["model", method, 1]) is None


def test_work_on_an_object_with_no_key_is_never_reused():
    unknown = object()
    assert key_of([unknown]) != key_of([unknown])


def test_a_method_that_has_been_used_still_reaches_the_trainer(
    riddle_settings, careless_model, server, tmp_path
):
    server.respond = lambda body: completion(riddles.advise(body["messages"]))
    settings = (
        *server.settings("judge"),
        *("rewriter=local", f"rewriter.model={careless_model}", "agent.reads=[open]"),
        *("retriever.cache=true", "retriever.requests_per_minute=6e6", "retriever.price=1"),
        f"run_dir={tmp_path}",
    )
    built = Built(load_config("rl", [*riddle_settings, *settings]))
    recipe, policy = built.recipe(), built.policy(Model(careless_model))

    def rewards(recipe):
        group = asyncio.run(recipe.rollouts(policy).group(riddles.QUESTIONS[0], 1))
        return [reward.total for reward in group.rewards]

    here = rewards(recipe)
    copy = pickled(recipe)
    assert digest(copy.cache_key) == digest(recipe.cache_key)
    assert [model.path for model in held_by(copy, Model)] == [str(careless_model)]
    assert rewards(copy) == here


def test_a_search_service_reaches_the_trainer(riddle_settings):
    hits = {"result": [[{"document": {"id": "1", "contents": "Harp."}, "score": 1}]]}
    with search_service(lambda _: (200, hits)) as service:
        settings = [*riddle_settings, "retriever=search_r1", f"retriever.url={service.url}"]
        search = Built(load_config("rl", settings)).search_tool()
        found = asyncio.run(search(ToolCall.search("tower")))
        assert asyncio.run(pickled(search)(ToolCall.search("tower"))) == found
    assert found.texts == ["Harp."]
