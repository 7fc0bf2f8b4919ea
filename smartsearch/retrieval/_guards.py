"""Wrappers that bound what any retriever costs, and ride out its outages.

What they count is kept in files, so a limit holds for all of a run's processes together.
"""

import asyncio
import math
import time
from dataclasses import dataclass, field
from functools import partial

from smartsearch.base import OutageError, digest, say
from smartsearch.llm._usage import Budget
from smartsearch.retrieval._retriever import Hit, Retriever
from smartsearch.runs._cache import DiskStore, Memo, Store
from smartsearch.runs._outages import retry

FORMAT = 1


class Cached:
    def __init__(self, inner: Retriever, store: Store, cache_key: object = None) -> None:
        self._inner = inner
        self._memo = Memo(store, list[Hit])
        self._cache_key = cache_key

    async def search(self, query: str, k: int) -> list[Hit]:
        key = digest(FORMAT, self._cache_key, query, k)
        return await self._memo.fetch(key, lambda: self._inner.search(query, k), list)


@dataclass(frozen=True)
class RateLimited:
    """Starts are evenly spaced. `clock` holds, under `service`, the time of the latest."""

    inner: Retriever
    per_minute: float
    clock: DiskStore
    service: str
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def search(self, query: str, k: int) -> list[Hit]:
        async with self._turn:
            gap = 60 / self.per_minute
            with self.clock.opened() as clock, clock.transact():
                start = max(time.time(), clock.get(self.service, 0.0) + gap)
                clock[self.service] = start
            await asyncio.sleep(start - time.time())
        return await self.inner.search(query, k)


@dataclass(frozen=True)
class Retrying:
    """Repeats a search through an outage of up to `seconds`, so a restart costs no trajectory."""

    inner: Retriever
    seconds: float
    _waiting: set[object] = field(default_factory=set)

    async def search(self, query: str, k: int) -> list[Hit]:
        ticket = object()

        def announce(error: OutageError) -> None:
            if not self._waiting:
                say(f"{error}\nTrying again for up to {self.seconds:g} s.")
            self._waiting.add(ticket)

        try:
            return await retry(
                partial(self.inner.search, query, k), math.inf, self.seconds, announce
            )
        finally:
            self._waiting.discard(ticket)


@dataclass(frozen=True)
class Budgeted:
    """A search is paid for before it is sent, so the cap is never passed."""

    inner: Retriever
    budget: Budget
    price: float

    async def search(self, query: str, k: int) -> list[Hit]:
        self.budget.prepay(self.price)
        return await self.inner.search(query, k)
