"""Wrappers that bound what any retriever costs, and ride out its outages.

What they count is kept in files, so a limit holds for all of a run's processes together.
"""

import asyncio
import time
from dataclasses import dataclass, field
from itertools import count

from smartsearch._console import say
from smartsearch._errors import OutageError
from smartsearch._hashing import digest
from smartsearch._llm.spending import Budget
from smartsearch._retrieval.retriever import Hit, Retriever
from smartsearch._runs.cache import DiskStore, Memo, Store

FORMAT = 1
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 8.0


class Cached:
    def __init__(self, inner: Retriever, store: Store, identity: object = None) -> None:
        self._inner = inner
        self._memo = Memo(store, list[Hit])
        self._identity = identity

    async def search(self, query: str, k: int) -> list[Hit]:
        key = digest(FORMAT, self._identity, query, k)
        return await self._memo.fetch(key, lambda: self._inner.search(query, k), list)


@dataclass(frozen=True)
class Paced:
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
class Patient:
    """Repeats a search through an outage of up to `seconds`, so a restart costs no trajectory."""

    inner: Retriever
    seconds: float
    _waiting: set[object] = field(default_factory=set)

    async def search(self, query: str, k: int) -> list[Hit]:
        waits = (min(_FIRST_WAIT * 2 ** min(n, 16), _LONGEST_WAIT) for n in count())
        deadline, ticket = None, object()
        try:
            while True:
                try:
                    return await self.inner.search(query, k)
                except OutageError as error:
                    deadline = deadline or time.monotonic() + self.seconds
                    if (left := deadline - time.monotonic()) <= 0:
                        raise
                    if not self._waiting:
                        say(f"{error}\nTrying again for up to {self.seconds:g} s.")
                    self._waiting.add(ticket)
                    await asyncio.sleep(min(next(waits), left))
        finally:
            self._waiting.discard(ticket)


@dataclass(frozen=True)
class Metered:
    """A search is paid for before it is sent, so the cap is never passed."""

    inner: Retriever
    budget: Budget
    price: float

    async def search(self, query: str, k: int) -> list[Hit]:
        self.budget.prepay(self.price)
        return await self.inner.search(query, k)
