"""What both of the server's interfaces do: ask and search within the limits, and log it."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import IO
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from smartsearch.agent import SearchTool
from smartsearch.agent._loop import Solver, Watcher, unwatched
from smartsearch.agent.harness._best_of_n import supporting_passages
from smartsearch.base import SmartSearchError, say
from smartsearch.llm._usage import Usage, counting_usage
from smartsearch.records import Observation, Passage, Question, ToolCall, Trajectory, Turn
from smartsearch.records._trajectory import SEARCH
from smartsearch.runs._record_file import FORMAT
from stages._config import ServeConfig

HUNG_UP = 499


class RefusalError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Source:
    id: str
    title: str
    text: str

    @classmethod
    def of(cls, passage: Passage) -> "Source":
        return cls(passage.id, passage.title, passage.text)


@dataclass(frozen=True)
class Answer:
    """`answer` is None where the agent found none, and `stop` says why it ended."""

    answer: str | None
    stop: str
    searches: list[str]
    sources: list[Source]


@dataclass
class _Progress:
    """How far a request has come, and what it has used."""

    trajectory: Trajectory
    usage: Usage


def new_id() -> str:
    return f"chatcmpl-{uuid4().hex}"


class Service:
    def __init__(
        self,
        solver: Solver,
        search: SearchTool,
        settings: ServeConfig,
        in_flight: int,
        log: IO[bytes] | None = None,
    ) -> None:
        self.settings = settings
        self.requests = 0
        self._solver, self._search, self._log = solver, search, log
        self._places = asyncio.Semaphore(in_flight)

    def check(self, text: str) -> str:
        """Return the stripped text, or refuse one that is blank or too long."""
        if not (text := text.strip()):
            raise RefusalError(400, "There is no text to answer.")
        if len(text) > (most := self.settings.max_question_characters):
            raise RefusalError(400, f"The text is above serve.max_question_characters={most}.")
        return text

    async def ask(
        self, question: str, name: str, watch: Watcher = unwatched
    ) -> tuple[Answer, Usage]:
        # Its id seeds its sampling, so a question gets the answer that `stages.ask` gives.
        start = Trajectory.start(Question("ask", self.check(question)), "ask")
        with self._logged(name, start) as progress:

            def follow(trajectory: Trajectory) -> None:
                progress.trajectory = trajectory
                watch(trajectory)

            async with self._admitted():
                ended = await self._solver.run(start, follow)
            progress.trajectory = ended
        sources = list(map(Source.of, supporting_passages(ended))) if ended.answer else []
        searches = [search.query for search in ended.rounds]
        return Answer(ended.answer, str(ended.stop), searches, sources), progress.usage

    async def search(self, query: str, k: int | None) -> list[Source]:
        query = self.check(query)
        if k is not None and not 1 <= k <= self.settings.max_k:
            raise RefusalError(400, f"k must be from 1 to serve.max_k={self.settings.max_k}.")
        start = Trajectory("", "", "", (Turn("", (ToolCall.search(query),)),))
        with self._logged(new_id(), start) as progress:
            async with self._admitted():
                hits = await self._search.retriever.search(query, k or self._search.top_k)
            found = Observation(tuple(hit.passage for hit in hits))
            progress.trajectory = start.observing([found])
        return list(map(Source.of, found.passages))

    @asynccontextmanager
    async def _admitted(self) -> AsyncIterator[None]:
        if self.requests >= self.settings.max_requests:
            limit = f"serve.max_requests={self.settings.max_requests}"
            raise RefusalError(429, f"{limit} are under way. Try again.")
        self.requests += 1
        try:
            async with asyncio.timeout(most := self.settings.max_seconds), self._places:
                yield
        except TimeoutError:
            raise RefusalError(504, f"It took longer than serve.max_seconds={most}.") from None
        except SmartSearchError as error:  # It may name hosts and files that are not the client's.
            _tell_operator(f"A request failed: {error}")
            raise RefusalError(
                503, "The model or the retriever failed. See the server's output."
            ) from None
        finally:
            self.requests -= 1

    @contextmanager
    def _logged(self, name: str, start: Trajectory) -> Iterator[_Progress]:
        """Log a request when it ends, however it ends."""
        status, reason = 500, "The server failed. See its output."
        with counting_usage() as usage:
            progress = _Progress(start, usage)
            try:
                yield progress
                status = 200
            except RefusalError as refusal:
                status, reason = refusal.status, str(refusal)
                raise
            except asyncio.CancelledError:
                status, reason = HUNG_UP, "The client hung up."
                raise
            finally:
                ended = progress.trajectory
                self._record(
                    name, ended if status == 200 else _failed(ended, reason), usage, status
                )

    def _record(self, name: str, trajectory: Trajectory, usage: Usage, status: int) -> None:
        if not self._log:
            return
        about = {"format": FORMAT, "time": datetime.now(UTC), "model": self.settings.name}
        spent = {"tokens": usage.tokens, "seconds": usage.seconds, "cost": usage.cost}
        record = replace(trajectory.in_words(), id=name, others=())
        line = msgspec.json.encode({**about, "status": status, **spent, "record": record}) + b"\n"
        try:
            _append_whole(self._log, line)
        except OSError as error:  # The client still gets its answer.
            _tell_operator(f"{name} is missing from serve.log, which cannot be written: {error}")


def _failed(trajectory: Trajectory, reason: str) -> Trajectory:
    """Return the trajectory with a failed search at its end, which is what an audit counts.

    Where no search was under way, the question stands as its query.
    """
    last = trajectory.steps[-1] if trajectory.steps else None
    calls = last.calls if isinstance(last, Turn) and last.awaits_tools else ()
    if not any(call.name == SEARCH for call in calls):
        calls = (ToolCall.search(trajectory.question),)
        trajectory = trajectory.then(Turn("", calls))
    return trajectory.observing(Observation(message=reason, refused=True) for _ in calls)


def _append_whole(log: IO[bytes], line: bytes) -> None:
    """Append all of a line to an unbuffered file, or else none of it."""
    written = 0
    try:
        while written < len(line):
            written += log.write(line[written:])
    except OSError:
        if written:
            log.truncate(log.tell() - written)
        raise


def _tell_operator(message: str) -> None:
    with suppress(OSError):  # The server's output may be on the same full disk.
        say(message, "yellow")
