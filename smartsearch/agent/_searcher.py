"""A searcher: an agent that only searches, and hands passages over to a reader that is frozen."""

import asyncio
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from smartsearch.agent._chat_policy import read_passages
from smartsearch.agent._loop import Agent, StopAfter, Watcher, final_turn, unwatched
from smartsearch.agent._tools import SearchTool
from smartsearch.base._parts import Part
from smartsearch.base._settings import Count, NonNegative, Settings
from smartsearch.base._text import first_words
from smartsearch.llm import CachedChat
from smartsearch.records import Stop, Trajectory
from smartsearch.retrieval import Hit
from smartsearch.retrieval._ranking import fuse_scores

Wording = Literal["question", "last_exchange", "two_exchanges", "dialogue", "recent_twice"]


class SearcherSettings(Settings, frozen=True):
    """How a searcher works. `conf/common.yaml` explains each key, under `searcher`."""

    enabled: bool = False
    searches: Count = 1
    exchanges: Count | None = None
    turn_words: Count | None = None
    wording: Wording = "dialogue"
    plain_weight: NonNegative = 2.0
    depth: Count = 50
    answer_tokens: Count = 64

    def shorten(self, history: Sequence[str]) -> tuple[str, ...]:
        """Return the first exchange, which often names the topic, and the last `exchanges`."""
        exchanges = [history[start : start + 2] for start in range(0, len(history), 2)]
        if self.exchanges:
            exchanges = exchanges[:1] + exchanges[1:][-self.exchanges :]
        return tuple(first_words(turn, self.turn_words) for pair in exchanges for turn in pair)

    def plain_query(self, question: str, history: Sequence[str]) -> str:
        """Return the query that needs no model: the question, with some of its dialogue."""
        # The latest turns come first, because a long query loses its end.
        turns = self.shorten(history)[::-1]
        added: dict[Wording, Sequence[str]] = {
            "question": (),
            "last_exchange": turns[:2],
            "two_exchanges": turns[:4],
            "dialogue": turns,
            "recent_twice": (question, *turns[:2], *turns),
        }
        return " ".join([question, *added[self.wording]])


@dataclass(frozen=True)
class Handover(Part):
    """Merges a trajectory's searches with a plain one, and hands over the `top_k` best passages.

    A `reader` then answers from those. Run on an empty trajectory, it is the plain baseline.
    """

    search: SearchTool
    settings: SearcherSettings = field(default_factory=SearcherSettings)
    reader: CachedChat | None = None

    async def rank(self, trajectory: Trajectory, k: int) -> list[Hit]:
        """Return the `k` best hits of the trajectory's queries and the plain one, together."""
        plain = self.settings.plain_query(trajectory.question, trajectory.history)
        own = trajectory.rounds[: self.settings.searches]  # One turn may have made several calls.
        queries = [plain, *(search.query for search in own)]
        depth = max(k, self.settings.depth)
        plain_hits, *own_hits = await asyncio.gather(*(self.search.hits(q, depth) for q in queries))
        if not any(own_hits):
            return plain_hits[:k]
        weighted = [(hits, 1.0) for hits in own_hits]
        return fuse_scores([*weighted, (plain_hits, self.settings.plain_weight)], k)

    async def run(self, trajectory: Trajectory, watch: Watcher = unwatched) -> Trajectory:
        hits = await self.rank(trajectory, self.search.top_k)
        handed = tuple(self.search.cut(hit.passage, trajectory.question) for hit in hits)
        trajectory = replace(trajectory, handed=handed, stop=trajectory.stop or Stop.SEARCHED)
        if self.reader:
            tokens = self.settings.answer_tokens
            turn = await read_passages(self.reader, trajectory.prompt, handed, tokens)
            # With no answer at all, it would be graded as if it had no reader.
            trajectory = trajectory.then(replace(turn, answer=turn.answer or ""))
        watch(trajectory)
        return trajectory


@dataclass(frozen=True)
class Searcher(Agent):
    """An agent that stops after its searches, and leaves the rest to its `handover`."""

    handover: Handover = field(kw_only=True)

    async def run(self, trajectory: Trajectory, watch: Watcher = unwatched) -> Trajectory:
        return await self.handover.run(await self.search(trajectory, watch), watch)

    async def search(self, trajectory: Trajectory, watch: Watcher = unwatched) -> Trajectory:
        """Make the searches, and hand nothing over yet."""
        settings = self.handover.settings
        trajectory = replace(trajectory, history=settings.shorten(trajectory.history))
        stopping = dataclasses.replace(self, rules=(StopAfter(settings.searches), *self.rules))
        trajectory = await Agent.run(stopping, trajectory, watch)
        last = final_turn(trajectory)
        if last and last.answer is not None:  # Answering is the reader's job.
            malformed = replace(last, answer=None, well_formed=False)
            return replace(
                trajectory, steps=(*trajectory.steps[:-1], malformed), stop=Stop.MALFORMED
            )
        return trajectory
