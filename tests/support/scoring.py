"""`stages.evaluate` on the riddles, with an endpoint as the agent."""

import json

from support.commands import read_json
from support.endpoints import completion


def search_call(query="tower", **fields):
    function = {"name": "search", "arguments": json.dumps({"query": query})}
    return {"id": "c1", "type": "function", "function": function, **fields}


def has_searched(body):
    return body["messages"][-1]["role"] == "tool"


def solve(body):
    """One search, and then the right answer."""
    if has_searched(body) or "tools" not in body:
        return completion("<answer>harp</answer>")
    return completion(None, tool_calls=[search_call()])


def asked(server):
    """How many requests came since the last count, greetings aside."""
    count = sum(body["messages"][-1]["content"] != "Say OK." for body in server.bodies)
    server.bodies.clear()
    return count


def scores(folder, entry="endpoint"):
    return read_json(folder / "metrics.json")[entry]
