"""The harness's search: dual retrieval, paging, and ranked extracts."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent._tools import SearchTool, Tool, is_repeat
from smartsearch.agent.harness._extracts import best_extract
from smartsearch.agent.harness._settings import HarnessSettings
from smartsearch.base._text import last_words
from smartsearch.records import Observation, Passage, ToolCall, Trajectory
from smartsearch.records._trajectory import SEARCH_SPEC
from smartsearch.retrieval import Hit
from smartsearch.retrieval._ranking import CrossEncoder, fuse
from smartsearch.retrieval._retriever import MAX_QUERY_CHARACTERS

_REASONING_WORDS = 250  # With a query, about what an encoder of 512 tokens can read.
_PAGING = " Search for the same query again to see further results."
EXHAUSTED = "This query has no further results. Try another."


@dataclass
class Searcher(Tool):
    """A model that was `trained` on this retriever is shown as much as it was then."""

    settings: HarnessSettings
    tool: SearchTool
    reasoning_tool: SearchTool
    reranker: CrossEncoder | None = None
    trained: bool = False

    def __post_init__(self) -> None:
        self.spec = replace(
            SEARCH_SPEC, description=SEARCH_SPEC.description + _PAGING * self.settings.paging
        )

    async def __call__(self, call: ToolCall, context: Trajectory | None = None) -> Observation:
        assert context is not None
        query, reasoning = call.arguments["query"], context.turns[-1].thought
        is_again, seen = is_repeat(call, context), {passage.document for passage in context.shown}
        settings = self.settings
        pool = [hit.passage for hit in await self._retrieve(query, reasoning)]
        left = _one_a_document(pool) if settings.evidence else pool
        if turns_page := is_again and settings.paging:
            left = [passage for passage in left if passage.document not in seen]
        page = (await self._rerank(query, left))[: self._page_size]
        return Observation(
            tuple(self._cut(passage, query, rank) for rank, passage in enumerate(page)),
            EXHAUSTED if turns_page and not page else "",
            repeated=is_again and not (turns_page and page),
            retrieved=tuple(Passage(passage.id, passage.title, "") for passage in pool),
            labels=self.tool.labels(page),
        )

    @property
    def _shows_extracts(self) -> bool:
        return self.settings.evidence and not self.trained

    @property
    def _page_size(self) -> int:
        return self.settings.shown if self._shows_extracts else self.tool.top_k

    async def _retrieve(self, query: str, reasoning: str) -> list[Hit]:
        settings = self.settings
        is_deep = settings.evidence or settings.paging or settings.dual
        depth = max(self._page_size, settings.depth * is_deep)
        if not (settings.dual and reasoning.strip()):
            return await self.tool.hits(query, depth)
        plain, reasoned = await asyncio.gather(
            self.tool.hits(query, depth),
            self.reasoning_tool.hits(with_reasoning(query, reasoning), depth),
        )
        return fuse([(plain, 1), (reasoned, settings.dual_weight)], depth)

    async def _rerank(self, query: str, passages: Sequence[Passage]) -> Sequence[Passage]:
        """Only the top, since a reranker of the whole pool would undo the reasoning's part."""
        if self.reranker is None or not passages:
            return passages
        top = passages[: max(self.settings.shown, self._page_size)]
        scores = await self.reranker.score(query, top)
        return [top[n] for n in sorted(range(len(top)), key=lambda n: -scores[n])]

    def _cut(self, passage: Passage, query: str, rank: int) -> Passage:
        settings = self.settings
        if not self._shows_extracts:
            return self.tool.cut(passage, query)
        size = settings.long_words if rank < settings.long_extracts else settings.short_words
        return replace(passage, text=best_extract(passage.text, query, size))


def with_reasoning(query: str, reasoning: str) -> str:
    """The query comes first, where no encoder cuts it. A thought's end is what led to it."""
    room = MAX_QUERY_CHARACTERS - len(query) - 1
    kept = last_words(reasoning, _REASONING_WORDS)
    return f"{query}\n{kept[-room:]}" if room > 0 else query


def _one_a_document(passages: Sequence[Passage]) -> list[Passage]:
    """Each document's best passage, and of equal passages the first."""
    kept: dict[str, Passage] = {}
    for passage in passages:
        if all(passage.contents != other.contents for other in kept.values()):
            kept.setdefault(passage.document, passage)
    return list(kept.values())
