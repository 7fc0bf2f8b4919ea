"""The one place where steps become tokens and a loss mask."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from smartsearch.agent import _export as export
from smartsearch.agent import _tags as tags
from smartsearch.agent._messages import opening
from smartsearch.base import digest
from smartsearch.llm import Sample, Tokenizer
from smartsearch.records import (
    Author,
    ContextReset,
    Note,
    Observation,
    Tokens,
    ToolCall,
    Trajectory,
    Turn,
)
from smartsearch.records._trajectory import SEARCH, SEARCH_SPEC

_Ids = tuple[int, ...]
# Each turn renders all before it. Results are encoded once, and kept while their trajectory lives.
_ENCODED = WeakKeyDictionary[Observation, dict[object, _Ids]]()
_PROMPTS = 1024


class TokenSequence(Struct):
    """One context. `mask` is 1 at the ids that are trained. `fork` is where a branch diverges.

    `logprobs` are by position, of the sampled ids alone. `turns` are the positions of each step.
    """

    ids: list[int]
    mask: list[int]
    prompt_length: int
    fork: int | None = None
    logprobs: dict[int, float] = {}
    turns: dict[int, range] = {}

    def extend(self, ids: tuple[int, ...], trained: bool) -> None:
        self.ids += ids
        self.mask += [int(trained)] * len(ids)

    @classmethod
    def completing(cls, prompt: Sequence[int], reply: Sequence[int]) -> "TokenSequence":
        return cls([*prompt, *reply], [0] * len(prompt) + [1] * len(reply), len(prompt))


class Renderer(Protocol):
    """Says how a trajectory becomes tokens and a mask, and how sampled tokens become a turn."""

    def context(self, trajectory: Trajectory) -> TokenSequence:
        """What the policy reads before it writes its next turn."""

    def stop(self, trajectory: Trajectory) -> tuple[str, ...]:
        """The strings that end that turn."""

    def read(self, trajectory: Trajectory, sample: Sample) -> Turn:
        """That turn. It keeps its ids in `tokens`, so that they are never encoded again."""

    def with_query(self, before: Trajectory, turn: Turn, query: str) -> Turn:
        """The turn that followed `before`, with another query that is not yet searched."""

    def training_sequences(
        self, trajectory: Trajectory, train_rewrites: bool = True, masked: Collection[int] = ()
    ) -> list[TokenSequence]:
        """One sequence for each context. The steps at `masked` stay in it, and are not trained."""

    def save(self, model_folder: Path) -> None:
        """What must stand beside trained weights, the tokenizer included."""


class ProtocolRenderer(ABC):
    """What the renderers of our protocols share."""

    def __init__(self, tokenizer: Tokenizer, spec: tags.ProtocolSpec) -> None:
        self.tokenizer = tokenizer
        self.spec = spec
        self._prompts: LRUCache[object, _Ids] = LRUCache(_PROMPTS)
        self._identity = digest(tokenizer.name, tokenizer.pretrained.chat_template, spec.name)

    @abstractmethod
    def stop(self, trajectory: Trajectory) -> tuple[str, ...]: ...

    @abstractmethod
    def read(self, trajectory: Trajectory, sample: Sample) -> Turn: ...

    @abstractmethod
    def with_query(self, before: Trajectory, turn: Turn, query: str) -> Turn: ...

    @abstractmethod
    def export(self, folder: Path, tools: tags.Tools = (SEARCH_SPEC,)) -> None:
        """Makes a saved model work in any server, as an agent with these tools."""

    @abstractmethod
    def _render(self, trajectory: Trajectory, train_rewrites: bool) -> list[TokenSequence]: ...

    def save(self, model_folder: Path) -> None:
        self.tokenizer.save(model_folder)
        self.spec.save(model_folder)
        self.export(model_folder)

    def context(self, trajectory: Trajectory) -> TokenSequence:
        return self._render(trajectory, train_rewrites=True)[-1]

    def training_sequences(
        self, trajectory: Trajectory, train_rewrites: bool = True, masked: Collection[int] = ()
    ) -> list[TokenSequence]:
        """Results that no turn follows are left off."""
        if trajectory.steps and isinstance(last := trajectory.steps[-1], Turn):
            steps = (*trajectory.steps[:-1], replace(last, observations=()))
            trajectory = replace(trajectory, steps=steps)
        sequences = self._render(trajectory, train_rewrites)
        for sequence in sequences:
            for span in (span for step, span in sequence.turns.items() if step in masked):
                sequence.mask[span.start : span.stop] = [0] * len(span)
        return sequences

    @abstractmethod
    def _prompt_text(self, question: str, tools: tags.Tools) -> str: ...

    def _prompt(self, question: str, tools: tags.Tools) -> TokenSequence:
        if (ids := self._prompts.get(key := (question, str(tools)))) is None:
            ids = self._prompts[key] = self.tokenizer.encode(self._prompt_text(question, tools))
        return TokenSequence.completing(ids, ())

    def _encoded(self, observation: Observation, key: object, write: Callable[[], str]) -> _Ids:
        """`key` is all else that the text depends on."""
        known, key = _ENCODED.setdefault(observation, {}), (self._identity, key)
        if key not in known:
            known[key] = self.tokenizer.encode(write())
        return known[key]

    def _own_tokens(self, turn: Turn) -> Tokens | None:
        own = turn.tokens is not None and turn.tokens.tokenizer == self.tokenizer.name
        return turn.tokens if own else None

    def _parts(self, turn: Turn) -> list[Turn]:
        """The parallel calls of a turn from a teacher or a log become a turn each."""
        if self._own_tokens(turn) or not turn.calls:
            return [turn]
        return [
            Turn("" if position else turn.thought, (call,), None, turn.observations[position:][:1])
            for position, call in enumerate(turn.calls)
        ]

    def _spliced(self, before: Trajectory, turn: Turn, old: Tokens, lead: str, rest: str) -> Turn:
        """It keeps the old ids as far as they spell `lead`. Its format is that of its new text."""
        kept = len(old.ids)
        while not lead.startswith(kept_text := self.tokenizer.decode(old.ids[:kept])):
            kept -= 1
        ids = old.ids[:kept] + self.tokenizer.encode(lead[len(kept_text) :] + rest)
        well_formed = self.read(before, Sample(ids, ())).well_formed
        tokens = Tokens(old.tokenizer, ids, old.logprobs[:kept])
        return replace(turn, well_formed=well_formed, tokens=tokens)

    @staticmethod
    def _add_sampled(
        sequence: TokenSequence, turn: Turn, tokens: Tokens, train_rewrites: bool
    ) -> None:
        sampled = len(tokens.logprobs)
        sequence.logprobs.update(enumerate(tokens.logprobs, start=len(sequence.ids)))
        sequence.extend(tokens.ids[:sampled], trained=True)
        if turn.author is Author.REWRITER:
            sequence.fork = len(sequence.ids)
        sequence.extend(tokens.ids[sampled:], trained=train_rewrites)

    @staticmethod
    def _mapped(turn: Turn, escape: Callable[[str], str]) -> Turn:
        calls = tuple(
            ToolCall(c.name, {n: escape(v) for n, v in c.arguments.items()}) for c in turn.calls
        )
        return Turn(escape(turn.thought), calls, turn.answer and escape(turn.answer))


class TagRenderer(ProtocolRenderer):
    """The renderer of SmartSearch's and Search-R1's tags."""

    @property
    def _opening(self) -> str:
        """Our prompt opens the first thought. Search-R1's leaves that to the model."""
        return tags.THINK if self.spec.name == "smartsearch" else ""

    def stop(self, trajectory: Trajectory) -> tuple[str, ...]:
        return tags.stops(trajectory.tools)

    def export(self, folder: Path, tools: tags.Tools = (SEARCH_SPEC,)) -> None:
        told, described = self.spec.instructions, tags.describe_tools(tools)
        is_open = self.tokenizer.render(opening(told, "?")).rstrip().endswith(tags.THINK)
        trained = {
            "protocol": self.spec.name,
            "opening": "" if is_open else self._opening,
            "opened": tags.THINK * is_open,
            "names": list(dict.fromkeys([SEARCH, *(spec.name for spec in tools)])),
            "bare": [spec.name for spec in tools if tags.sole_argument(spec)],
            "known": export.stock_instructions(told, described),
            "markers": [*tags.markers(tools), *self.tokenizer.markers],
        }
        around = (export.template("tags"), export.template("tags_end"))
        export.write_template(folder, self.tokenizer, told + described, trained, *around)
        export.write_stops(folder, self.tokenizer, tags.stops(tools))

    def read(self, trajectory: Trajectory, sample: Sample) -> Turn:
        text, ended = self.tokenizer.decode_turn(sample.ids)
        opening = "" if trajectory.context.turns else self._opening
        turn = tags.read_turn(opening + text, self.spec.name, trajectory.tools)
        truncated = not ended and not any(stop in text for stop in self.stop(trajectory))
        return replace(
            turn,
            truncated=truncated,
            well_formed=turn.well_formed and not truncated,
            tokens=Tokens(self.tokenizer.name, sample.ids, sample.logprobs),
        )

    def with_query(self, before: Trajectory, turn: Turn, query: str) -> Turn:
        rewritten = turn.with_query(query)
        if (old := self._own_tokens(turn)) is None:
            return rewritten
        text = self.tokenizer.decode(old.ids)
        rest = self._plain(query, before.tools) + tags.END_SEARCH
        return self._spliced(before, rewritten, old, text[: tags.query_start(text)], rest)

    def _plain(self, text: str, tools: tags.Tools) -> str:
        return self.tokenizer.escape(tags.escape_tags(text, tools))

    def _prompt_text(self, question: str, tools: tags.Tools) -> str:
        instructions = self.spec.instructions + tags.describe_tools(tools)
        text = self.tokenizer.render(opening(instructions, self._plain(question, tools)))
        # Some templates open the thought themselves.
        return text + self._opening * (not text.rstrip().endswith(tags.THINK))

    def _render(self, trajectory: Trajectory, train_rewrites: bool) -> list[TokenSequence]:
        tools = trajectory.tools
        sequences = [self._prompt(trajectory.question, tools)]
        for position, step in enumerate(trajectory.steps):
            if isinstance(step, ContextReset):
                sequences.append(self._prompt(trajectory.question, tools))
            elif isinstance(step, Note) and 1 not in sequences[-1].mask:
                sequences[-1] = self._prompt(f"{trajectory.question}\n\n{step.text}", tools)
            elif isinstance(step, Note):  # Its text is ours, and may name the tags.
                ended = sequences[-1].ids[-1] == self.tokenizer.end_of_turn
                sequences[-1].extend(self.tokenizer.interjection(step.text, ended), trained=False)
            else:
                start = len(sequences[-1].ids)
                self._add_turn(sequences[-1], step, tools, train_rewrites)
                sequences[-1].turns[position] = range(start, len(sequences[-1].ids))
        return sequences

    def _add_turn(
        self, sequence: TokenSequence, turn: Turn, tools: tags.Tools, train_rewrites: bool
    ) -> None:
        tokens = self._own_tokens(turn)
        for part in self._parts(turn):
            if tokens:
                self._add_sampled(sequence, part, tokens, train_rewrites)
            else:
                safe = self._mapped(part, self.tokenizer.escape)
                text = tags.write_turn(safe, self.spec.name, tools)
                if 1 not in sequence.mask:
                    text = text.removeprefix(self._opening)
                sequence.extend(self.tokenizer.encode(text), trained=True)
            for observation in part.observations:
                write = partial(self._results, observation, tools)
                names = tuple(tool.name for tool in tools)
                sequence.extend(self._encoded(observation, names, write), trained=False)
        if not tokens and turn.answer is not None and not turn.truncated:
            sequence.extend((self.tokenizer.end_of_turn,), trained=True)

    def _results(self, observation: Observation, tools: tags.Tools) -> str:
        passages = tuple(
            replace(p, title=self.tokenizer.escape(p.title), text=self.tokenizer.escape(p.text))
            for p in observation.passages
        )
        labels = tuple(map(self.tokenizer.escape, observation.labels))
        plain = Observation(passages, self.tokenizer.escape(observation.message), labels=labels)
        return tags.write_results(plain, self.spec.name, tools)
