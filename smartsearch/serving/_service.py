"""Answers questions and runs searches within the server's limits, for every kind of client."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import IO
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from smartsearch.agent import Searcher, SearchTool
from smartsearch.agent._loop import Solver, Watcher, unwatched
from smartsearch.agent.harness._best_of_n import supporting_passages
from smartsearch.base import SmartSearchError, is_refusal, say
from smartsearch.base._settings import Count, Positive, Settings
from smartsearch.data._history import asked
from smartsearch.llm._usage import Usage, counting_usage
from smartsearch.records import Observation, ToolCall, Trajectory, Turn
from smartsearch.retrieval import Hit
from smartsearch.runs._record_file import FORMAT
from smartsearch.serving._citations import without_citations
from smartsearch.serving._log import append_whole, with_failed_search
from smartsearch.serving._sources import Links, Source

HUNG_UP = 499  # nginx's status for a client that closed its connection.
_NO_READER = (
    "This is a searcher with no reader, so it finds passages and answers nothing. Ask /retrieve "
    "or MCP's search, or start the server with reader=endpoint or reader=local."
)


class ServiceSettings(Settings, frozen=True):
    """The server's name, limits and links. `conf/serve_agent.yaml` explains each key."""

    name: str = "smartsearch"
    max_body_kb: Count = 1024
    max_question_characters: Count = 4000
    max_requests: Count = 256
    max_seconds: Positive = 600
    max_k: Count = 100
    max_queries: Count = 4096
    cite: bool = True
    link_base: str | None = None
    link_suffix: str | None = None


class RefusalError(Exception):
    """A request that gets no answer, with the HTTP status and the message for its client."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Answer:
    """`answer` is None where the agent gave none, and `stop` says why it ended.

    An answer that only says that nothing was found has no `sources`.
    """

    answer: str | None
    stop: str
    searches: list[str]
    sources: list[Source]


@dataclass
class _Progress:
    """How far a request has come, and what it has used."""

    trajectory: Trajectory
    usage: Usage

    def follow(self, trajectory: Trajectory) -> None:
        self.trajectory = trajectory


def new_id(prefix: str = "chatcmpl-") -> str:
    return prefix + uuid4().hex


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
        self.top_k = search.top_k
        self.links = Links(settings.link_base, settings.link_suffix)
        self._solver = solver
        self._searcher = solver if isinstance(solver, Searcher) else None
        self._search = search
        self._log = log
        self._places = asyncio.Semaphore(in_flight)

    @property
    def can_answer(self) -> bool:
        """Whether it can answer questions, which a searcher cannot without a reader."""
        return self._searcher is None or self._searcher.handover.reader is not None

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
        if self._searcher:  # Long answers must not crowd out the turns that a searcher reads.
            history = self._searcher.handover.settings.shorten(history)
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
        history: object = (),
    ) -> tuple[Answer, Usage]:
        """Run the agent on a question. `watch` is shown the trajectory as it grows."""
        if not self.can_answer:
            raise RefusalError(400, _NO_READER)
        start = self._start(question, history)
        with self._logged(request_id, start) as progress:

            def follow(trajectory: Trajectory) -> None:
                progress.follow(trajectory)
                watch(trajectory)

            async with self._admitted():
                ended = await self._solver.run(start, follow)
            progress.trajectory = ended
        is_found = ended.answer and not is_refusal(ended.answer)
        passages = supporting_passages(ended) if is_found else []
        sources = [self.links.source(passage) for passage in passages]
        searches = [search.query for search in ended.rounds]
        return Answer(ended.answer or None, str(ended.stop), searches, sources), progress.usage

    async def search(self, query: str, k: int | None, history: object = ()) -> list[Hit]:
        """Return the best `k` hits, or as many as the agent is shown.

        A searcher finds them, after reading the `history`. For any other agent, the retriever does.
        """
        query = self.check(query)
        if k is not None and not 1 <= k <= self.settings.max_k:
            raise RefusalError(400, f"k must be from 1 to serve.max_k={self.settings.max_k}.")
        if self._searcher:
            return await self._hand_over(self._searcher, query, k or self.top_k, history)
        return await self._retrieve(query, k or self.top_k)

    def _start(self, question: str, history: object) -> Trajectory:
        """Return a question's empty trajectory. `history` holds texts or chat messages."""
        try:
            question_asked = asked(self.check(question), history)
        except SmartSearchError as error:
            raise RefusalError(400, str(error)) from None
        turns = list(question_asked.history)
        turns[1::2] = [without_citations(answer) for answer in turns[1::2]]
        question_asked = replace(question_asked, history=self.recent(turns))
        # The id seeds the sampling, so a question gets the answer that `smartsearch ask` gives.
        return Trajectory.start(question_asked, "ask")

    async def _hand_over(
        self, searcher: Searcher, question: str, k: int, history: object
    ) -> list[Hit]:
        start = self._start(question, history)
        with self._logged(new_id(), start) as progress:
            async with self._admitted():
                searched = await searcher.search(start, progress.follow)
                hits = await searcher.handover.rank(searched, k)
            progress.trajectory = replace(searched, handed=tuple(hit.passage for hit in hits))
        return hits

    async def _retrieve(self, query: str, k: int) -> list[Hit]:
        # The log holds trajectories, so a search is logged as one with no question.
        turn = Turn(calls=(ToolCall.search(query),))
        start = Trajectory(id="", question_id="", question="", steps=(turn,))
        with self._logged(new_id(), start) as progress:
            async with self._admitted():
                hits = await self._search.retriever.search(query, k)
            found = Observation(tuple(hit.passage for hit in hits))
            progress.trajectory = start.observing([found])
        return hits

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
