"""Reading pages and managing the context, as the stages train them."""

import asyncio
from itertools import compress

import pytest
from msgspec.structs import replace

from judge import EvidenceJudge, Grader
from rewriter import EvidenceRewriter, Replayer, pair_sequences
from smartsearch.agent import Agent, Tool
from smartsearch.agent.harness._context import CARRIED_NOTE_PREFIX, WRITE_NOTE, CarryNote, note
from smartsearch.base import SmartSearchError, digest
from smartsearch.lab._world import PREAMBLE
from smartsearch.records import (
    ContextReset,
    Graded,
    Note,
    Observation,
    Pair,
    ToolCall,
    Trajectory,
    Turn,
)
from stages._cli.loading import load_config

from support.commands import Built
from support.endpoints import completion
from support.records import FILM, GOOD, PILOT, POET, QUESTION, USELESS, searched, trajectory

WORLD = ("+exp=lab_tools", "data.world.train=12", "data.world.eval=1")
LONG = ("data.world.long_share=1", "retriever.passage_words=12")


def taught(*overrides):
    built = Built(load_config("sft", [*WORLD, *overrides]))
    questions = built.data().splits.train_by_id
    built.prepare_search()

    async def teach(question):
        done = await built.teacher(questions).run(Trajectory.start(question, "sft"))
        return await built.grader().grade(question, done)

    async def teach_all():
        return await asyncio.gather(*map(teach, questions.values()))

    return asyncio.run(teach_all())


def trained_and_whole(renderer, sequence):
    decode = renderer.tokenizer.decode
    return decode(list(compress(sequence.ids, sequence.mask))), decode(sequence.ids)


def test_a_search_whose_page_is_then_read_is_good_and_the_page_is_not_trained(protocol):
    assert not any(graded.correct for graded in taught(*LONG))
    for graded in taught(*LONG, "agent.reads=[open]"):
        assert (graded.correct, graded.good_rounds, graded.bad_rounds) == (True, 2, 0)
        assert all(map(graded.is_good_at, range(4)))
        (sequence,) = protocol.training_sequences(graded.trajectory)
        trained, whole = trained_and_whole(protocol, sequence)
        name = graded.trajectory.turns[2].calls[0].arguments["document"]
        assert f'<open>{{"document": "{name}"}}</open>' in trained
        assert f'[{name}] "{name}"' in whole
        assert PREAMBLE + "The" in whole
        assert "born" not in trained


def test_a_page_is_summarised_by_a_model_of_its_own(server):
    server.respond = lambda body: completion(body["messages"][-1]["content"].split(PREAMBLE)[1])
    for graded in taught(*LONG, "agent.reads=[scrape]", *server.settings("summariser")):
        assert graded.correct
        assert "Goal: " in graded.trajectory.shown[-1].text
        assert PREAMBLE not in graded.trajectory.shown[-1].text


def test_the_web_is_read_only_where_the_user_says_so():
    service = ("retriever=search_r1", "retriever.url=http://127.0.0.1:9", "agent.reads=[scrape]")
    with pytest.raises(SmartSearchError, match=r"harness\.scrape\.enabled"):
        Built(load_config("sft", service)).tools()


@pytest.mark.parametrize("context", ["notes", "discard_all"])
def test_a_chain_too_long_for_one_context_needs_notes(context, untrained_model, protocol):
    sizes = ("data.world.hops=6", "agent.max_searches=12", "agent.response_tokens=400")
    for graded in taught(*sizes, f"model.path={untrained_model}", f"agent.context={context}"):
        contexts = protocol.training_sequences(graded.trajectory)
        assert len(contexts) > 1
        assert graded.correct == (context == "notes")
        assert not graded.bad_rounds  # What a reset took away may be sought again.
        assert all(len(c.ids) - c.prompt_length < 400 for c in contexts)
        first, second = (trained_and_whole(protocol, c) for c in contexts[:2])
        assert (
            ("<note>The mentor is " in first[0])
            == (CARRIED_NOTE_PREFIX in second[1])
            == graded.correct
        )
        assert CARRIED_NOTE_PREFIX not in second[0]


