"""Keeps what a model or a retriever replied, so that nothing is asked twice."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import diskcache
import msgspec

from smartsearch.base import SmartSearchError, digest
from smartsearch.base._hashing import file_digest

_LARGE_FILE_BYTES = 2**26
Value = TypeVar("Value")
Answer = TypeVar("Answer")


class Store(Protocol):
    """Where a `Memo` keeps its values. A dictionary will do."""

    def get(self, key: str, /) -> bytes | None: ...

    def __setitem__(self, key: str, value: bytes, /) -> None: ...


class DiskStore:
    """A store on disk that processes can share. An entry lasts for `seconds`, or for ever."""

    def __init__(self, folder: Path, seconds: float | None = None) -> None:
        self._folder = folder
        self._seconds = seconds

    @cached_property
    def _cache(self) -> diskcache.Cache:
        return diskcache.Cache(str(self._folder), eviction_policy="none")

    @contextmanager
    def opened(self) -> Iterator[diskcache.Cache]:
        """Yield the database, and turn its failures into a message for the user."""
        try:
            yield self._cache
        except (sqlite3.Error, diskcache.Timeout, OSError) as error:
            raise SmartSearchError(
                f"The cache in {self._folder} cannot be used: {error}. If its disk is full, free "
                "some space, and the same command resumes."
            ) from error

    def get(self, key: str) -> bytes | None:
        with self.opened() as cache:
            value: bytes | None = cache.get(key)
        return value

    def __setitem__(self, key: str, value: bytes) -> None:
        with self.opened() as cache:
            cache.set(key, value, expire=self._seconds)


class Memo(Generic[Value]):
    """A cache of async results. Equal requests that overlap in time share one computation."""

    def __init__(self, store: Store, kind: type[Value]) -> None:
        self._store = store
        self._kind = kind
        self._running: dict[str, asyncio.Future[Value]] = {}

    async def fetch(
        self, key: str, make: Callable[[], Awaitable[Value]], read: Callable[[Value], Answer]
    ) -> Answer:
        """Return `read` of the cached value, which `make` computes if there is none.

        Nothing is stored if `make` fails, or if `read` rejects the value by raising.
        """
        stored = self._store.get(key)
        if stored is not None:
            return read(msgspec.json.decode(stored, type=self._kind))

        async def make_and_store() -> Value:
            try:
                value = await make()
                read(value)
                self._store[key] = msgspec.json.encode(value)
                return value
            finally:
                del self._running[key]

        if key not in self._running:
            self._running[key] = asyncio.create_task(make_and_store())
        return read(await asyncio.shield(self._running[key]))


def file_key(path: Path, cache: Path) -> str:
    """Return a hash of the file's content. A large file's is remembered until the file changes."""
    status = path.stat()
    if status.st_size < _LARGE_FILE_BYTES:
        return file_digest(path)
    key = digest(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    with DiskStore(cache / "digests").opened() as known:
        if key not in known:
            known[key] = file_digest(path)
        return str(known[key])
