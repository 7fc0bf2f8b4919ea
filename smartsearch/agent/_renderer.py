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
from smartsearch.llm._chat import THINK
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
# Every turn renders all the steps before it, so a result's ids are kept for as long as it lives.
_ENCODED = WeakKeyDictionary[Observation, dict[object, _Ids]]()
_CACHED_PROMPTS = 1024


class TokenSequence(Struct):
    """The tokens of one context, with a `mask` that is 1 at the ids that are trained.

    `fork` is the position at which a branch diverges. `logprobs` has the log-prob of each sampled
    id, by position. `turns` maps a turn's place in the trajectory to the positions of its ids.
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
        """Return a sequence in which only the reply is trained."""
        return cls([*prompt, *reply], [0] * len(prompt) + [1] * len(reply), len(prompt))


class Renderer(Protocol):
    """A way to turn a trajectory into tokens and a mask, and sampled tokens into a turn."""

    def context(self, trajectory: Trajectory) -> TokenSequence:
        """Return what the policy reads before it writes its next turn."""

    def stop(self, trajectory: Trajectory) -> tuple[str, ...]:
        """Return the strings that end the next turn."""

    def read(self, trajectory: Trajectory, sample: Sample) -> Turn:
        """Read a sample as a turn, which keeps its ids in `tokens` and is never encoded again."""

    def with_query(self, before: Trajectory, turn: Turn, query: str) -> Turn:
        """Return the turn that followed `before`, with another query that is not yet searched."""

    def training_sequences(
        self, trajectory: Trajectory, train_rewrites: bool = True, masked: Collection[int] = ()
    ) -> list[TokenSequence]:
        """Return a sequence for each context. The steps at `masked` are in it, but not trained."""

    def save(self, model_folder: Path) -> None:
        """Save all that must stand beside trained weights, including the tokenizer."""


class ProtocolRenderer(Renderer, ABC):
    """The base of our own renderers: the one of tags, and the one of native tool calls."""

    def __init__(self, tokenizer: Tokenizer, spec: tags.ProtocolSpec) -> None:
        self.tokenizer = tokenizer
        self.spec = spec
        self._prompts: LRUCache[object, _Ids] = LRUCache(_CACHED_PROMPTS)
        self._identity = digest(tokenizer.name, tokenizer.pretrained.chat_template, spec.name)
        self.cache_key = (type(self).__name__, self._identity, spec)

    @abstractmethod
    def export(self, folder: Path, tools: tags.Tools = (SEARCH_SPEC,)) -> None:
        """Make a saved model work in any server, as an agent with these tools."""

    @abstractmethod
    def _render(self, trajectory: Trajectory, train_rewrites: bool) -> list[TokenSequence]: ...

    @abstractmethod
    def _prompt_text(self, question: str, tools: tags.Tools) -> str: ...

    def save(self, model_folder: Path) -> None:
        self.tokenizer.save(model_folder)
        self.spec.save(model_folder)
        self.export(model_folder)

    def context(self, trajectory: Trajectory) -> TokenSequence:
        return self._render(trajectory, train_rewrites=True)[-1]

    def training_sequences(
        self, trajectory: Trajectory, train_rewrites: bool = True, masked: Collection[int] = ()
    ) -> list[TokenSequence]:
        last = trajectory.steps[-1] if trajectory.steps else None
        if isinstance(last, Turn):  # No turn follows its results, so they would teach nothing.
            trajectory = trajectory.observing(())
        sequences = self._render(trajectory, train_rewrites)
        for sequence in sequences:
            for position, span in sequence.turns.items():
                if position in masked:
                    sequence.mask[span.start : span.stop] = [0] * len(span)
        return sequences

    def _prompt(self, question: str, tools: tags.Tools) -> TokenSequence:
        key = (question, str(tools))
        ids = self._prompts.get(key)
        if ids is None:
            ids = self._prompts[key] = self.tokenizer.encode(self._prompt_text(question, tools))
        return TokenSequence.completing(ids, ())

    def _encoded(self, observation: Observation, key: object, write: Callable[[], str]) -> _Ids:
        """Return a result's ids, encoding it only once. `key` is all else that `write` reads."""
        cached = _ENCODED.setdefault(observation, {})
        key = (self._identity, key)
        if key not in cached:
            cached[key] = self.tokenizer.encode(write())
        return cached[key]

    def _with_sample(self, turn: Turn, sample: Sample, truncated: bool) -> Turn:
        """Return the turn with the ids that it was read from."""
        tokens = Tokens(self.tokenizer.name, sample.ids, sample.logprobs)
        well_formed = turn.well_formed and not truncated
        return replace(turn, tokens=tokens, truncated=truncated, well_formed=well_formed)

    def _usable_tokens(self, turn: Turn) -> Tokens | None:
        """Return the turn's stored ids, unless another tokenizer made them."""
        if turn.tokens and turn.tokens.tokenizer == self.tokenizer.name:
            return turn.tokens
        return None

    def _one_call_each(self, turn: Turn) -> list[Turn]:
        """Split the parallel calls of a teacher's turn, or a log's, into a turn each."""
        if self._usable_tokens(turn) or not turn.calls:
            return [turn]
        return [
            Turn(turn.thought if n == 0 else "", (call,), observations=turn.observations[n : n + 1])
            for n, call in enumerate(turn.calls)
        ]

    def _spliced(self, before: Trajectory, turn: Turn, old: Tokens, lead: str, rest: str) -> Turn:
        """Give the turn ids that spell `lead` and `rest`, reusing the `old` ones within `lead`."""
        kept = len(old.ids)
        while not lead.startswith(self.tokenizer.decode(old.ids[:kept])):
            kept -= 1
        kept_text = self.tokenizer.decode(old.ids[:kept])
        ids = old.ids[:kept] + self.tokenizer.encode(lead.removeprefix(kept_text) + rest)
        well_formed = self.read(before, Sample(ids, ())).well_formed
        tokens = Tokens(old.tokenizer, ids, old.logprobs[:kept])
        return replace(turn, well_formed=well_formed, tokens=tokens)

    @staticmethod
    def _add_sampled(
        sequence: TokenSequence, turn: Turn, tokens: Tokens, train_rewrites: bool
    ) -> None:
        """Add a turn's stored ids: first the sampled ones, and then any that a rewriter wrote."""
        sampled = len(tokens.logprobs)
        sequence.logprobs.update(enumerate(tokens.logprobs, start=len(sequence.ids)))
        sequence.extend(tokens.ids[:sampled], trained=True)
        if turn.author is Author.REWRITER:
            sequence.fork = len(sequence.ids)
        sequence.extend(tokens.ids[sampled:], trained=train_rewrites)

    @staticmethod
    def _escaped(turn: Turn, escape: Callable[[str], str]) -> Turn:
        """Return the turn's thought, calls and answer, with each text passed through `escape`."""
        calls = []
        for call in turn.calls:
            arguments = {name: escape(text) for name, text in call.arguments.items()}
            calls.append(ToolCall(call.name, arguments))
        answer = escape(turn.answer) if turn.answer else turn.answer
        return Turn(escape(turn.thought), tuple(calls), answer)


