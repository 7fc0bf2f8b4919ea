"""Whatever a model writes, with any mix of steps, the loop ends within its limits."""

import asyncio
import json
from itertools import cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from smartsearch.agent import Agent, ChatPolicy, Tool
from smartsearch.agent._policy import TokenPolicy
from smartsearch.agent.harness._assembly import with_harness
from smartsearch.agent.harness._reading import Reader
from smartsearch.agent.harness._searching import HarnessSearchTool
from smartsearch.agent.harness._settings import GuardSettings
from smartsearch.llm import CachedChat, Sample
from smartsearch.llm._chat import Reply
from smartsearch.records import ToolCall, Trajectory
from smartsearch.retrieval._blocking import BlockList
from stages._cli.loading import load_config

from support.commands import Built
from support.harnessing import FILLER, QUESTION, write_library

SEARCHES, WINDOW = 4, 1500
PIECES = (
    "<answer>",
    "</answer>",
    "<search>",
    "</search>",
    "<think>",
    "gull",
    "unknown",
    "2",
    FILLER,
)
TEXTS = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
ARGUMENTS = st.dictionaries(
    st.sampled_from(["query", "document", "text", "start"]),
    st.sampled_from(["gull", "long", "happens", "", "-1", "7", "\\(", "?"]),
)
CALLS = st.builds(ToolCall, st.sampled_from(["search", "search", "open", "find", "x"]), ARGUMENTS)
REPLIES = st.builds(
    Reply, TEXTS, truncated=st.booleans(), calls=st.lists(CALLS, max_size=5).map(tuple)
)
STEPS = ("termination", "evidence", "paging", "rescue", "review", "dual", "discard_all")
SWITCHES = st.fixed_dictionaries(
    {
        **dict.fromkeys(STEPS, st.booleans()),
        "retries": st.integers(0, 2),
        "guards": st.builds(GuardSettings, calls=st.integers(1, 9), stale_turns=st.integers(1, 9)),
    }
)


class Scripted:
    """A chat and a sampler. It checks that each request fits, and that each call has its reply."""

    cache_key = None

    def __init__(self, replies, tokenizer):
        self.requests, self._replies, self._tokenizer = 0, cycle(replies), tokenizer

    def count_tokens(self, messages):
        return len(json.dumps(messages)) // 3

    def _next(self):
        self.requests += 1
        assert self.requests < 100
        return next(self._replies)

    async def reply(self, request):
        assert self.count_tokens((*request.messages, *request.tools)) + request.max_tokens <= WINDOW
        made = [call["id"] for m in request.messages for call in m.get("tool_calls", ())]
        assert made == [m["tool_call_id"] for m in request.messages if m["role"] == "tool"]
        return self._next()

    async def sample(self, request):
        ids = (*self._tokenizer.encode(self._next().text), self._tokenizer.end_of_turn)
        return Sample(ids := ids[: request.max_tokens], (0.0,) * len(ids))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    sizes = (f"eval.max_searches={SEARCHES}", f"policy.context_tokens={WINDOW}")
    library = write_library(tmp_path_factory.mktemp("library"))
    with asyncio.Runner() as runner:
        yield (
            Built(load_config("ask", [*library, *sizes, f"eval.response_tokens={WINDOW}"])),
            runner,
        )


@settings(max_examples=300)
@given(
    st.lists(REPLIES, min_size=1, max_size=6), SWITCHES, st.sampled_from(["native", "tags", "ids"])
)
def test_the_loop_ends_within_its_limits(built, protocol, replies, switches, kind):
    (built, runner), model = built, Scripted(replies, protocol.tokenizer)
    chat, harness = CachedChat(model, None, 0), replace(built.config.harness, **switches)
    policy = ChatPolicy(chat, "Search.", kind == "native", 200)
    if kind == "ids":
        policy = TokenPolicy(model, protocol, WINDOW, 200)
    tools = [
        HarnessSearchTool(harness, built.search_tool(), built.search_tool(), None, kind == "ids")
    ]
    tools += [Tool(Reader(built.index().documents(BlockList([])), 20).open)] * (
        kind == "native" and harness.evidence
    )
    solver = with_harness(
        Agent(policy, tools, built.config.eval.max_searches), harness, chat, WINDOW
    )
    result = runner.run(solver.run(Trajectory.start(QUESTION, "test")))

    attempts = 1 + harness.retries
    assert result.stop is not None
    assert len(result.exchanges) <= min(attempts * SEARCHES, harness.guards.calls)
    # Beside its calls, an attempt has a review in each context, an ending and three requests.
    assert model.requests <= attempts * (2 * SEARCHES + 4)
