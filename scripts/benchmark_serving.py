"""Scores a run's model behind servers, through the official clients.

    python scripts/benchmark_serving.py loop http://localhost:8000/v1 MODEL run_dir=RUN
    python scripts/benchmark_serving.py crowd http://localhost:8000 32 run_dir=RUN

`loop` drives a model with native calls by a plain loop. `crowd` asks `stages.serve_agent` that many
questions at once, by chat and by MCP, and then one at a time.
"""

import asyncio
import json
import sys
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from mcp import Client
from openai import AsyncOpenAI

from smartsearch import Question
from smartsearch.agent import SearchTool
from smartsearch.base import say
from smartsearch.base._console import use_terminal
from smartsearch.evaluation._outcomes import answer_outcome
from smartsearch.llm._chat_wire import write_tool
from smartsearch.records import ToolCall
from stages import _build as build
from stages import _run_info as run_info
from stages._cli.loading import load_config
from stages._loaded import Loaded

_TURNS, _TOKENS = 5, 96


async def solve(client: AsyncOpenAI, model: str, search: SearchTool, question: str) -> str | None:
    """Return the answer of a served model, driven by the loop that docs/deploying.md shows."""
    messages: list[Any] = [{"role": "user", "content": question}]
    options: Any = {"tools": [write_tool(search.spec)], "temperature": 0, "max_tokens": _TOKENS}
    for _ in range(_TURNS):
        reply = await client.chat.completions.create(model=model, messages=messages, **options)
        message = reply.choices[0].message
        messages.append(message)
        if not message.tool_calls:
            return str(message.content).partition("<answer>")[2].partition("</answer>")[0] or None
        for call in message.tool_calls:
            found = await search(ToolCall("search", json.loads(call.function.arguments)))
            text = "\n\n".join(passage.contents for passage in found.passages)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    return None


async def crowd(url: str, questions: Sequence[Question]) -> list[str | None]:
    """Compare replies in a crowd with replies to one client, and return the latter's answers."""
    client = AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)

    async def by_chat(question: Question) -> tuple[Any, Any]:
        asked: Any = [{"role": "user", "content": question.text}]
        reply: Any = await client.chat.completions.create(model="smartsearch", messages=asked)
        return reply.answer, reply.searches

    async def by_mcp(question: Question) -> tuple[Any, Any]:
        async with Client(f"{url}/mcp") as session:
            result = await session.call_tool("ask", {"question": question.text})
        reply: Any = result.structured_content
        return reply["answer"], reply["searches"]

    crowds = {}
    for ask in (by_chat, by_mcp):
        began = time.perf_counter()
        crowds[ask.__name__] = await asyncio.gather(*map(ask, questions))
        say(f"{ask.__name__}: {time.perf_counter() - began:.0f} seconds")
    began = time.perf_counter()
    alone = [await by_chat(question) for question in questions]
    say(f"alone: {time.perf_counter() - began:.0f} seconds")
    for name, replies in crowds.items():
        same = sum(crowded == single for crowded, single in zip(replies, alone, strict=True))
        say(f"{name}: {same} of {len(alone)} have the searches and the answer that they have alone")
    return [answer for answer, _ in alone]


async def main(mode: str, url: str, argument: str, *overrides: str) -> None:
    kept = run_info.inherited(load_config("evaluate", overrides), overrides)
    config = load_config("evaluate", [*kept, *overrides])
    loaded = Loaded()
    questions = build.data(config, loaded).splits.require("eval")
    if mode == "crowd":
        questions = questions[: int(argument)]
        answers = await crowd(url, questions)
    else:
        client = AsyncOpenAI(base_url=url, api_key="none")
        search = build.search_tool(config, loaded)
        answers = [await solve(client, argument, search, q.text) for q in questions]
    scores = [answer_outcome(q, answer).em for q, answer in zip(questions, answers, strict=True)]
    say(f"EM {fmean(scores):.3f} on {len(scores)} questions")


if __name__ == "__main__":
    use_terminal()
    asyncio.run(main(*sys.argv[1:]))
