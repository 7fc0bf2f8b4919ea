"""Runs model calls in batches off the event loop, and coroutines for callers with no loop."""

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
# Once a second thread has computed, OpenMP has more threads than cores, and every call is slower.
_MODEL_THREAD = ThreadPoolExecutor(max_workers=1, thread_name_prefix="models")


async def on_model_thread(call: Callable[..., Reply], *args: object) -> Reply:
    return await asyncio.get_running_loop().run_in_executor(_MODEL_THREAD, call, *args)


def wait_on_model_thread(call: Callable[[], Reply]) -> Reply:
    """Do as `on_model_thread` does, from code that is no coroutine."""
    return _MODEL_THREAD.submit(call).result()


def in_background(work: Coroutine[Any, Any, Reply]) -> Future[Reply]:
    """Run a coroutine on this process's background loop, whether or not the caller has a loop.

    It is always the same loop, because HTTP clients stay tied to the first that they meet.
    """
    return asyncio.run_coroutine_threadsafe(work, _background_loop(os.getpid()))


@cache
def _background_loop(_process: int) -> asyncio.AbstractEventLoop:
    """Start the background loop. The argument gives a forked process a loop of its own."""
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
        """Give each request of the batch its reply or its error, unless it was cancelled."""
        try:
            replies = await on_model_thread(self._answer, [request for request, _ in batch])
            answered = list(zip(batch, replies, strict=True))
        except Exception as error:
            if len(batch) > 1:  # One bad request must fail alone.
                for entry in batch:
                    await self._settle([entry])
                return
            _, future = batch[0]
            if not future.done():
                future.set_exception(error)
            return
        for (_, future), reply in answered:
            if not future.done():
                future.set_result(reply)
