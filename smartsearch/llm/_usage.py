"""Counts the tokens and the money that a trajectory and a run take, and holds a run to its cap."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from filelock import FileLock

from smartsearch.base import SmartSearchError
from smartsearch.base._parts import PickledAfresh
from smartsearch.runs._stored import read_versioned, report_path, write_json

FORMAT = 1


@dataclass
class Usage:
    """The tokens, money and time that some work has taken. `tokens` are those that models wrote."""

    tokens: int = 0
    cost: float = 0.0
    prompt_tokens: int = 0
    began: float = field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.began


_COUNTERS: ContextVar[tuple[Usage, ...]] = ContextVar("usage", default=())


@contextmanager
def counting_usage() -> Iterator[Usage]:
    """Count the usage inside this block. It also counts in every enclosing block."""
    usage = Usage()
    token = _COUNTERS.set((*_COUNTERS.get(), usage))
    try:
        yield usage
    finally:
        _COUNTERS.reset(token)


def add_usage(tokens: int = 0, cost: float = 0.0, prompt_tokens: int = 0) -> None:
    for usage in _COUNTERS.get():
        usage.tokens += tokens
        usage.cost += cost
        usage.prompt_tokens += prompt_tokens


class _Ledger(msgspec.Struct):
    format: int = FORMAT
    spent: dict[str, float] = {}


class Budget(PickledAfresh):
    """An account's spending and its cap. A file keeps the total across reruns and processes."""

    def __init__(self, ledger: Path, account: str, cap: float | None) -> None:
        self._path = report_path(ledger)
        self._lock = FileLock(ledger.with_name(".spending.lock"))
        self._account = account
        self._cap = cap
        self._reserved: list[float] = []
        self._released = asyncio.Condition()

    @property
    def spent(self) -> float:
        return self._read().spent.get(self._account, 0.0)

    @asynccontextmanager
    async def reserve(self, worst_cost: float) -> AsyncIterator[None]:
        """Hold back the most that a request can cost, for as long as it runs."""
        async with self._released:
            await self._released.wait_for(lambda: not self._reserved or self._allows(worst_cost))
            self._require(worst_cost)
            self._reserved.append(worst_cost)
        try:
            yield
        finally:
            self._reserved.remove(worst_cost)
            async with self._released:
                self._released.notify_all()

    def charge(self, cost: float) -> None:
        add_usage(cost=cost)
        if cost:
            with self._lock:
                ledger = self._read()
                ledger.spent[self._account] = ledger.spent.get(self._account, 0.0) + cost
                write_json(self._path, ledger)

    def prepay(self, cost: float) -> None:
        """Check and charge a price that is known beforehand, with no other process in between."""
        with self._lock:
            self._require(cost)
            self.charge(cost)

    def _require(self, cost: float) -> None:
        if not self._allows(cost):
            raise SmartSearchError(
                f"{self._account} has cost {self.spent:.4g}, and the next request could pass "
                f"max_cost={self._cap}. Raise it, and the same command resumes."
            )

    def _allows(self, cost: float) -> bool:
        total = self.spent + sum(self._reserved) + cost
        return self._cap is None or total <= self._cap or math.isclose(total, self._cap)

    def _read(self) -> _Ledger:
        return read_versioned(self._path, _Ledger, FORMAT) if self._path.exists() else _Ledger()
