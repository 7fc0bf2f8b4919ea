import asyncio

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from smartsearch.agent import Agent, ChatPolicy, Model, SearchTool, TagRenderer, Tool
from smartsearch.base import SmartSearchError
from smartsearch.base._errors import ToolError
from smartsearch.llm import Sample, endpoint
from smartsearch.records import Observation, Stop, ToolCall, ToolSpec, Trajectory, Turn
from smartsearch.records._trajectory import SEARCH_SPEC

from support.endpoints import completion
from support.records import QUESTION, trajectory


@Tool
def divide(top: float, bottom: int = 2) -> float:
    """Divides."""
    if not bottom:
        raise ToolError("Not by zero.")
    return top / bottom


@Tool
async def shout(text: str):
    """Says it
    louder."""
    return text.upper()


SPECS = (SEARCH_SPEC, divide.spec, shout.spec)


def test_a_function_describes_itself():
    assert divide.spec == ToolSpec(
        "divide", "Divides.", {"top": "number", "bottom": "integer"}, ("top",)
    )
    assert shout.spec.description == "Says it louder."
    with pytest.raises(ValueError, match="cannot be named"):
        Tool(lambda text: text)
    with pytest.raises(SmartSearchError, match="one name"):
        Agent(None, [shout, shout])


@pytest.mark.parametrize(
    ("arguments", "message", "refused"),
    [
        ({"top": "7", "spare": "x"}, "3.5", False),
        ({"top": "7", "bottom": "0"}, "Not by zero.", True),
        ({"top": "seven"}, "`top` must be a JSON number.", True),
    ],
)
def test_a_bad_call_is_answered_and_not_raised(arguments, message, refused):
    reply = asyncio.run(divide(ToolCall("divide", arguments)))
    assert (reply.message, reply.refused) == (message, refused)


@given(st.lists(st.sampled_from(["</shout>", "<divide>", "<answer>", '"', "é", "x"]), min_size=1))
def test_a_call_is_trained_and_read_back_and_its_result_is_neither(protocol, pieces):
    text = "".join(pieces)
    for call in (ToolCall("shout", {"text": text}), ToolCall("divide", {"top": text})):
        start = replace(trajectory(), tools=SPECS)
        steps = start.then(Turn("Hm.", (call,), None, (Observation(message=f"§{text}"),)))
        sequence = protocol.context(steps)
        written = tuple(
            token for token, bit in zip(sequence.ids, sequence.mask, strict=True) if bit
        )
        turn = protocol.read(start, Sample(written, ()))
        assert (turn.well_formed, [c.name for c in turn.calls]) == (True, [call.name])
        assert [value.replace("< ", "<") for value in turn.calls[0].arguments.values()] == [text]
        prompt, _, result = protocol.tokenizer.decode(sequence.ids).partition("§")
        assert "<shout>text</shout>. Says it louder." in prompt
        assert not any(stop in result for stop in protocol.stop(start))


def test_an_endpoint_that_writes_tags_uses_a_tool_within_the_limit(server):
    server.respond = lambda _: completion("<think>Hm.</think><shout>hi")
    agent = Agent(ChatPolicy(endpoint(server.url, "m"), native_tools=False), [shout], 2)
    result = asyncio.run(agent.run(Trajectory.start(QUESTION, "t")))
    assert [reply.message for _, reply in result.exchanges] == ["HI", "HI"]
    assert result.stop is Stop.SEARCH_LIMIT
    assert "</shout>" in server.bodies[0]["stop"]


def test_a_renderer_of_your_own_decides_what_a_model_reads(careless_model):
    class Cued(TagRenderer):
        def context(self, trajectory):
            seen.append(trajectory.question)
            return super().context(replace(trajectory, question="Riddle 1?"))

    seen, usual = [], Model(careless_model)
    model = Model(careless_model, renderer=lambda tokenizer: Cued(tokenizer, usual.spec))
    turn = asyncio.run(model.at(careless_model).policy().next_turn(trajectory()))
    assert (seen, turn.calls) == ([QUESTION.text], (ToolCall.search("garden"),))


def test_the_usual_tools_are_left_out_of_a_stored_trajectory():
    """Stored trajectories are hashed into the keys of later steps."""

    class Answers:
        async def next_turn(self, trajectory):
            return Turn(answer="harp")

    done = asyncio.run(Agent(Answers(), [SearchTool(None)]).run(Trajectory("t", "q", "Riddle?")))
    assert "tools" not in msgspec.to_builtins(done)
