"""Where work runs: model calls in batches off the event loop, and a loop for callers with none."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, Generic, TypeVar

Request = TypeVar("Request")
Reply = TypeVar("Reply")

# Each model call already uses every core, so two at once would only get in each other's way.
_MODEL_THREAD = ThreadPoolExecutor(max_workers=1, thread_name_prefix="models")


async def on_model_thread(call: Callable[..., Reply], *args: object) -> Reply:
    return await asyncio.get_running_loop().run_in_executor(_MODEL_THREAD, call, *args)


def in_background(work: Coroutine[Any, Any, Reply]) -> Future[Reply]:
    """On one lasting loop, since clients stay tied to their first. The caller may be in another."""
    return asyncio.run_coroutine_threadsafe(work, _background_loop(os.getpid()))


@cache
def _background_loop(_process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="smartsearch", daemon=True).start()
    return loop


class Batcher(Generic[Request, Reply]):
    """Answers whichever requests are waiting with one call, and never waits for more."""

    def __init__(
        self, answer: Callable[[Sequence[Request]], Sequence[Reply]], batch_size: int
    ) -> None:
        self._answer = answer
        self._batch_size = batch_size
        self._waiting: deque[tuple[Request, asyncio.Future[Reply]]] = deque()
        self._drainer: asyncio.Task[None] | None = None

    async def submit(self, request: Request) -> Reply:
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, reply))
        if self._drainer is None or self._drainer.done():
            self._drainer = asyncio.create_task(self._drain())
        return await reply

    async def _drain(self) -> None:
        while self._waiting:
            size = min(self._batch_size, len(self._waiting))
            await self._settle([self._waiting.popleft() for _ in range(size)])

    async def _settle(self, batch: list[tuple[Request, asyncio.Future[Reply]]]) -> None:
        try:
            replies = await on_model_thread(self._answer, [request for request, _ in batch])
            answered = list(zip(batch, replies, strict=True))
        except Exception as error:
            if len(batch) > 1:  # One bad request must fail alone.
                for entry in batch:
                    await self._settle([entry])
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
            return
        for (_, future), reply in answered:
            if not future.done():
                future.set_result(reply)
