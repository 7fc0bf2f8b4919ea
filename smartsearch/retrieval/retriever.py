"""The interface to anything that can be searched."""

from typing import Protocol

from msgspec import Struct

from smartsearch.records.question import Passage

MAX_QUERY_CHARACTERS = 2000


class Hit(Struct, frozen=True):
    passage: Passage
    score: float


class Retriever(Protocol):
    async def search(self, query: str, k: int) -> list[Hit]:
        """Up to `k` hits, the best first. Raises `OutageError` where a service does not answer."""
