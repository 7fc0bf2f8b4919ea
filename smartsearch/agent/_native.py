"""The renderer of a model's own tool calls, which writes everything through its chat template."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from smartsearch.agent import _export as export
from smartsearch.agent import _messages as chat
from smartsearch.agent import _tags as tags
from smartsearch.agent._call_syntax import JSON, XML, CallSyntax
from smartsearch.agent._renderer import ProtocolRenderer, TokenSequence
from smartsearch.base import SmartSearchError
from smartsearch.llm import Sample, Tokenizer
from smartsearch.llm._chat import END_THINK, split_thought
from smartsearch.llm._chat_wire import write_tool
from smartsearch.llm._tokenizer import TagEscaper, TemplateRefusalError
from smartsearch.records import ContextReset, Note, Observation, ToolCall, Trajectory, Turn
from smartsearch.records._trajectory import SEARCH_SPEC

_MARKERS = tags.tag_pairs(["tool_call", "tool_response"])
# The probe is a made-up exchange. How a template writes it shows how it writes any other.
_PROBE_THOUGHT = "(a thought)"
_PROBE_QUERY = "(a query)"
_PROBE_RESULT = "(a result)"
_PROBE_OPENING = chat.opening("(instructions)", "(a question)")
_PROBE_TURN = Turn(
    calls=(ToolCall.search(_PROBE_QUERY),), observations=(Observation(message=_PROBE_RESULT),)
)


class NativeRenderer(ProtocolRenderer):
    """The renderer for chat templates that write a tool call as JSON or as XML.

    A template that knows no tools is given Hermes's layout. A thought before a call is written only
    as reasoning: some servers drop a call's other text from the history, and a model that had
    learned to see it there then never answers.
    """

    def __init__(self, tokenizer: Tokenizer, spec: tags.ProtocolSpec) -> None:
        super().__init__(tokenizer, spec)
        self._end_text = tokenizer.decode([tokenizer.end_of_turn])
        self._adapter = _tool_adapter(tokenizer)
        self._template = tokenizer.template_between(self._adapter)
        shows_reasoning = self._shows_reasoning()
        # The small Qwen3.5 models' prompt closes the thought before they can write one.
        is_closed = self._text(_PROBE_OPENING, [SEARCH_SPEC]).rstrip().endswith(END_THINK)
        self._has_reasoning = shows_reasoning and not is_closed
        # Qwen3's template drops the thoughts before a user's message, so a note starts a context.
        question = _PROBE_OPENING[-1]
        self._drops_thoughts = shows_reasoning and not self._shows_reasoning(question)
        self._syntax, self._call_opener, self._call_closer = self._find_call_syntax()
        self._markers = (*_MARKERS, *self._syntax.markers)
        self._escape_markers = TagEscaper(self._markers)

    def stop(self, trajectory: Trajectory) -> tuple[str, ...]:
        return ()

    def read(self, trajectory: Trajectory, sample: Sample) -> Turn:
        text, ended = self.tokenizer.decode_turn(sample.ids)
        reasoning, text = split_thought(text)
        turn = self._read_action(text, trajectory.tools)
        has_action = turn.calls or turn.answer
        if reasoning:  # A turn with no action keeps all its text, so that a user can see the fault.
            thought = reasoning if has_action else f"{reasoning}\n{turn.thought}".strip()
            turn = replace(turn, thought=thought)
        return self._with_sample(turn, sample, truncated=not ended)

    def _read_action(self, text: str, tools: tags.Tools) -> Turn:
        matches = list(self._syntax.call.finditer(text))
        if not matches:
            turn = tags.read_turn(text)
            if turn.answer:
                return replace(turn, well_formed=text.rstrip().endswith("</answer>"))
            return Turn(text.strip(), well_formed=False)
        written = [self._syntax.read(match) for match in matches]
        calls = tuple(call for call in written if any(spec.accepts(call) for spec in tools))
        if not calls:
            return Turn(text.strip(), well_formed=False)
        thought = text[: matches[0].start()].strip().removesuffix(self._call_opener).strip()
        is_whole = len(calls) == len(written)
        return Turn(thought, calls, well_formed=is_whole and self._is_delimited(text))

    def _is_delimited(self, text: str) -> bool:
        """Return whether each call stands between the delimiters that a server looks for."""
        opener, closer = self._call_opener, self._call_closer
        # Every third piece lies outside the calls, because `split` also returns the two groups.
        before, *between, after = self._syntax.call.split(text)[::3]
        opens = before.strip().endswith(opener) if opener else not before.strip()
        continues = all("".join(gap.split()) == closer + opener for gap in between)
        return opens and continues and "".join(after.split()) == closer

    def with_query(self, before: Trajectory, turn: Turn, query: str) -> Turn:
        """Keep the turn's ids up to its first call's query, or up to a call that is no search."""
        rewritten = turn.with_query(query)
        old = self._usable_tokens(turn)
        if old is None:
            return rewritten
        old_text = self.tokenizer.decode(old.ids)
        new_text = self._turn_text(self._escaped(rewritten, self._escape), before.tools)
        old_cut, old_query = self._syntax.locate_first_call(old_text)
        new_cut, new_query = self._syntax.locate_first_call(new_text)
        if old_query and new_query:
            old_cut, new_cut = old_query, new_query
        return self._spliced(before, rewritten, old, old_text[:old_cut], new_text[new_cut:])

    def export(self, folder: Path, tools: tags.Tools = (SEARCH_SPEC,)) -> None:
        trained = {
            "known": export.stock_instructions(self.spec.instructions),
            "markers": [*tags.markers(), *self._markers, *self.tokenizer.markers],
            "tools": list(map(write_tool, tools)),
        }
        before = export.template("native") + self._adapter
        export.write_template(folder, self.tokenizer, self.spec.instructions, trained, before)
        export.write_stops(folder, self.tokenizer, ())
        self._write_call_parser(folder)

    def _write_call_parser(self, folder: Path) -> None:
        """Tell `transformers serve` how to parse the calls of a model that it does not know."""
        # It wants a token on each side of a call. New tokens would grow the vocabulary.
        opener, closer = (
            delimiter if delimiter in self.tokenizer.markers else self._end_text
            for delimiter in (self._call_opener, self._call_closer)
        )
        schema = self._syntax.response_schema
        parsing = {"stc_token": opener, "etc_token": closer, "response_schema": schema}
        export.set_fields(folder / "tokenizer_config.json", **parsing)

    @property
    def vllm_parser(self) -> str:
        """The value of vLLM's `--tool-call-parser`."""
        return self._syntax.vllm_parsers.get(self._call_opener, "NAME")

    def _render(self, trajectory: Trajectory, train_rewrites: bool) -> list[TokenSequence]:
        tools, question = trajectory.tools, trajectory.prompt
        sequences = [self._prompt(question, tools)]
        history: list[Turn | Note] = []  # The steps since the last reset.
        # The results and notes after a turn are written together, since a template may join them.
        pending: list[Turn | Note] = []

        def write_pending() -> None:
            if self._drops_thoughts and any(isinstance(step, Note) for step in pending):
                text = self._text([*self._opening(question), *self._messages(history)], tools)
                sequences.append(TokenSequence.completing(self.tokenizer.encode(text), ()))
            elif pending:
                if sequences[-1].ids[-1] != self.tokenizer.end_of_turn:
                    sequences[-1].extend((self.tokenizer.end_of_turn,), trained=False)
                sequences[-1].extend(self._ids_after_turn(pending, tools), trained=False)
            pending.clear()

        for position, step in enumerate(trajectory.steps):
            if isinstance(step, ContextReset):
                write_pending()
                history.clear()
                question = trajectory.prompt
                sequences.append(self._prompt(question, tools))
            elif isinstance(step, Note) and not history:
                question = f"{question}\n\n{step.text}"
                sequences[-1] = self._prompt(question, tools)
            elif isinstance(step, Note):
                history.append(step)
                pending.append(step)
            else:
                write_pending()
                start = len(sequences[-1].ids)
                for part in self._one_call_each(step):
                    write_pending()
                    if tokens := self._usable_tokens(part):
                        self._add_sampled(sequences[-1], part, tokens, train_rewrites)
                    else:
                        text = self._turn_text(self._escaped(part, self._escape), tools)
                        sequences[-1].extend(self.tokenizer.encode(text), trained=True)
                    history.append(part)
                    if part.observations:
                        pending.append(part)
                sequences[-1].turns[position] = range(start, len(sequences[-1].ids))
        write_pending()
        return sequences

    def _opening(self, question: str) -> list[chat.Message]:
        return chat.opening(self.spec.instructions, self._escape(question))

    def _prompt_text(self, question: str, tools: tags.Tools) -> str:
        return self._text(self._opening(question), tools)

    def _messages(self, steps: Sequence[Turn | Note]) -> Iterator[chat.Message]:
        for step in steps:
            if isinstance(step, Turn):
                yield self._turn_message(self._escaped(step, self._escape))
            yield from self._incoming_messages(step)

    def _incoming_messages(self, step: Turn | Note) -> list[chat.Message]:
        """Return the messages that the model reads at a step: a note, or a turn's results."""
        if isinstance(step, Note):  # We wrote its text, so the tags in it are not escaped.
            return [{"role": "user", "content": self.tokenizer.escape_note(step.text)}]
        replies = chat.tool_messages(step)
        return [reply | {"content": self._escape(reply["content"])} for reply in replies]

    def _escape(self, text: str) -> str:
        return self.tokenizer.escape(self._escape_markers(tags.escape_tags(text)))

    def _turn_message(self, turn: Turn) -> chat.Message:
        """Return the message of a turn whose text has been escaped."""
        if not self._has_reasoning and not turn.calls:
            return chat.assistant_message(turn)
        message = chat.assistant_message(replace(turn, thought=""), as_objects=True)
        if self._has_reasoning:
            message["reasoning_content"] = turn.thought
        return message

    def _turn_text(self, turn: Turn, tools: tags.Tools) -> str:
        """Return what the model would have sampled for an escaped turn, with its end-of-turn."""
        prompt = self._text(_PROBE_OPENING, tools)
        whole = self._text([*_PROBE_OPENING, self._turn_message(turn)], tools, goes_on=False)
        text, end, _ = whole.removeprefix(prompt).partition(self._end_text)
        if not (whole.startswith(prompt) and end):
            fault = f"does not write a reply between its prompt and {self._end_text}"
            raise self._unsupported(fault)
        return text + end

    def _ids_after_turn(self, steps: Sequence[Turn | Note], tools: tags.Tools) -> tuple[int, ...]:
        """Return the ids between one turn's end and the next turn: the steps' results and notes."""

        def write() -> str:
            incoming = [message for step in steps for message in self._incoming_messages(step)]
            whole = self._text([*_PROBE_OPENING, self._turn_message(_PROBE_TURN), *incoming], tools)
            after_query = whole.partition(_PROBE_QUERY)[2]
            return after_query.partition(self._end_text)[2]

        first = steps[0]
        if len(steps) == 1 and isinstance(first, Turn) and len(first.observations) == 1:
            return self._encoded(first.observations[0], None, write)
        return self.tokenizer.encode(write())

    def _text(
        self, messages: Sequence[chat.Message], tools: tags.Tools, goes_on: bool = True
    ) -> str:
        specs = list(map(write_tool, tools))
        return self.tokenizer.render(messages, goes_on, tools=specs, chat_template=self._template)

    def _find_call_syntax(self) -> tuple[CallSyntax, str, str]:
        """Return how the template spells a call, and what it writes before and after one."""
        whole = self._turn_text(_PROBE_TURN, [SEARCH_SPEC]).removesuffix(self._end_text)
        _, text = split_thought(whole)
        for syntax in (JSON, XML):
            call = syntax.call.search(text)
            if call:
                return syntax, text[: call.start()].strip(), text[call.end() :].strip()
        fault = f"writes a call as {json.dumps(text)}, not as a JSON object or as Qwen's XML"
        raise self._unsupported(fault)

    def _shows_reasoning(self, *later: chat.Message) -> bool:
        """Return whether the template writes a turn's reasoning when these messages follow it."""
        turn = {"role": "assistant", "content": "?", "reasoning_content": _PROBE_THOUGHT}
        text = self._text([*_PROBE_OPENING, turn, *later], [SEARCH_SPEC], goes_on=False)
        return _PROBE_THOUGHT in text

    def _unsupported(self, fault: str) -> SmartSearchError:
        name = self.tokenizer.pretrained.name_or_path
        return SmartSearchError(
            f"The chat template of {name} {fault}. Use model.protocol=smartsearch."
        )


def _tool_adapter(tokenizer: Tokenizer) -> str:
    """Return the code that writes calls and results as text, unless the template writes them."""

    def rendered(*messages: chat.Message) -> str:
        try:
            return tokenizer.render([*_PROBE_OPENING, *messages], tools=[write_tool(SEARCH_SPEC)])
        except TemplateRefusalError:
            return ""

    call = chat.assistant_message(_PROBE_TURN, as_objects=True)
    text = rendered(call, *chat.tool_messages(_PROBE_TURN))
    lists_tools = SEARCH_SPEC.description in text
    if lists_tools and _PROBE_QUERY in text and _PROBE_RESULT in text:
        return ""
    second_question = _PROBE_OPENING[-1]
    own = {
        "lists_tools": lists_tools and _MARKERS[0] in rendered(),
        "must_alternate": not rendered(second_question),
    }
    return f"{{%- set own_template = {json.dumps(own)} %}}\n" + export.template("tools")
