"""Each step of the harness, with a scripted model that fails without it."""

import time

import pytest

from smartsearch.agent.harness._endings import ANSWER_NOW, BEST_GUESS, GO_ON, REVIEW, is_evasive
from smartsearch.agent.harness._searching import with_reasoning
from smartsearch.base import OutageError
from smartsearch.records import Stop
from smartsearch.retrieval._retriever import MAX_QUERY_CHARACTERS

from support.endpoints import completion, error
from support.harnessing import (
    FILLER,
    QUESTION,
    answering,
    call,
    calling,
    has_read_the_answer,
    last_words,
    results,
    searching,
    solve,
    tools,
    write_library,
)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return write_library(tmp_path_factory.mktemp("library"))


@pytest.fixture
def run(library, server):
    def with_model(model, *overrides):
        server.respond = model
        return solve(*library, *server.settings("policy"), "policy.retries=0", *overrides)

    return with_model


def never_done(body):
    if ANSWER_NOW in last_words(body):
        return answering("harp" if has_read_the_answer(body) else "tuba")
    return searching(f"keeper {len(results(body))}")


def reader(body):
    if has_read_the_answer(body):
        return answering("harp")
    if results(body) and "find" in tools(body):
        return calling(call("find", {"document": "long", "text": "KEEPER  plays"}))
    return searching("lighthouse")


def insistent(body):
    return answering("harp") if has_read_the_answer(body) else searching("gull")


def timid(body):
    return answering("harp" if BEST_GUESS in last_words(body) else "I cannot determine this.")


def stuck(body):
    if has_read_the_answer(body):
        return answering("harp")
    if last_words(body) == REVIEW:
        return completion("Gulls are ruled out.")
    return searching("keeper" if last_words(body) == GO_ON else "gull")


def thoughtful(body):
    if has_read_the_answer(body):
        return answering("harp")
    return searching("gull", thought="It flew past the northern tower.")


def fickle(server):
    def model(body):
        if "Candidate 1" in last_words(body):
            lines = last_words(body).splitlines()
            return completion(next(line for line in lines if line.endswith(": harp")))
        return answering("harp" if len(server.bodies) == 3 and body["temperature"] else "tuba")

    return model


def wordy(body):
    """It loses its way in a long context."""
    if has_read_the_answer(body):
        return answering("harp")
    wordy.turns += 1
    is_fresh = wordy.turns > 1 and not results(body)
    return searching("keeper" if is_fresh else f"number {wordy.turns}", thought=FILLER)


def slow_starter(body):
    if not results(body):
        return searching("gull")
    return answering("harp" if "lead to one: gull" in body["messages"][2]["content"] else "")


@pytest.mark.parametrize(
    ("model", "step"),
    [
        (never_done, "termination=true"),
        (reader, "evidence=true"),
        (insistent, "paging=true"),
        (timid, "rescue=true"),
        (stuck, "review=true"),
        (thoughtful, "dual=true"),
        (fickle, "samples=4"),
        (wordy, "discard_all=true"),
        (slow_starter, "retries=1"),
    ],
)
def test_a_model_fails_without_the_step_and_succeeds_with_it(run, server, model, step):
    def answer(*switch):
        wordy.turns, server.bodies[:] = 0, []
        sizes = ("eval.max_searches=6", "policy.context_tokens=2000", "policy.concurrency=1")
        return run(fickle(server) if model is fickle else model, *sizes, *switch).answer

    assert answer() != "harp"
    assert answer(f"harness.{step}") == "harp"


def test_at_the_limit_the_first_sound_call_runs_and_the_answer_is_asked_for_twice(run, server):
    def model(body):
        if tools(body):
            return calling(call("search", "{"), *(call("search", {"query": q}) for q in "ab"))
        return completion("")

    result = run(model, "harness.termination=true", "eval.max_searches=1")
    assert ([r.query for r in result.rounds], result.stop) == (["a"], Stop.SEARCH_LIMIT)
    asked = [(last_words(body), body["max_tokens"]) for body in server.bodies[1:]]
    request = f"{ANSWER_NOW}\nQuestion: {QUESTION.text}"
    assert (asked, result.answer) == ([(request, 8192)] * 2, None)


@pytest.mark.parametrize("step", ["termination", "review", "rescue"])
def test_no_step_loses_the_answer_of_a_model_that_never_writes_tags(run, step):
    def model(body):
        return completion("A harp.") if results(body) else searching("keeper")

    result = run(model, f"harness.{step}=true")
    assert (result.answer, result.stop) == ("A harp.", Stop.ANSWERED)


def test_an_apology_in_prose_is_rescued(run):
    def model(body):
        if BEST_GUESS in last_words(body):
            return completion("harp")
        return completion("I'm sorry, but I don't have enough information to answer that question.")

    assert run(model, "harness.termination=true", "harness.rescue=true").answer == "harp"


