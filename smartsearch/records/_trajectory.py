"""What an agent did for one question. A trajectory holds no gold data."""

from collections.abc import Iterable
from enum import StrEnum
from itertools import chain, repeat
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.records._question import Passage, Question, as_dialogue

SEARCH = "search"
READING = ("open", "find", "scrape")


class Author(StrEnum):
    """Who wrote a turn's query."""

    POLICY = "policy"
    REWRITER = "rewriter"


class Stop(StrEnum):
    """Why a trajectory ended."""

    ANSWERED = "answered"
    MALFORMED = "malformed"
    SEARCH_LIMIT = "search_limit"
    TOKEN_LIMIT = "token_limit"
    SEARCHED = "searched"  # It was asked only to search, and it has.
    # The harness sets those below. After them, or either limit above, it may ask for an answer.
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
    """A turn's call of one tool.

    `id` is the one that a chat server gave it, and `echo` is what the server wants back with it.
    """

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
        """Return whether the call names this tool and fills in each required argument."""
        is_filled = all(call.arguments.get(name, "").strip() for name in self.required)
        return call.name == self.name and is_filled


SEARCH_SPEC = ToolSpec(
    SEARCH, "Finds the passages that best match a query.", {"query": "string"}, ("query",)
)


class Observation(Struct, frozen=True, omit_defaults=True, weakref=True):
    """A tool's reply. The passages are as the policy saw them, so they may be cut short.

    `labels` has a label for each passage, or is empty. `retrieved` names all that a search found,
    shown or not. A call that was `refused` did not run, and `message` tells the policy why.
    """

    passages: tuple[Passage, ...] = ()
    message: str = ""
    refused: bool = False
    repeated: bool = False
    retrieved: tuple[Passage, ...] = ()
    labels: tuple[str, ...] = ()

    @property
    def texts(self) -> list[str]:
        """Each passage as it is shown, after its label if it has one."""
        labelled = zip(self.passages, chain(self.labels, repeat("")), strict=False)
        return [f"[{label}] {p.contents}" if label else p.contents for p, label in labelled]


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
        """Return a turn with the same thought, and a rewriter's query in place of the calls."""
        echo = {name: value for name, value in self.echo.items() if name != "content"}
        return Turn(self.thought, (ToolCall.search(query),), author=Author.REWRITER, echo=echo)


class Note(Struct, frozen=True, omit_defaults=True, tag="note"):
    """A message from the harness to the policy. One that `closes` asks for the final answer."""

    text: str
    closes: Stop | None = None


class ContextReset(Struct, frozen=True, omit_defaults=True, tag="reset"):
    """The point from which the policy sees only the question and the later steps.

    One that `carries` is followed by a note that the policy wrote for itself.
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
        """Return the round with what a reading tool showed of the documents that it found."""
        found = {passage.document for passage in self.passages}
        read = (p for p in reply.passages if p.id in found and p not in self.passages)
        return replace(self, passages=(*self.passages, *read))


class Trajectory(Struct, frozen=True, omit_defaults=True):
    """All that an agent did for one question, as a sequence of turns, notes and resets.

    A branch names its parent, and in `fork` the position of the first step that differs. One that
    was picked from several holds the `others`. `tools` are those that the agent was offered.
    `history` holds the dialogue's earlier turns, as far as the agent was shown them.
    `handed` holds the passages that a searcher handed over, and is None for any other agent.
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
    history: tuple[str, ...] = ()
    handed: tuple[Passage, ...] | None = None

    @classmethod
    def start(cls, question: Question, purpose: str, sample: int = 0) -> "Trajectory":
        """Return an empty trajectory. Its id seeds its sampling, so each purpose draws afresh."""
        name = f"{purpose}/{question.id}/{sample}"
        return cls(name, question.id, question.text, history=question.history)

    @property
    def prompt(self) -> str:
        """The question with its history, as a model reads it."""
        return as_dialogue(self.history, self.question)

    def then(self, step: Step) -> "Trajectory":
        """Return the trajectory with one more step."""
        return replace(self, steps=(*self.steps, step))

    def observing(self, observations: Iterable[Observation]) -> "Trajectory":
        """Return the trajectory with these replies to the calls of its last step."""
        answered = replace(self.turns[-1], observations=tuple(observations))
        return replace(self, steps=(*self.steps[:-1], answered))

    def without_tokens(self) -> "Trajectory":
        """Return the trajectory without token ids, so that a renderer writes each turn anew."""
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

    def forgotten_steps(self, step: int) -> int:
        """Return how many steps a context reset removed before `step`, with no note of them."""
        lost = 0
        for position, earlier in enumerate(self.steps[:step]):
            if isinstance(earlier, ContextReset) and not earlier.carries:
                lost = position + 1
        return lost

    def remembered(self, step: int | None = None) -> "Trajectory":
        """Return the trajectory without the steps forgotten before `step`, or before its end."""
        lost = self.forgotten_steps(len(self.steps) if step is None else step)
        return replace(self, steps=self.steps[lost:])

    @property
    def closing(self) -> Stop | None:
        """Why the policy has been asked for its answer, if it has."""
        notes = (step for step in reversed(self.context.steps) if isinstance(step, Note))
        return next((note.closes for note in notes), None)

    @property
    def exchanges(self) -> list[tuple[ToolCall, Observation]]:
        """Each call that ran, of any tool, with its reply."""
        return [
            (call, reply)
            for turn in self.turns
            for call, reply in zip(turn.calls, turn.observations, strict=False)
            if not reply.refused
        ]

    @property
    def shown(self) -> list[Passage]:
        """Every passage that a tool showed the policy, in order."""
        return [passage for _, observation in self.exchanges for passage in observation.passages]

    @property
    def rounds(self) -> list[Round]:
        """Each search with its results, and with what was read of them before the next search."""
        rounds: list[Round] = []
        for position, step in enumerate(self.steps):
            if not isinstance(step, Turn):
                continue
            for call, reply in zip(step.calls, step.observations, strict=False):
                if call.name == SEARCH and not reply.refused:
                    query = call.arguments["query"]
                    rounds.append(Round(position, step.thought, query, reply.passages))
                elif call.name in READING:  # It counts for each search of the last searching turn.
                    rounds = [
                        r.with_read(reply) if r.step == rounds[-1].step else r for r in rounds
                    ]
        return rounds

    @property
    def sampled_tokens(self) -> int:
        """How many tokens were sampled for it. A branch's prefix and forked turn do not count."""
        steps = self.steps if self.fork is None else self.steps[self.fork + 1 :]
        return sum(len(step.tokens.ids) for step in steps if isinstance(step, Turn) and step.tokens)

    @property
    def answer(self) -> str | None:
        last = self.steps[-1] if self.stop and self.steps else None
        return last.answer if isinstance(last, Turn) else None

    @property
    def valid_format(self) -> bool:
        is_complete = self.answer is not None or self.stop is Stop.SEARCHED
        return is_complete and all(turn.well_formed for turn in self.turns)
