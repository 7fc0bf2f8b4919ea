"""What an agent did for one question. A trajectory holds no gold data."""

from collections.abc import Iterable
from enum import StrEnum
from itertools import chain, repeat
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.records._question import Passage, Question

SEARCH = "search"
READING = ("open", "find", "scrape")


class Author(StrEnum):
    POLICY = "policy"
    REWRITER = "rewriter"


class Stop(StrEnum):
    ANSWERED = "answered"
    MALFORMED = "malformed"
    SEARCH_LIMIT = "search_limit"
    TOKEN_LIMIT = "token_limit"
    # The harness's. After any of them, and after the two above, it may still get an answer.
    CONTEXT_LIMIT = "context_limit"
    REPEATED_CALLS = "repeated_calls"
    CALL_BUDGET = "call_budget"
    TOKEN_BUDGET = "token_budget"
    TIME_BUDGET = "time_budget"
    COST_BUDGET = "cost_budget"
    SAME_DOCUMENT = "same_document"
    SAME_DOMAIN = "same_domain"
    NOTHING_NEW = "nothing_new"
    CONTENT_FILTER = "content_filter"  # An endpoint refused to go on. It is final.


class ToolCall(Struct, frozen=True, omit_defaults=True):
    """`id` is the one that a chat server gave it, and `echo` what that wants sent back with it."""

    name: str
    arguments: dict[str, str]
    id: str = ""
    echo: dict[str, Any] = {}

    @classmethod
    def search(cls, query: str) -> "ToolCall":
        return cls(SEARCH, {"query": query})


class ToolSpec(Struct, frozen=True, omit_defaults=True):
    """A tool, as a model is told of it. `arguments` maps each name to its JSON type."""

    name: str
    description: str
    arguments: dict[str, str]
    required: tuple[str, ...]

    def accepts(self, call: ToolCall) -> bool:
        is_whole = all(call.arguments.get(name, "").strip() for name in self.required)
        return call.name == self.name and is_whole


SEARCH_SPEC = ToolSpec(
    SEARCH, "Finds the passages that best match a query.", {"query": "string"}, ("query",)
)


class Observation(Struct, frozen=True, omit_defaults=True, weakref=True):
    """A tool's reply. The passages are as the policy saw them, so they may be cut short.

    `labels` stand before them. `retrieved` names all that a search found, shown or not. A call
    that was `refused` did not run, and `message` tells the policy why.
    """

    passages: tuple[Passage, ...] = ()
    message: str = ""
    refused: bool = False
    repeated: bool = False
    retrieved: tuple[Passage, ...] = ()
    labels: tuple[str, ...] = ()

    @property
    def texts(self) -> list[str]:
        labelled = zip(self.passages, chain(self.labels, repeat("")), strict=False)
        return [f"[{label}] " * bool(label) + passage.contents for passage, label in labelled]


class Tokens(Struct, frozen=True):
    """A turn's token ids, exactly as the policy's context held them.

    Only sampled ids have a log-prob, and they come first. The rest are a rewritten query.
    """

    tokenizer: str
    ids: tuple[int, ...]
    logprobs: tuple[float, ...]


class Turn(Struct, frozen=True, omit_defaults=True, tag="turn"):
    """A thought, then tool calls or an answer. A turn with neither could not be read.

    `echo` holds the fields that a chat server wants sent back with it, such as its reasoning.
    """

    thought: str = ""
    calls: tuple[ToolCall, ...] = ()
    answer: str | None = None
    observations: tuple[Observation, ...] = ()
    author: Author = Author.POLICY
    well_formed: bool = True
    truncated: bool = False
    tokens: Tokens | None = None
    echo: dict[str, Any] = {}

    @property
    def awaits_tools(self) -> bool:
        return len(self.observations) < len(self.calls)

    def with_query(self, query: str) -> "Turn":
        """Its thought, and then a rewriter's query in place of its calls."""
        echo = {name: value for name, value in self.echo.items() if name != "content"}
        return Turn(self.thought, (ToolCall.search(query),), author=Author.REWRITER, echo=echo)


class Note(Struct, frozen=True, omit_defaults=True, tag="note"):
    """A message from the harness to the policy. One that `closes` puts the tools away."""

    text: str
    closes: Stop | None = None


class ContextReset(Struct, frozen=True, omit_defaults=True, tag="reset"):
    """From here on the policy sees the question and the later steps alone.

    One that `carries` is followed by the policy's own note.
    """

    is_retry: bool = False
    carries: bool = False


Step = Turn | Note | ContextReset


