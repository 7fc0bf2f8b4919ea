"""The renderer of a model's own tool calls, which writes everything through its chat template."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from jinja2 import TemplateError
from msgspec.structs import replace

from smartsearch.agent import _export as export
from smartsearch.agent import _messages as chat
from smartsearch.agent import _tags as tags
from smartsearch.agent._renderer import ProtocolRenderer, TokenSequence
from smartsearch.base import SmartSearchError
from smartsearch.llm import Sample, Tokenizer
from smartsearch.llm._chat import END_THINK, split_thought
from smartsearch.llm._chat_wire import write_tool
from smartsearch.llm._tokenizer import TagEscaper
from smartsearch.llm._written_calls import read_arguments
from smartsearch.records import ContextReset, Note, Observation, ToolCall, Trajectory, Turn
from smartsearch.records._trajectory import SEARCH, SEARCH_SPEC

_STRING = r'"(?:[^"\\]|\\.)*"'
# An export gives this pattern to its server, so training accepts only the calls that it will find.
# That is why the more lenient `find_calls` is not used here.
_CALL = re.compile(
    r'\{\s*"name"\s*:\s*"(?P<name>[^"\\]+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*'
    rf'(?P<arguments>\{{(?:{_STRING}|[^{{}}"])*\}})\s*\}}'
)
_QUERY = re.compile(r'"query"\s*:\s*"')
_MARKERS = tags.tag_pairs(["tool_call", "tool_response"])
_escape_markers = TagEscaper(_MARKERS)
# The probe is a made-up exchange. How a template writes it shows how it writes any other.
_PROBE_THOUGHT = "(a thought)"
_PROBE_QUERY = "(a query)"
_PROBE_RESULT = "(a result)"
_PROBE_OPENING = chat.opening("(instructions)", "(a question)")
_PROBE_TURN = Turn(
    calls=(ToolCall.search(_PROBE_QUERY),), observations=(Observation(message=_PROBE_RESULT),)
)


class NativeRenderer(ProtocolRenderer):
    """The renderer for chat templates that write a tool call as JSON.

    A template that knows no tools is given Hermes's layout. A thought before a call is written only
    as reasoning: some servers drop a call's other text from the history, and a model that had
    learned to see it there then never answers.
    """

    def __init__(self, tokenizer: Tokenizer, spec: tags.ProtocolSpec) -> None:
        super().__init__(tokenizer, spec)
        self._end_text: str = tokenizer.pretrained.eos_token
        self._adapter = "" if _knows_tools(tokenizer) else export.template("tools")
        self._template = tokenizer.template_between(self._adapter)
        self._has_reasoning = self._shows_reasoning()
        # Qwen3's template drops the thoughts before a user's message, so a note starts a context.
        question = _PROBE_OPENING[-1]
        self._drops_thoughts = self._has_reasoning and not self._shows_reasoning(question)
        self._call_opener, self._call_closer = self._find_call_delimiters()

    def stop(self, trajectory: Trajectory) -> tuple[str, ...]:
        return ()

    def read(self, trajectory: Trajectory, sample: Sample) -> Turn:
        text, ended = self.tokenizer.decode_turn(sample.ids)
        reasoning, text = split_thought(text)
        turn = self._read_action(text, trajectory.tools)
        turn = replace(turn, thought=reasoning or turn.thought)
        return self._with_sample(turn, sample, truncated=not ended)

    def _read_action(self, text: str, tools: tags.Tools) -> Turn:
        matches = list(_CALL.finditer(text))
        if not matches:
            turn = tags.read_turn(text)
            if turn.answer:
                return replace(turn, well_formed=text.rstrip().endswith("</answer>"))
            return Turn(text.strip(), well_formed=False)
        written = [ToolCall(match["name"], read_arguments(match["arguments"])) for match in matches]
        calls = tuple(call for call in written if any(spec.accepts(call) for spec in tools))
        thought = text[: matches[0].start()].strip().removesuffix(self._call_opener).strip()
        is_whole = len(calls) == len(written)
        return Turn(thought, calls, well_formed=is_whole and self._is_delimited(text))

    def _is_delimited(self, text: str) -> bool:
        """Return whether each call stands between the delimiters that a server looks for."""
        opener, closer = self._call_opener, self._call_closer
        # Every third piece lies outside the calls, because `split` also returns the two groups.
        before, *between, after = _CALL.split(text)[::3]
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
        new_text = self._turn_text(rewritten, before.tools)
        old_cut, old_query = _locate_first_call(old_text)
        new_cut, new_query = _locate_first_call(new_text)
        if old_query and new_query:
            old_cut, new_cut = old_query, new_query
        return self._spliced(before, rewritten, old, old_text[:old_cut], new_text[new_cut:])

    def export(self, folder: Path, tools: tags.Tools = (SEARCH_SPEC,)) -> None:
        trained = {
            "known": export.stock_instructions(self.spec.instructions),
            "markers": [*tags.markers(), *_MARKERS, *self.tokenizer.markers],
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
        fields = {"name": {"type": "string"}, "arguments": {"type": "string"}}
        calls = {
            "type": "array",
            "x-regex-iterator": "({})".format(re.sub(r"\(\?P<\w+>", "(?:", _CALL.pattern)),
            "items": {"type": "object", "x-regex": _CALL.pattern, "properties": fields},
        }
        schema = {"type": "object", "properties": {"tool_calls": calls}}
        parsing = {"stc_token": opener, "etc_token": closer, "response_schema": schema}
        export.set_fields(folder / "tokenizer_config.json", **parsing)

    @property
    def vllm_parser(self) -> str:
        """The value of vLLM's `--tool-call-parser`."""
        return {"<tool_call>": "hermes", "": "llama3_json"}.get(self._call_opener, "NAME")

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
                        ids = self.tokenizer.encode(self._turn_text(part, tools))
                        sequences[-1].extend(ids, trained=True)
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
                yield self._turn_message(step)
            yield from self._incoming_messages(step)

    def _incoming_messages(self, step: Turn | Note) -> list[chat.Message]:
        """Return the messages that the model reads at a step: a note, or a turn's results."""
        if isinstance(step, Note):  # We wrote its text, so the tags in it are not escaped.
            return [{"role": "user", "content": self.tokenizer.escape(step.text)}]
        replies = chat.tool_messages(step)
        return [reply | {"content": self._escape(reply["content"])} for reply in replies]

    def _escape(self, text: str) -> str:
        return self.tokenizer.escape(_escape_markers(tags.escape_tags(text)))

    def _turn_message(self, turn: Turn) -> chat.Message:
        turn = self._escaped(turn, self._escape)
        if not self._has_reasoning and not turn.calls:
            return chat.assistant_message(turn)
        message = chat.assistant_message(replace(turn, thought=""), as_objects=True)
        if self._has_reasoning:
            message["reasoning_content"] = turn.thought
        return message

    def _turn_text(self, turn: Turn, tools: tags.Tools) -> str:
        """Return the text that the model would have sampled for a turn, with its end-of-turn."""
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

    def _find_call_delimiters(self) -> tuple[str, str]:
        """Return what the template writes before a call's JSON, and what it writes after it."""
        whole = self._turn_text(_PROBE_TURN, [SEARCH_SPEC]).removesuffix(self._end_text)
        _, text = split_thought(whole)
        call = _CALL.search(text)
        if call is None:
            raise self._unsupported(f"writes a call as {json.dumps(text)}, not as a JSON object")
        return text[: call.start()].strip(), text[call.end() :].strip()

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


def _knows_tools(tokenizer: Tokenizer) -> bool:
    """Return whether the chat template writes out tools, calls and their results."""
    call = chat.assistant_message(_PROBE_TURN, as_objects=True)
    exchange = [*_PROBE_OPENING, call, *chat.tool_messages(_PROBE_TURN)]
    try:
        text = tokenizer.render(exchange, tools=[write_tool(SEARCH_SPEC)])
    except TemplateError:
        return False
    return all(part in text for part in (SEARCH_SPEC.description, _PROBE_QUERY, _PROBE_RESULT))


def _locate_first_call(text: str) -> tuple[int, int | None]:
    """Return where a turn's first call begins, and where its query does if it is a search."""
    call = _CALL.search(text, max(0, text.find(END_THINK)))
    assert call is not None
    start, end = call.span("arguments")
    query = _QUERY.search(text, start, end) if call["name"] == SEARCH else None
    return call.start(), query.end() if query else None
