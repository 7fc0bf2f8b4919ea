"""The ways in which real servers differ from OpenAI's, each scored through the command."""

import json

import pytest

from smartsearch.llm._chat import ChatRequest
from smartsearch.llm._chat_wire import read_completion
from smartsearch.records import ToolCall

from support.commands import refusal, run
from support.endpoints import completion, error
from support.scoring import has_searched, scores, search_call

CALL, ANSWER = {"tool_calls": [search_call()]}, {"content": "<answer>harp</answer>"}
FUNCTION = {"name": "search", "arguments": {"query": "tower"}}
SIGNATURE = {"google": {"thought_signature": "c2ln"}}
PARTS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
    {"type": "text", "text": ANSWER["content"]},
]
BARE = json.dumps({"name": "search", "parameters": {"query": "tower"}})
XML = "<function=search>\n<parameter=query>\ntower\n</parameter>\n</function>\n</tool_call>"
DIALECTS = {
    "call as bare JSON": ({"content": BARE}, ANSWER, ""),
    "call as XML": ({"content": f"<tool_call>\n{XML}"}, ANSWER, ""),
    "call left in the reasoning": ({"reasoning_content": f"Hm. {XML}"}, ANSWER, ""),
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


def read(content):
    return read_completion(completion(content)[1], ChatRequest((), 1, tools=({},)))


@pytest.mark.parametrize(
    "written",
    [
        XML,
        f"{BARE}</tool_call>",
        f"```json\n{BARE}\n```",
        f"<|python_tag|>{BARE}",
        f"[TOOL_CALLS] [{BARE}]",
        json.dumps({"type": "function", "function": FUNCTION}, indent=2),
        '<function=search>{"query": "tower"}</function>',
        '<invoke name="search"><parameter name="query">tower</parameter></invoke>',
        "<tool_call>search\n<arg_key>query</arg_key>\n<arg_value>tower</arg_value>\n</tool_call>",
    ],
)
def test_a_call_is_read_however_it_is_written(written):
    reply = read(f"I must look.\n{written}")
    assert (reply.calls, reply.text.strip()) == ((ToolCall.search("tower"),), "I must look.")
    assert len(read(f"{written}\n{written}").calls) == 2


@pytest.mark.parametrize("text", ['{"name": "Ada", "born": 1815}', f"<answer>{BARE}</answer>"])
def test_an_answer_in_json_is_no_call(text):
    assert (read(text).calls, read(text).text) == ((), text)


@pytest.mark.parametrize(
    ("said", "warning"),
    [("search(tower)", "never searched in 4 of 4"), (BARE[:-3], "4 of 4 trajectories break")],
)
def test_an_agent_that_never_searches_is_quoted(examined, server, said, warning):
    server.respond = lambda _: completion(said)
    printed = " ".join(run("stages.evaluate", *examined).split())
    assert warning in printed
    assert f"It said: {said}" in printed


def test_a_server_that_cuts_the_prompt_stops_the_run(examined, server):
    def respond(body):
        long_call = completion(None, tool_calls=[search_call("tower " * 2000)])
        status, reply = completion("What?") if has_searched(body) else long_call
        usage = {"prompt_tokens": min(len(json.dumps(body)) // 4, 2048)}
        return status, reply | {"usage": usage}

    server.respond = respond
    assert "read only 2048 tokens" in refusal("stages.evaluate", *examined)
