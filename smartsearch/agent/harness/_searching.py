"""The harness's search: dual retrieval, paging, and ranked extracts."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent._extracts import best_extract
from smartsearch.agent._tools import SearchTool, Tool, is_repeat
from smartsearch.agent.harness._settings import HarnessSettings
from smartsearch.base._text import last_words
from smartsearch.records import Observation, Passage, ToolCall, Trajectory
from smartsearch.records._trajectory import SEARCH_SPEC
from smartsearch.retrieval import Hit
from smartsearch.retrieval._ranking import CrossEncoder, fuse
from smartsearch.retrieval._retriever import MAX_QUERY_CHARACTERS

_REASONING_WORDS = 250  # With a query, this is about what an encoder of 512 tokens can read.
_PAGING = " Search for the same query again to see further results."
EXHAUSTED = "This query has no further results. Try another."


@dataclass
class HarnessSearchTool(Tool):
    """The search tool under the harness.

    A model that was `trained` on `tool` is shown its results as in training, and not as extracts.
    """

    settings: HarnessSettings
    tool: SearchTool
    reasoning_tool: SearchTool
    reranker: CrossEncoder | None = None
    trained: bool = False

    def __post_init__(self) -> None:
        paging = _PAGING if self.settings.paging else ""
        self.spec = replace(SEARCH_SPEC, description=SEARCH_SPEC.description + paging)

    async def __call__(self, call: ToolCall, context: Trajectory | None = None) -> Observation:
        assert context is not None
        query = call.arguments["query"]
        hits = await self._retrieve(query, reasoning=context.turns[-1].thought)
        retrieved = [hit.passage for hit in hits]
        candidates = _best_of_each_document(retrieved) if self.settings.evidence else retrieved
        repeated = is_repeat(call, context)
        wants_next_page = repeated and self.settings.paging
        if wants_next_page:
            seen = {passage.document for passage in context.shown}
            candidates = [passage for passage in candidates if passage.document not in seen]
        page = (await self._rerank(query, candidates))[: self._page_size]
        return Observation(
            tuple(self._cut(passage, query, rank) for rank, passage in enumerate(page)),
            EXHAUSTED if wants_next_page and not page else "",
            repeated=repeated and not (wants_next_page and page),
            retrieved=tuple(Passage(passage.id, passage.title, "") for passage in retrieved),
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
        depth = self._page_size
        if settings.evidence or settings.paging or settings.dual:
            depth = max(depth, settings.depth)
        if not (settings.dual and reasoning.strip()):
            return await self.tool.hits(query, depth)
        plain, reasoned = await asyncio.gather(
            self.tool.hits(query, depth),
            self.reasoning_tool.hits(with_reasoning(query, reasoning), depth),
        )
        return fuse([(plain, 1), (reasoned, settings.dual_weight)], depth)

    async def _rerank(self, query: str, passages: Sequence[Passage]) -> Sequence[Passage]:
        """Rerank only the top passages. Reranking them all would undo what the reasoning added."""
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
    """Return the query, where no encoder cuts it, and then the end of the thought behind it."""
    room = MAX_QUERY_CHARACTERS - len(query) - 1
    kept = last_words(reasoning, _REASONING_WORDS)
    return f"{query}\n{kept[-room:]}" if room > 0 else query


def _best_of_each_document(passages: Sequence[Passage]) -> list[Passage]:
    """Return each document's best passage, leaving out copies of a passage already kept."""
    kept: dict[str, Passage] = {}
    for passage in passages:
        if all(passage.contents != other.contents for other in kept.values()):
            kept.setdefault(passage.document, passage)
    return list(kept.values())
