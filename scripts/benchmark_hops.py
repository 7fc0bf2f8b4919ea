"""The recall of each hop's gold passage, with and without paging and dual retrieval.

    python scripts/benchmark_hops.py +exp=2wiki_small data.corpus=... data.eval=...

A hop's query is its gold wording. Its reasoning is the question and the facts that the hop depends
on. A hop is left out if that reasoning holds its answer.
"""

import asyncio
import sys
from collections.abc import Iterator
from statistics import fmean

from msgspec.structs import replace

from smartsearch.agent.harness._searching import HarnessSearchTool
from smartsearch.base import say, show_table
from smartsearch.base._console import use_terminal
from smartsearch.base._text import mentions
from smartsearch.data._evidence import HopProgress, is_source
from smartsearch.evaluation._intervals import paired_difference
from smartsearch.evaluation._tables import signed
from smartsearch.llm._tuning import allow_process_tuning
from smartsearch.records import Hop, Question, ToolCall, Trajectory, Turn
from stages import _build as build
from stages._cli.loading import load_config
from stages._loaded import Loaded


def searches(question: Question) -> Iterator[tuple[Hop, str, str]]:
    evidence = HopProgress(question, ())
    for hop in question.hops:
        known = (question.hops[number] for number in hop.depends_on)
        facts = (f"{evidence.query(earlier)}: {earlier.answer}." for earlier in known)
        yield hop, evidence.query(hop), " ".join([question.text, *facts])


async def finds(searcher: HarnessSearchTool, hop: Hop, query: str, reasoning: str) -> float:
    """Whether two searches for the query show the hop's passage. Unpaged, they show the same."""
    context = Trajectory("", "", "")
    for _ in range(2):
        context = context.then(Turn(reasoning, (call := ToolCall.search(query),)))
        context = context.observing([await searcher(call, context)])
    return float(any(is_source(passage, hop) for passage in context.shown))


async def measure(overrides: list[str]) -> None:
    config = load_config("evaluate", overrides)
    loaded = Loaded()
    every = [
        each
        for question in build.data(config, loaded).splits.require("eval")
        for each in searches(question)
    ]
    fair = [(hop, query, why) for hop, query, why in every if not mentions(why, hop.answer)]
    say(f"{len(fair)} of {len(every)} hops, {config.retriever.top_k} results a page")
    tool, found = build.search_tool(config, loaded), {}
    for dual, paging in ((False, False), (False, True), (True, False), (True, True)):
        searcher = HarnessSearchTool(replace(config.harness, dual=dual, paging=paging), tool, tool)
        found[dual, paging] = await asyncio.gather(*(finds(searcher, *each) for each in fair))
    plain = found[False, False]
    show_table(
        ["dual retrieval", "a second page", "recall", "against neither"],
        [(*on, fmean(hits), signed(paired_difference(plain, hits))) for on, hits in found.items()],
    )


if __name__ == "__main__":
    use_terminal()
    allow_process_tuning()
    asyncio.run(measure(sys.argv[1:]))
