"""Wrappers that bound what any retriever costs, and ride out its outages.

What they count is kept in files, so a limit holds for all of a run's processes together.
"""

import asyncio
import math
import time
from dataclasses import dataclass, field
from functools import cached_property, partial

from smartsearch.base import OutageError, digest, say
from smartsearch.base._parts import Part, PickledAfresh, key_of
from smartsearch.llm._usage import Budget
from smartsearch.retrieval._retriever import Hit, Retriever
from smartsearch.runs._cache import DiskStore, Memo, Store
from smartsearch.runs._migration import released_key
from smartsearch.runs._outages import retry

FORMAT = 1


@dataclass(frozen=True)
class Revised(Part):
    """A service under the user's name for the state of its index, which we cannot see."""

    inner: Retriever
    revision: str | int

    async def search(self, query: str, k: int) -> list[Hit]:
        return await self.inner.search(query, k)


@dataclass(frozen=True)
class _Transparent(PickledAfresh):
    """A wrapper that changes no result, and so has the key of what it wraps."""

    inner: Retriever

    @property
    def cache_key(self) -> object:
        return self.inner


@dataclass(frozen=True)
class Cached(_Transparent):
    """Keeps searches in `store`. With `needs_sources`, hits stored without them do not count."""

    store: Store
    needs_sources: bool = False

    @cached_property
    def _memo(self) -> Memo[list[Hit]]:
        return Memo(self.store, list[Hit])

    @cached_property
    def _retriever_keys(self) -> tuple[object, object]:
        """The retriever's key now, and its key in the releases whose stored searches we reuse."""
        key = key_of(self.inner)
        return key, released_key("cached searches", [key, self.needs_sources])

    async def search(self, query: str, k: int) -> list[Hit]:
        current, released = (digest(FORMAT, key, query, k) for key in self._retriever_keys)
        key = current if self.store.get(released) is None else released
        return await self._memo.fetch(key, lambda: self.inner.search(query, k), list)


@dataclass(frozen=True)
class RateLimited(_Transparent):
    """Spaces searches evenly. `clock` holds, under `service`, the time when the latest began."""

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
class Retrying(_Transparent):
    """Repeats a search through an outage of up to `seconds`, so a restart costs no trajectory."""

    seconds: float
    _waiting: set[object] = field(default_factory=set)

    async def search(self, query: str, k: int) -> list[Hit]:
        ticket = object()

        def announce(error: OutageError) -> None:
            if not self._waiting:  # Only the first search that meets an outage announces it.
                say(f"{error}\nTrying again for up to {self.seconds:g} s.")
            self._waiting.add(ticket)

        attempt = partial(self.inner.search, query, k)
        try:
            return await retry(attempt, math.inf, self.seconds, announce)
        finally:
            self._waiting.discard(ticket)


@dataclass(frozen=True)
class Budgeted(_Transparent):
    """Pays for each search before it is sent, so that the cap is never passed."""

    budget: Budget
    price: float

    async def search(self, query: str, k: int) -> list[Hit]:
        self.budget.prepay(self.price)
        return await self.inner.search(query, k)
