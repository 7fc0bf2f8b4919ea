"""The search tool: it asks a retriever, and decides how much of each passage is shown."""

from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.records.trajectory import Observation, ToolCall
from smartsearch.retrieval.retriever import MAX_QUERY_CHARACTERS, Retriever
from smartsearch.text import first_words


@dataclass(frozen=True)
class SearchTool:
    retriever: Retriever
    top_k: int
    passage_words: int | None = None

    async def __call__(self, call: ToolCall) -> Observation:
        query = call.arguments["query"].strip()[:MAX_QUERY_CHARACTERS]
        hits = await self.retriever.search(query, self.top_k)
        return Observation(
            tuple(
                replace(hit.passage, text=first_words(hit.passage.text, self.passage_words))
                for hit in hits
            )
        )
