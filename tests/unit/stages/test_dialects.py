"""The ways in which real servers differ from OpenAI's, each scored through the command."""

import json

import pytest

from support.commands import run
from support.endpoints import completion, error
from support.scoring import has_searched, scores, search_call

CALL, ANSWER = {"tool_calls": [search_call()]}, {"content": "<answer>harp</answer>"}
FUNCTION = {"name": "search", "arguments": {"query": "tower"}}
SIGNATURE = {"google": {"thought_signature": "c2ln"}}
PARTS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
    {"type": "text", "text": ANSWER["content"]},
]
DIALECTS = {
    "wants its reasoning back": ({**CALL, "reasoning_content": "kept"}, ANSWER, "kept"),
    "wants a signature": ({"tool_calls": [search_call(extra_content=SIGNATURE)]}, ANSWER, "c2ln"),
    "call in content": ({"content": f"<tool_call>{json.dumps(FUNCTION)}</tool_call>"}, ANSWER, ""),
    "arguments as an object": ({"tool_calls": [{"id": "c", "function": FUNCTION}]}, ANSWER, ""),
    "two boxes": (CALL, {"content": r"Not \boxed{tuba}, but \boxed{\text{harp}}"}, ""),
    "all in reasoning": (CALL, {"reasoning": "So <answer>harp</answer>"}, ""),
    "content in parts": (CALL, {"content": PARTS}, ""),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_servers_dialect_costs_no_score(examined, server, tmp_path, dialect):
    first, last, wanted = DIALECTS[dialect]

    def respond(body):
        if has_searched(body) and wanted not in json.dumps(body["messages"][-2]):
            return error(400, "Something was not sent back.")
        return completion(**{"content": None, **(last if has_searched(body) else first)})

    server.respond = respond
    run("stages.evaluate", *examined)
    assert (scores(tmp_path)["em"], scores(tmp_path)["searches"]) == (1, 1)


def test_broken_formats_and_refused_fields_are_named(examined, server):
    cut = {"id": "c", "function": {"name": "search", "arguments": '{"query": "tower"'}}
    server.respond = lambda body: (
        error(400, "Unsupported value: 'temperature'")
        if "temperature" in body
        else completion(None, tool_calls=[cut])
    )
    printed = " ".join(run("stages.evaluate", *examined).split())
    assert "refuses `temperature`" in printed
    assert "4 of 4" in printed
