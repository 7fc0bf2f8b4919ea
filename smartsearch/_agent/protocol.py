"""The one place where steps become tokens and a loss mask."""

from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from smartsearch._agent import tags
from smartsearch._llm.sampler import Sample
from smartsearch._llm.vocabulary import Vocabulary
from smartsearch._records.trajectory import (
    Author,
    ContextReset,
    Note,
    Observation,
    Tokens,
    ToolCall,
    Trajectory,
    Turn,
)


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


class TagProtocol:
    """Sampled ids are reused, and never encoded again."""

    stop = (tags.END_SEARCH,)

    def __init__(self, vocabulary: Vocabulary, spec: tags.ProtocolSpec) -> None:
        self.vocabulary = vocabulary
        self.spec = spec
        # Our prompt opens the first thought. Search-R1's leaves that to the model.
        self._opening = tags.THINK if spec.name == "smartsearch" else ""

    def save(self, model_folder: Path) -> None:
        self.vocabulary.save(model_folder)
        self.spec.save(model_folder)

    def context(self, trajectory: Trajectory) -> TokenSequence:
        """What the policy reads before it writes its next turn."""
        return self._render(trajectory, train_rewrites=True)[-1]

    def training_sequences(
        self, trajectory: Trajectory, train_rewrites: bool = True, masked: Collection[int] = ()
    ) -> list[TokenSequence]:
        """One sequence for each context. Results that no turn follows are left off.

        The steps at the `masked` positions stay in the context, and are not trained.
        """
        if trajectory.steps and isinstance(last := trajectory.steps[-1], Turn):
            steps = (*trajectory.steps[:-1], replace(last, observations=()))
            trajectory = replace(trajectory, steps=steps)
        sequences = self._render(trajectory, train_rewrites)
        for sequence in sequences:
            for span in (span for step, span in sequence.turns.items() if step in masked):
                sequence.mask[span.start : span.stop] = [0] * len(span)
        return sequences

    def read(self, sample: Sample, opens_context: bool) -> Turn:
        """The turn that a policy wrote. Its query or answer comes from these ids alone."""
        ended = sample.ids[-1] == self.vocabulary.end_of_turn
        text = self.vocabulary.decode(sample.ids[:-1] if ended else sample.ids)
        turn = tags.read_turn(self._opening * opens_context + text, self.spec.name)
        truncated = not ended and tags.END_SEARCH not in text
        return replace(
            turn,
            truncated=truncated,
            well_formed=turn.well_formed and not truncated,
            tokens=Tokens(self.vocabulary.name, sample.ids, sample.logprobs),
        )

    def with_query(self, turn: Turn, query: str, opens_context: bool = False) -> Turn:
        """The turn with another query, not yet searched. It keeps its ids up to the query.

        Its format is that of its new text, as if the policy had written that.
        """
        rewritten = replace(
            turn,
            calls=(ToolCall.search(query),),
            observations=(),
            author=Author.REWRITER,
            well_formed=True,
            truncated=False,
            tokens=None,
        )
        if (old := self._own_tokens(turn)) is None:
            return rewritten
        text = self.vocabulary.decode(old.ids)
        lead = text[: tags.query_start(text)]
        kept = len(old.ids)
        while not lead.startswith(kept_text := self.vocabulary.decode(old.ids[:kept])):
            kept -= 1
        rest = lead[len(kept_text) :] + self._plain(query) + tags.END_SEARCH
        ids = old.ids[:kept] + self.vocabulary.encode(rest)
        well_formed = self.read(Sample(ids, ()), opens_context).well_formed
        tokens = Tokens(old.tokenizer, ids, old.logprobs[:kept])
        return replace(rewritten, well_formed=well_formed, tokens=tokens)

    def _plain(self, text: str) -> str:
        return self.vocabulary.defuse(tags.defuse_tags(text))

    def _own_tokens(self, turn: Turn) -> Tokens | None:
        own = turn.tokens is not None and turn.tokens.tokenizer == self.vocabulary.name
        return turn.tokens if own else None

    def _prompt(self, question: str) -> TokenSequence:
        instructions, asked = self.spec.instructions, tags.defuse_tags(question)
        if tags.QUESTION in instructions:
            messages = [{"role": "user", "content": instructions.replace(tags.QUESTION, asked)}]
        else:
            messages = [
                {"role": "system", "content": instructions},
                {"role": "user", "content": asked},
            ]
        ids = self.vocabulary.chat(messages, opening=self._opening)
        return TokenSequence(list(ids), [0] * len(ids), len(ids))

    def _render(self, trajectory: Trajectory, train_rewrites: bool) -> list[TokenSequence]:
        sequences = [self._prompt(trajectory.question)]
        for position, step in enumerate(trajectory.steps):
            if isinstance(step, ContextReset):
                sequences.append(self._prompt(trajectory.question))
            elif isinstance(step, Note) and 1 not in sequences[-1].mask:
                sequences[-1] = self._prompt(f"{trajectory.question}\n\n{step.text}")
            elif isinstance(step, Note):  # Its text is ours, and may name the tags.
                ended = sequences[-1].ids[-1] == self.vocabulary.end_of_turn
                sequences[-1].extend(self.vocabulary.interjection(step.text, ended), trained=False)
            else:
                start = len(sequences[-1].ids)
                self._add_turn(sequences[-1], step, train_rewrites)
                sequences[-1].turns[position] = range(start, len(sequences[-1].ids))
        return sequences

    def _add_turn(self, sequence: TokenSequence, turn: Turn, train_rewrites: bool) -> None:
        if (tokens := self._own_tokens(turn)) is None:
            self._add_foreign_turn(sequence, turn)
            return
        sampled = len(tokens.logprobs)
        sequence.logprobs.update(enumerate(tokens.logprobs, start=len(sequence.ids)))
        sequence.extend(tokens.ids[:sampled], trained=True)
        if turn.author is Author.REWRITER:
            sequence.fork = len(sequence.ids)
        sequence.extend(tokens.ids[sampled:], trained=train_rewrites)
        for observation in turn.observations:
            sequence.extend(self._results(observation), trained=False)

    def _add_foreign_turn(self, sequence: TokenSequence, turn: Turn) -> None:
        """A turn from a teacher or a log. Its parallel searches become a turn each."""
        parts = [
            Turn("" if position else turn.thought, (call,), None, turn.observations[position:][:1])
            for position, call in enumerate(turn.calls)
        ]
        for part in parts or [turn]:
            text = tags.write_turn(self._defused(part), self.spec.name)
            if 1 not in sequence.mask:
                text = text.removeprefix(self._opening)
            sequence.extend(self.vocabulary.encode(text), trained=True)
            for observation in part.observations:
                sequence.extend(self._results(observation), trained=False)
        if turn.answer is not None and not turn.truncated:
            sequence.extend((self.vocabulary.end_of_turn,), trained=True)

    def _defused(self, turn: Turn) -> Turn:
        defuse = self.vocabulary.defuse
        calls = tuple(ToolCall.search(defuse(call.arguments["query"])) for call in turn.calls)
        return Turn(defuse(turn.thought), calls, turn.answer and defuse(turn.answer))

    def _results(self, observation: Observation) -> tuple[int, ...]:
        passages = tuple(
            replace(p, title=self.vocabulary.defuse(p.title), text=self.vocabulary.defuse(p.text))
            for p in observation.passages
        )
        plain = Observation(passages, self.vocabulary.defuse(observation.message))
        return self.vocabulary.encode(tags.write_results(plain, self.spec.name))
