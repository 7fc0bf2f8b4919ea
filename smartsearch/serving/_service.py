"""Answers questions and runs searches within the server's limits, for chat and for MCP."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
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
from smartsearch.base._settings import Count, Positive, Settings
from smartsearch.llm._usage import Usage, counting_usage
from smartsearch.records import Observation, Passage, Question, ToolCall, Trajectory, Turn
from smartsearch.runs._record_file import FORMAT
from smartsearch.serving._log import append_whole, with_failed_search

HUNG_UP = 499  # nginx's status for a client that closed its connection.


class ServiceSettings(Settings, frozen=True):
    """The server's name and limits. `conf/serve_agent.yaml` explains each key, under `serve`."""

    name: str = "smartsearch"
    max_body_kb: Count = 1024
    max_question_characters: Count = 4000
    max_requests: Count = 256
    max_seconds: Positive = 600
    max_k: Count = 100


class RefusalError(Exception):
    """A request that gets no answer, with the HTTP status and the message for its client."""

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
    """Runs the agent for clients. `in_flight` requests run at once, and the others wait.

    Each request is appended to `log`, which must be unbuffered, as that of `open_log` is.
    """

    def __init__(
        self,
        solver: Solver,
        search: SearchTool,
        settings: ServiceSettings,
        in_flight: int,
        log: IO[bytes] | None = None,
    ) -> None:
        self.settings = settings
        self.requests = 0
        self._solver = solver
        self._search = search
        self._log = log
        self._places = asyncio.Semaphore(in_flight)

    def check(self, text: str) -> str:
        """Return the stripped text, or refuse one that is blank or too long."""
        text = text.strip()
        if not text:
            raise RefusalError(400, "There is no text to answer.")
        limit = self.settings.max_question_characters
        if len(text) > limit:
            message = f"The text is longer than serve.max_question_characters={limit}."
            raise RefusalError(400, message)
        return text

    def recent(self, history: Sequence[str]) -> tuple[str, ...]:
        """Return the latest exchanges that together are no longer than a question may be."""
        room = self.settings.max_question_characters
        # Each turn is cut to half of the room, so the last exchange always fits.
        turns = [turn[: room // 2] for turn in history]
        start = len(turns)
        while start >= 2:
            room -= max(1, len(turns[start - 2]) + len(turns[start - 1]))
            if room < 0:
                break
            start -= 2
        return tuple(turns[start:])

    async def ask(
        self,
        question: str,
        request_id: str,
        watch: Watcher = unwatched,
        history: Sequence[str] = (),
    ) -> tuple[Answer, Usage]:
        """Run the agent on a question. `watch` is shown the trajectory as it grows."""
        # The id seeds the sampling, so a question gets the answer that `stages.ask` gives.
        asked = Question("ask", self.check(question), history=self.recent(history))
        start = Trajectory.start(asked, "ask")
        with self._logged(request_id, start) as progress:

            def follow(trajectory: Trajectory) -> None:
                progress.trajectory = trajectory
                watch(trajectory)

            async with self._admitted():
                ended = await self._solver.run(start, follow)
            progress.trajectory = ended
        passages = supporting_passages(ended) if ended.answer else []
        sources = [Source.of(passage) for passage in passages]
        searches = [search.query for search in ended.rounds]
        return Answer(ended.answer, str(ended.stop), searches, sources), progress.usage

    async def search(self, query: str, k: int | None) -> list[Source]:
        """Return the retriever's best `k` passages, or as many as the agent is shown."""
        query = self.check(query)
        if k is not None and not 1 <= k <= self.settings.max_k:
            raise RefusalError(400, f"k must be from 1 to serve.max_k={self.settings.max_k}.")
        # The log holds trajectories, so a search is logged as one with no question.
        turn = Turn(calls=(ToolCall.search(query),))
        start = Trajectory(id="", question_id="", question="", steps=(turn,))
        with self._logged(new_id(), start) as progress:
            async with self._admitted():
                hits = await self._search.retriever.search(query, k or self._search.top_k)
            found = Observation(tuple(hit.passage for hit in hits))
            progress.trajectory = start.observing([found])
        return [Source.of(passage) for passage in found.passages]

    @asynccontextmanager
    async def _admitted(self) -> AsyncIterator[None]:
        """Wait for a free place. Turn an overload, a timeout or a failure into a refusal."""
        settings = self.settings
        if self.requests >= settings.max_requests:
            message = f"The server is busy, at serve.max_requests={settings.max_requests}."
            raise RefusalError(429, f"{message} Try again.")
        self.requests += 1
        try:
            async with asyncio.timeout(settings.max_seconds), self._places:
                yield
        except TimeoutError:
            message = f"The request took longer than serve.max_seconds={settings.max_seconds}."
            raise RefusalError(504, message) from None
        except SmartSearchError as error:
            # The error may name the server's hosts and files, so only the operator sees it.
            _tell_operator(f"A request failed: {error}")
            message = "The model or the retriever failed. See the server's output."
            raise RefusalError(503, message) from None
        finally:
            self.requests -= 1

    @contextmanager
    def _logged(self, request_id: str, start: Trajectory) -> Iterator[_Progress]:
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
                if status != 200:
                    progress.trajectory = with_failed_search(progress.trajectory, reason)
                self._record(request_id, progress, status)

    def _record(self, request_id: str, progress: _Progress, status: int) -> None:
        if not self._log:
            return
        entry = {
            "format": FORMAT,
            "time": datetime.now(UTC),
            "model": self.settings.name,
            "status": status,
            "tokens": progress.usage.tokens,
            "seconds": progress.usage.seconds,
            "cost": progress.usage.cost,
            "record": replace(progress.trajectory.without_tokens(), id=request_id, others=()),
        }
        try:
            append_whole(self._log, msgspec.json.encode(entry) + b"\n")
        except OSError as error:  # The client still gets its answer.
            _tell_operator(
                f"{request_id} is missing from serve.log, which cannot be written: {error}"
            )


def _tell_operator(message: str) -> None:
    with suppress(OSError):  # The server's output may be on the same full disk.
        say(message, "yellow")