def test_a_model_is_scored_as_it_was_trained_unless_the_user_says_otherwise():
    def switches(*overrides):
        harness = load_config("evaluate", overrides).harness
        return harness.discard_all, harness.notes

    assert switches() == (False, False)
    assert switches("agent.context=discard_all") == (True, False)
    assert switches("agent.context=notes") == (False, True)
    assert switches("agent.context=notes", "harness.discard_all=true") == (True, False)


def test_the_harnesss_notes_leave_training_as_it_is(riddle_settings, server):
    settings = [*riddle_settings, *server.settings("policy")]
    plain = Built(load_config("pipeline", settings))
    noting = Built(load_config("pipeline", [*settings, "harness.notes=true"]))
    assert [tool.spec.name for tool in noting.tools()] == ["search"]
    assert digest(noting.method().cache_key) == digest(plain.method().cache_key)
    evaluated = noting.agent_under_test(None).agent()
    assert [tool.spec.name for tool in evaluated.tools] == ["search", "note"]


class Saying:
    def __init__(self, *calls):
        self._calls = iter(calls)

    async def next_turn(self, _):
        call = next(self._calls, None)
        return Turn("", (call,)) if call else Turn("", answer="x")


@Tool
def search(query: str) -> str:
    return "found"


@pytest.mark.parametrize(
    ("reply", "after"),
    [
        (ToolCall("note", {"text": "<answer>a"}), [ContextReset(carries=True), "< answer>a"]),
        (ToolCall("note", {"text": " "}), [ContextReset()]),
        (ToolCall.search("more"), [ContextReset()]),
    ],
)
def test_a_note_stays_text_and_without_one_all_is_lost(reply, after):
    policy = Saying(ToolCall.search("a"), ToolCall.search("b"), reply)
    agent = Agent(policy, [search, Tool(note)], 5, [CarryNote(lambda _: 40, 100)])
    steps = asyncio.run(agent.run(Trajectory.start(QUESTION, "t"))).steps
    assert steps[2] == WRITE_NOTE
    assert list(steps[4:-1]) == [
        Note(CARRIED_NOTE_PREFIX + s) if isinstance(s, str) else s for s in after
    ]


def test_notes_that_nobody_asked_for_run_into_the_limit():
    endless = Saying(*[ToolCall("note", {"text": "a"})] * 99)
    agent = Agent(endless, [search, Tool(note)], 7, [CarryNote(lambda _: 40, 100)])
    assert asyncio.run(agent.run(Trajectory.start(QUESTION, "t"))).stop == "search_limit"


@pytest.mark.parametrize(
    ("carries", "query"), [(False, "The Iron Tide director"), (True, "poet Ada Moss birthplace")]
)
def test_a_rewrite_uses_nothing_that_a_reset_took_away(carries, query):
    steps = (searched("film", FILM), ContextReset(carries=carries), searched("who", PILOT))
    grader = Grader(EvidenceJudge())
    replayer = Replayer(Agent(Saying(), [search]), grader, EvidenceRewriter({"tide": QUESTION}))
    parent = asyncio.run(grader.grade(QUESTION, trajectory(*steps, answer="x")))
    repair = asyncio.run(replayer.repair(QUESTION, parent, 1))
    assert (repair.query, repair.branch.trajectory.fork) == (query, 2)


@pytest.mark.parametrize("fork", [0, None])
def test_a_pair_is_compared_in_the_context_where_it_parts(protocol, fork):
    later = (ContextReset(), searched("afterwards", POET))
    parent = Graded(trajectory(searched("bad", PILOT), *later, answer="x"), False, (USELESS, GOOD))
    mended = replace(trajectory(searched("better", FILM), *later, answer="Elmford"), fork=0)
    sides = pair_sequences(Pair(Graded(mended, True, (GOOD, GOOD)), parent, "", fork), protocol)
    chosen, rejected = (trained_and_whole(protocol, side)[0] for side in sides)
    assert "better" in chosen
    assert "bad" in rejected
    assert "afterwards" not in chosen + rejected


def test_only_what_a_search_led_to_counts_as_found_by_it():
    def opened(passage):
        whole = replace(passage, text=f"All of {passage.id}.")
        return Turn("", (ToolCall("open", {}),), observations=(Observation((whole,)),))

    done = trajectory(searched("a", FILM), searched("b", POET), opened(POET), opened(FILM))
    assert [[p.text for p in r.passages] for r in done.rounds] == [
        [FILM.text],
        [POET.text, "All of poet."],
    ]
