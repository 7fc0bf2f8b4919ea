"""What an agent did for one question. A trajectory holds no gold data."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.records.question import Passage, Question

SEARCH = "search"


class Author(StrEnum):
    POLICY = "policy"
    REWRITER = "rewriter"


class Stop(StrEnum):
    ANSWERED = "answered"
    MALFORMED = "malformed"
    SEARCH_LIMIT = "search_limit"
    TOKEN_LIMIT = "token_limit"


class ToolCall(Struct, frozen=True):
    name: str
    arguments: dict[str, str]

    @classmethod
    def search(cls, query: str) -> "ToolCall":
        return cls(SEARCH, {"query": query})


class Observation(Struct, frozen=True):
    """A tool's reply. The passages are as the policy saw them, so they may be cut short."""

    passages: tuple[Passage, ...] = ()


class Tokens(Struct, frozen=True):
    """A turn's token ids, exactly as the policy's context held them.

    Only sampled ids have a log-prob, and they come first. The rest are a rewritten query.
    """

    tokenizer: str
    ids: tuple[int, ...]
    logprobs: tuple[float, ...]


class Turn(Struct, frozen=True, omit_defaults=True, tag="turn"):
    """A thought, then tool calls or an answer. A turn with neither could not be read."""

    thought: str = ""
    calls: tuple[ToolCall, ...] = ()
    answer: str | None = None
    observations: tuple[Observation, ...] = ()
    author: Author = Author.POLICY
    well_formed: bool = True
    truncated: bool = False
    tokens: Tokens | None = None

    @property
    def awaits_tools(self) -> bool:
        return len(self.observations) < len(self.calls)


class Note(Struct, frozen=True, tag="note"):
    """A message from the harness to the policy."""

    text: str


class ContextReset(Struct, frozen=True, tag="reset"):
    """From here on the policy sees the question and the later steps alone."""


Step = Turn | Note | ContextReset


class Round(Struct, frozen=True):
    """One search and its results: the unit that is judged. `step` is its turn's position."""

    step: int
    thought: str
    query: str
    passages: tuple[Passage, ...]


class Trajectory(Struct, frozen=True, omit_defaults=True):
    """A branch names its parent, and in `fork` the position of the first step that differs."""

    id: str
    question_id: str
    question: str
    steps: tuple[Step, ...] = ()
    stop: Stop | None = None
    parent_id: str | None = None
    fork: int | None = None

    @classmethod
    def start(cls, question: Question, purpose: str, sample: int = 0) -> "Trajectory":
        """An empty trajectory. Its id seeds its sampling, so each purpose draws afresh."""
        return cls(f"{purpose}/{question.id}/{sample}", question.id, question.text)

    def then(self, step: Step) -> "Trajectory":
        return replace(self, steps=(*self.steps, step))

    def in_words(self) -> "Trajectory":
        """Without its token ids, so that a protocol writes each turn anew in its own form."""
        steps = (replace(s, tokens=None) if isinstance(s, Turn) else s for s in self.steps)
        return replace(self, steps=tuple(steps))

    @property
    def turns(self) -> list[Turn]:
        return [step for step in self.steps if isinstance(step, Turn)]

    @property
    def rounds(self) -> list[Round]:
        return [
            Round(position, step.thought, call.arguments["query"], observation.passages)
            for position, step in enumerate(self.steps)
            if isinstance(step, Turn)
            for call, observation in zip(step.calls, step.observations, strict=False)
            if call.name == SEARCH
        ]

    @property
    def answer(self) -> str | None:
        return self.turns[-1].answer if self.stop is Stop.ANSWERED else None

    @property
    def valid_format(self) -> bool:
        return self.stop is Stop.ANSWERED and all(turn.well_formed for turn in self.turns)