class TagRenderer(ProtocolRenderer):
    """The renderer of SmartSearch's and Search-R1's tags."""

    @property
    def _thought_opener(self) -> str:
        """The tag with which our prompt opens the first thought. Search-R1's prompt has none."""
        return THINK if self.spec.name == "smartsearch" else ""

    def stop(self, trajectory: Trajectory) -> tuple[str, ...]:
        return tags.stops(trajectory.tools)

    def export(self, folder: Path, tools: tags.Tools = (SEARCH_SPEC,)) -> None:
        instructions = self.spec.instructions
        tool_lines = tags.describe_tools(tools)
        prompt = self.tokenizer.render(opening(instructions, "?"))
        template_opens_thought = prompt.rstrip().endswith(THINK)
        trained = {
            "protocol": self.spec.name,
            "opening": "" if template_opens_thought else self._thought_opener,
            "opened": THINK if template_opens_thought else "",
            "names": list(dict.fromkeys([SEARCH, *(spec.name for spec in tools)])),
            "bare": [spec.name for spec in tools if tags.sole_argument(spec)],
            "known": export.stock_instructions(instructions, tool_lines),
            "end_of_turn": self.tokenizer.decode([self.tokenizer.end_of_turn]),
            "markers": [*tags.markers(tools), *self.tokenizer.markers],
        }
        before, after = export.template("tags"), export.template("tags_end")
        export.write_template(
            folder, self.tokenizer, instructions + tool_lines, trained, before, after
        )
        export.write_stops(folder, self.tokenizer, tags.stops(tools))

    def read(self, trajectory: Trajectory, sample: Sample) -> Turn:
        text, ended = self.tokenizer.decode_turn(sample.ids)
        opener = "" if trajectory.context.turns else self._thought_opener
        turn = tags.read_turn(opener + text, self.spec.name, trajectory.tools)
        truncated = not ended and not any(stop in text for stop in self.stop(trajectory))
        return self._with_sample(turn, sample, truncated)

    def with_query(self, before: Trajectory, turn: Turn, query: str) -> Turn:
        rewritten = turn.with_query(query)
        old = self._usable_tokens(turn)
        if old is None:
            return rewritten
        text = self.tokenizer.decode(old.ids)
        rest = self._escape(query, before.tools) + tags.END_SEARCH
        return self._spliced(before, rewritten, old, text[: tags.query_start(text)], rest)

    def _escape(self, text: str, tools: tags.Tools) -> str:
        return self.tokenizer.escape(tags.escape_tags(text, tools))

    def _prompt_text(self, question: str, tools: tags.Tools) -> str:
        instructions = self.spec.instructions + tags.describe_tools(tools)
        text = self.tokenizer.render(opening(instructions, self._escape(question, tools)))
        if text.rstrip().endswith(THINK):  # Some templates open the thought themselves.
            return text
        return text + self._thought_opener

    def _render(self, trajectory: Trajectory, train_rewrites: bool) -> list[TokenSequence]:
        tools = trajectory.tools
        sequences = [self._prompt(trajectory.prompt, tools)]
        for position, step in enumerate(trajectory.steps):
            if isinstance(step, ContextReset):
                sequences.append(self._prompt(trajectory.prompt, tools))
            elif isinstance(step, Note) and not any(sequences[-1].mask):
                # A note that comes before the context's first turn joins the question.
                sequences[-1] = self._prompt(f"{trajectory.prompt}\n\n{step.text}", tools)
            elif isinstance(step, Note):  # We wrote its text, so the tags in it are not escaped.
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
        tokens = self._usable_tokens(turn)
        tool_names = tuple(tool.name for tool in tools)
        for part in self._one_call_each(turn):
            if tokens:
                self._add_sampled(sequence, part, tokens, train_rewrites)
            else:
                escaped = self._escaped(part, self.tokenizer.escape)
                text = tags.write_turn(escaped, self.spec.name, tools)
                if not any(sequence.mask):  # The prompt has opened the first thought.
                    text = text.removeprefix(self._thought_opener)
                sequence.extend(self.tokenizer.encode(text), trained=True)
            for observation in part.observations:
                write = partial(self._results_text, observation, tools)
                sequence.extend(self._encoded(observation, tool_names, write), trained=False)
        if not tokens and turn.answer is not None and not turn.truncated:
            sequence.extend((self.tokenizer.end_of_turn,), trained=True)

    def _results_text(self, observation: Observation, tools: tags.Tools) -> str:
        escape = self.tokenizer.escape
        passages = [
            replace(p, title=escape(p.title), text=escape(p.text)) for p in observation.passages
        ]
        labels = tuple(map(escape, observation.labels))
        escaped = Observation(tuple(passages), escape(observation.message), labels=labels)
        return tags.write_results(escaped, self.spec.name, tools)