def test_two_turns_of_repeats_close_the_search_but_a_new_page_is_no_repeat(run):
    def model(body):
        return searching("Gull?" if results(body) else "gull") if tools(body) else answering("x")

    unpaged = run(model, "harness.termination=true")
    assert (unpaged.stop, len(unpaged.rounds), unpaged.answer) == (Stop.REPEATED_CALLS, 3, "x")
    paged = run(model, "harness.termination=true", "harness.paging=true")
    assert [len(search.passages) for search in paged.rounds] == [5, 5, 3, 0, 0]
    assert len(set(paged.shown)) == 13


def test_results_are_one_a_document_and_the_lower_ranks_are_short(run):
    def model(body):
        return answering("x") if results(body) else searching("gull happens")

    sizes = ("harness.long_extracts=2", "harness.short_words=2")
    shown = run(model, "harness.evidence=true", *sizes).shown
    assert len({passage.document for passage in shown}) == len(shown) == 10
    assert [len(p.text.replace("...", "").split()) > 2 for p in shown] == [True] * 2 + [False] * 8


def test_the_reranker_orders_the_page(run):
    def model(body):
        return answering("x") if results(body) else searching("gull: which music did it listen to")

    wide = ("harness.evidence=true", "harness.shown=20")
    assert run(model, *wide).shown[0].document != "last"
    reranked = run(model, *wide, "harness.reranker=cross-encoder/ms-marco-MiniLM-L6-v2")
    assert reranked.shown[0].document == "last"


def test_every_call_id_gets_its_reply(run, server):
    calls = [
        call("search", '{"query": '),
        call("fly", {}),
        call("open", {"document": "nowhere"}),
        call("open", {"document": "long", "start": 150}),
        call("search", {"query": "trap"}),
        call("search", {"query": "gull"}),
    ]
    result = run(
        lambda b: answering("x") if results(b) else calling(*calls), "harness.evidence=true"
    )
    replies = server.bodies[1]["messages"][3:]
    assert [reply["tool_call_id"] for reply in replies] == [each["id"] for each in calls]
    expected = ("JSON object", "no such tool", "no such document", "harp", "Trap.", "Only 3 calls")
    assert all(part in reply["content"] for part, reply in zip(expected, replies, strict=True))
    assert not any(tag in replies[4]["content"] for tag in ("<answer>", "<search>", "<|im_end|>"))
    assert (result.answer, len(result.rounds)) == ("x", 1)


def test_a_full_context_is_foreseen(run, server):
    def model(body):
        if len(str(body["messages"])) // 3 + body["max_tokens"] > 900:
            return error(400, "context length exceeded")
        return searching("gull", "number", "happens") if tools(body) else answering("harp")

    result = run(model, "harness=full", "harness.samples=1", "policy.context_tokens=900")
    assert (result.stop, result.answer, len(server.bodies)) == (Stop.CONTEXT_LIMIT, "harp", 2)
    assert "did not fit" in "".join(results(server.bodies[1]))


@pytest.mark.parametrize(
    ("guard", "stop", "searches"),
    [
        ("calls=2", Stop.CALL_BUDGET, 2),
        ("tokens=5", Stop.TOKEN_BUDGET, 3),
        ("cost=25", Stop.COST_BUDGET, 3),
        ("seconds=0.005", Stop.TIME_BUDGET, 1),
        ("same_document=4", Stop.SAME_DOCUMENT, 4),
        ("stale_turns=2", Stop.NOTHING_NEW, 3),
    ],
)
def test_a_guard_has_its_own_stop_and_still_asks_for_the_answer(run, guard, stop, searches):
    def model(body):
        time.sleep(0.006)
        return searching(f"keeper x{len(results(body))}") if tools(body) else answering("harp")

    result = run(model, f"harness.guards.{guard}", "policy.input_price=1e6")
    assert (result.stop, result.answer, len(result.rounds)) == (stop, "harp", searches)


@pytest.mark.parametrize(("quick", "requests"), [("harp", 1), ("not enough", 2), ("tuba", 2)])
def test_the_first_pass_enters_the_loop_only_when_it_must(run, server, quick, requests):
    result = run(
        lambda b: answering("harp") if tools(b) else completion(quick), "harness.first_pass=true"
    )
    assert (result.answer, len(server.bodies), len(result.rounds)) == ("harp", requests, 1)


def test_a_failed_sample_is_an_outage_and_not_a_smaller_vote(run, server):
    def model(body):
        return error(500, "down") if body is server.bodies[0] else answering("harp")

    with pytest.raises(OutageError):
        run(model, "harness.samples=4")
    assert {(body["temperature"], body["top_p"]) for body in server.bodies} == {(0.6, 0.95)}
    assert len({body["seed"] for body in server.bodies}) == len(server.bodies) == 4


def test_the_reasoning_is_cut_and_the_query_never():
    for query in ("q" * size for size in (5, 1500, MAX_QUERY_CHARACTERS - 1)):
        joined = with_reasoning(query, "early " + "reasoning " * 900 + "late")
        assert joined.startswith(query)
        assert len(joined) <= MAX_QUERY_CHARACTERS
        assert joined == query or joined.endswith("late")


def test_an_answer_is_not_taken_for_an_evasion():
    assert all(map(is_evasive, (None, " ", "Unknown.", "N/A", "It can't be determined")))
    assert not any(map(is_evasive, ("no", "The Unknown Soldier", "None", "Not Fade Away", "?")))