class Round(Struct, frozen=True):
    """One search and its results: the unit that is judged. `step` is its turn's position."""

    step: int
    thought: str
    query: str
    passages: tuple[Passage, ...]

    def with_read(self, reply: Observation) -> "Round":
        found = {passage.document for passage in self.passages}
        read = (p for p in reply.passages if p.id in found and p not in self.passages)
        return replace(self, passages=(*self.passages, *read))


class Trajectory(Struct, frozen=True, omit_defaults=True):
    """A branch names its parent, and in `fork` the position of the first step that differs.

    One that was picked from several holds the `others`. `tools` are those that it was offered.
    """

    id: str
    question_id: str
    question: str
    steps: tuple[Step, ...] = ()
    stop: Stop | None = None
    parent_id: str | None = None
    fork: int | None = None
    others: tuple["Trajectory", ...] = ()
    tools: tuple[ToolSpec, ...] = (SEARCH_SPEC,)

    @classmethod
    def start(cls, question: Question, purpose: str, sample: int = 0) -> "Trajectory":
        """An empty trajectory. Its id seeds its sampling, so each purpose draws afresh."""
        return cls(f"{purpose}/{question.id}/{sample}", question.id, question.text)

    def then(self, step: Step) -> "Trajectory":
        return replace(self, steps=(*self.steps, step))

    def observing(self, observations: Iterable[Observation]) -> "Trajectory":
        """With these as the replies to the calls of its last step."""
        answered = replace(self.turns[-1], observations=tuple(observations))
        return replace(self, steps=(*self.steps[:-1], answered))

    def in_words(self) -> "Trajectory":
        """Without its token ids, so that a renderer writes each turn anew in its own form."""
        steps = (replace(s, tokens=None) if isinstance(s, Turn) else s for s in self.steps)
        return replace(self, steps=tuple(steps))

    @property
    def turns(self) -> list[Turn]:
        return [step for step in self.steps if isinstance(step, Turn)]

    @property
    def context(self) -> "Trajectory":
        """What the policy still sees: the steps since the last reset."""
        resets = [n for n, step in enumerate(self.steps) if isinstance(step, ContextReset)]
        return replace(self, steps=self.steps[resets[-1] + 1 :]) if resets else self

    def forgotten(self, step: int) -> int:
        """How many steps the policy has lost by that one, with no note of them."""
        steps = enumerate(self.steps[:step], start=1)
        return max(
            (n for n, s in steps if isinstance(s, ContextReset) and not s.carries), default=0
        )

    def remembered(self, step: int | None = None) -> "Trajectory":
        """Without those steps. By default it is as of its end."""
        lost = self.forgotten(len(self.steps) if step is None else step)
        return replace(self, steps=self.steps[lost:])

    @property
    def closing(self) -> Stop | None:
        """Why the policy has been asked for its answer, if it has."""
        notes = (step for step in reversed(self.context.steps) if isinstance(step, Note))
        return next((note.closes for note in notes), None)

    @property
    def exchanges(self) -> list[tuple[ToolCall, Observation]]:
        """The calls that ran, of any tool."""
        pairs = (p for turn in self.turns for p in zip(turn.calls, turn.observations, strict=False))
        return [(call, observation) for call, observation in pairs if not observation.refused]

    @property
    def shown(self) -> list[Passage]:
        return [passage for _, observation in self.exchanges for passage in observation.passages]

    @property
    def rounds(self) -> list[Round]:
        """What is read of a search's documents, up to the next search, counts as found by it."""
        rounds: list[Round] = []
        for position, step in enumerate(self.steps):
            if not isinstance(step, Turn):
                continue
            for call, reply in zip(step.calls, step.observations, strict=False):
                if call.name == SEARCH and not reply.refused:
                    query = call.arguments["query"]
                    rounds.append(Round(position, step.thought, query, reply.passages))
                elif call.name in READING:
                    rounds = [
                        r.with_read(reply) if r.step == rounds[-1].step else r for r in rounds
                    ]
        return rounds

    @property
    def sampled_tokens(self) -> int:
        """A branch has its prefix and its query for nothing."""
        own = self.steps[0 if self.fork is None else self.fork + 1 :]
        return sum(len(step.tokens.ids) for step in own if isinstance(step, Turn) and step.tokens)

    @property
    def answer(self) -> str | None:
        last = self.steps[-1] if self.stop and self.steps else None
        return last.answer if isinstance(last, Turn) else None

    @property
    def valid_format(self) -> bool:
        return self.answer is not None and all(turn.well_formed for turn in self.turns)
