"""The interface to a tool, and the search tool."""

import asyncio
import dataclasses
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from smartsearch.agent._extracts import lead_and_extract
from smartsearch.base import say
from smartsearch.base._errors import RefusedQueryError, ToolError
from smartsearch.base._parts import Part
from smartsearch.base._text import first_words, normalize_words, one_line
from smartsearch.records import Observation, Passage, ToolCall, ToolSpec, Trajectory
from smartsearch.records._trajectory import SEARCH, SEARCH_SPEC
from smartsearch.retrieval import Hit, Retriever
from smartsearch.retrieval._retriever import MAX_QUERY_CHARACTERS
from smartsearch.runs._outages import OutageMeter

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_LABEL_CHARACTERS = 200  # A source or an author is cut to this length.
# A tool's name becomes a tag, so it cannot be the name of one of our other tags.
_NAME = re.compile(r"(?!(?:think|result|information|answer)$)[a-zA-Z_][a-zA-Z0-9_-]*")


class Tool:
    """A function that an agent may call. Use it as a decorator.

    The model is told the function's name, docstring and arguments, which are text, numbers or
    booleans. It returns an `Observation` or something to print, or raises `ToolError`.
    Stored work that used it is reused only if `cache_key` names all that it depends on.
    """

    def __init__(
        self, function: Callable[..., Any], spec: ToolSpec | None = None, cache_key: object = None
    ) -> None:
        self.function = function
        self._cache_key = cache_key or function
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        self._types = {p.name: str if p.annotation is p.empty else p.annotation for p in parameters}
        if not set(self._types.values()) <= _JSON_TYPES.keys():
            raise TypeError(f"The arguments of {function.__name__} must be str, int, float or bool")
        self.spec = spec or ToolSpec(
            function.__name__,
            one_line(function.__doc__ or ""),
            {name: _JSON_TYPES[kind] for name, kind in self._types.items()},
            tuple(p.name for p in parameters if p.default is p.empty),
        )
        if not _NAME.fullmatch(self.spec.name):
            raise ValueError(f"A tool cannot be named {self.spec.name!r}. Rename the function.")

    @property
    def cache_key(self) -> object:
        return self._cache_key

    async def __call__(self, call: ToolCall, context: Trajectory | None = None) -> Observation:
        """Run a call. `context` is what the policy saw, up to and with the turn of this call."""
        try:
            arguments = {
                name: self._convert(name, text.strip())
                for name, text in call.arguments.items()
                if name in self._types
            }
            if inspect.iscoroutinefunction(self.function):
                reply = await self.function(**arguments)
            else:
                reply = await asyncio.to_thread(self.function, **arguments)
        except ToolError as error:
            return Observation(message=str(error), refused=True)
        reply = reply if isinstance(reply, Observation) else Observation(message=str(reply))
        return replace(reply, repeated=bool(context and is_repeat(call, context)))

    def _convert(self, name: str, text: str) -> object:
        try:
            return msgspec.convert(text, self._types[name], strict=False)
        except msgspec.ValidationError:
            raise ToolError(f"`{name}` must be a JSON {self.spec.arguments[name]}.") from None


def call_identity(call: ToolCall) -> object:
    """Return a value that is equal for equal calls. A query's case and punctuation do not count."""
    if call.name == SEARCH:
        return call.name, normalize_words(call.arguments["query"])
    return call.name, call.arguments


def is_repeat(call: ToolCall, context: Trajectory) -> bool:
    return any(call_identity(call) == call_identity(past) for past, _ in context.exchanges)


@dataclass
class SearchTool(Part, Tool):
    """The search tool, which asks a retriever and decides how much of each passage is shown.

    A passage is cut to `passage_words`. With `extracts`, half of those are taken from where the
    query fits best. `shows` names the fields in its label: document, source, date or author.
    """

    retriever: Retriever
    top_k: int = 5
    passage_words: int | None = None
    refusals: OutageMeter = dataclasses.field(
        default_factory=lambda: OutageMeter("the retriever"), compare=False
    )
    extracts: bool = False
    shows: Sequence[str] = ()
    spec = SEARCH_SPEC

    async def __call__(self, call: ToolCall, context: Trajectory | None = None) -> Observation:
        query = call.arguments["query"]
        hits = await self.hits(query, self.top_k)
        passages = tuple(self.cut(hit.passage, query) for hit in hits)
        return Observation(passages, labels=self.labels(passages))

    def labels(self, passages: Sequence[Passage]) -> tuple[str, ...]:
        return tuple(map(self._label, passages)) if self.shows else ()

    def _label(self, passage: Passage) -> str:
        parts = []
        for name in self.shows:
            value = one_line(getattr(passage, name))
            if value:
                parts.append(
                    value if name == "document" else f"{name}: {value[:_LABEL_CHARACTERS]}"
                )
        return " | ".join(parts)

    def cut(self, passage: Passage, query: str) -> Passage:
        if self.extracts and self.passage_words:
            return replace(passage, text=lead_and_extract(passage, query, self.passage_words))
        return replace(passage, text=first_words(passage.text, self.passage_words))

    async def hits(self, query: str, k: int) -> list[Hit]:
        """Search. A blank or refused query finds nothing, since the query itself is at fault."""
        query = query.strip()[:MAX_QUERY_CHARACTERS]
        try:
            hits = await self.retriever.search(query, k) if query else []
        except RefusedQueryError as error:
            self.refusals.failed(error)
            say(str(error))
            return []
        self.refusals.succeeded()
        return hits
