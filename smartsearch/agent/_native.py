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
from smartsearch.llm._chat_wire import read_arguments, write_tool
from smartsearch.llm._tokenizer import TagEscaper
from smartsearch.records import ContextReset, Note, Observation, Tokens, ToolCall, Trajectory, Turn
from smartsearch.records._trajectory import SEARCH, SEARCH_SPEC

_STRING = r'"(?:[^"\\]|\\.)*"'
_CALL = re.compile(
    r'\{\s*"name"\s*:\s*"(?P<name>[^"\\]+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*'
    rf'(?P<arguments>\{{(?:{_STRING}|[^{{}}"])*\}})\s*\}}'
)
_QUERY = re.compile(r'"query"\s*:\s*"')
_MARKERS = [f"<{slash}tool_{part}>" for part in ("call", "response") for slash in ("", "/")]
_escape_markers = TagEscaper(_MARKERS)
# A made-up exchange. What a template makes of it tells how it writes any other.
_THOUGHT, _FOUND = "(a thought)", "(a result)"
_PROBE = Turn("", (ToolCall.search("(a query)"),), observations=(Observation(message=_FOUND),))
_ASKED = chat.opening("(instructions)", "(a question)")


class NativeRenderer(ProtocolRenderer):
    """For templates that write a call as JSON. One that knows no tools is given Hermes's layout.

    A thought before a call is written only as reasoning. Some servers drop a call's other text
    from the history, and a model that had learned to see it there then never answers.
    """

    def __init__(self, tokenizer: Tokenizer, spec: tags.ProtocolSpec) -> None:
        super().__init__(tokenizer, spec)
        self._adapter = "" if _knows_tools(tokenizer) else export.template("tools")
        self._template = tokenizer.template_between(self._adapter)
        self._has_reasoning = self._shows_reasoning()
        # Qwen3's drops the thoughts before a user's message, so there a new context begins.
        self._forgets = self._has_reasoning and not self._shows_reasoning(_ASKED[-1])
        self._around_call = self._find_wrapping()

    def stop(self, trajectory: Trajectory) -> tuple[str, ...]:
        return ()

    def read(self, trajectory: Trajectory, sample: Sample) -> Turn:
        text, ended = self.tokenizer.decode_turn(sample.ids)
        reasoning, text = split_thought(text)
        turn = self._read_action(text, trajectory.tools)
        return replace(
            turn,
            thought=reasoning or turn.thought,
            truncated=not ended,
            well_formed=turn.well_formed and ended,
            tokens=Tokens(self.tokenizer.name, sample.ids, sample.logprobs),
        )

    def _read_action(self, text: str, tools: tags.Tools) -> Turn:
        if not (written := list(_CALL.finditer(text))):
            turn = tags.read_turn(text)
            if turn.answer:
                return replace(turn, well_formed=text.rstrip().endswith("</answer>"))
            return Turn(text.strip(), well_formed=False)
        found = (ToolCall(call["name"], read_arguments(call["arguments"])) for call in written)
        calls = tuple(call for call in found if any(spec.accepts(call) for spec in tools))
        # A server's parser finds a call by what stands around it.
        opener, closer = self._around_call
        lead, *rest = (part.strip() for part in _CALL.split(text)[::3])
        between = ["".join(part.split()) for part in rest]
        is_tidy = between == [*[closer + opener] * (len(written) - 1), closer]
        is_tidy &= lead.endswith(opener) if opener else not lead
        thought = lead.removesuffix(opener).strip()
        return Turn(thought, calls, well_formed=is_tidy and len(calls) == len(written))

    def with_query(self, before: Trajectory, turn: Turn, query: str) -> Turn:
        """It keeps its ids up to its first call's query, or up to that call if it is no search."""
        rewritten = turn.with_query(query)
        if (old := self._own_tokens(turn)) is None:
            return rewritten
        text, new = self.tokenizer.decode(old.ids), self._write(rewritten, before.tools)
        (ours, our_query), (theirs, their_query) = _first_call(new), _first_call(text)
        if their_query and our_query:
            ours, theirs = our_query, their_query
        return self._spliced(before, rewritten, old, text[:theirs], new[ours:])

    def export(self, folder: Path, tools: tags.Tools = (SEARCH_SPEC,)) -> None:
        trained = {
            "known": export.stock_instructions(self.spec.instructions),
            "markers": [*tags.markers(), *_MARKERS, *self.tokenizer.markers],
            "tools": list(map(write_tool, tools)),
        }
        before = export.template("native") + self._adapter
        export.write_template(folder, self.tokenizer, self.spec.instructions, trained, before)
        export.write_stops(folder, self.tokenizer, ())
        # `transformers serve` parses the calls of a model that it does not know only when told how.
        # It wants two tokens around a call. New ones would grow the vocabulary.
        known, end = self.tokenizer.markers, self.tokenizer.pretrained.eos_token
        opener, closer = (part if part in known else end for part in self._around_call)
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
        return {"<tool_call>": "hermes", "": "llama3_json"}.get(self._around_call[0], "NAME")

    def _render(self, trajectory: Trajectory, train_rewrites: bool) -> list[TokenSequence]:
        tools, question = trajectory.tools, trajectory.question
        sequences, seen = [self._prompt(question, tools)], list[Turn | Note]()
        # What follows a turn is written at one go, since a template may join those messages.
        due: list[Turn | Note] = []

        def catch_up() -> None:
            if self._forgets and any(isinstance(step, Note) for step in due):
                text = self._text([*self._asked(question), *self._history(seen)], tools)
                sequences.append(TokenSequence.completing(self.tokenizer.encode(text), ()))
            elif due:
                ended = sequences[-1].ids[-1] == self.tokenizer.end_of_turn
                end = () if ended else (self.tokenizer.end_of_turn,)
                sequences[-1].extend(end + self._after_turn(due, tools), trained=False)
            due.clear()

        for position, step in enumerate(trajectory.steps):
            if isinstance(step, ContextReset):
                catch_up()
                seen, question = [], trajectory.question
                sequences.append(self._prompt(question, tools))
            elif isinstance(step, Note) and not seen:
                sequences[-1] = self._prompt(question := f"{question}\n\n{step.text}", tools)
            elif isinstance(step, Note):
                seen.append(step)
                due.append(step)
            else:
                catch_up()
                start = len(sequences[-1].ids)
                for part in self._parts(step):
                    catch_up()
                    if tokens := self._own_tokens(part):
                        self._add_sampled(sequences[-1], part, tokens, train_rewrites)
                    else:
                        written = self.tokenizer.encode(self._write(part, tools))
                        sequences[-1].extend(written, trained=True)
                    seen.append(part)
                    due += [part] if part.observations else []
                sequences[-1].turns[position] = range(start, len(sequences[-1].ids))
        catch_up()
        return sequences

    def _asked(self, question: str) -> list[chat.Message]:
        return chat.opening(self.spec.instructions, self._plain(question))

    def _prompt_text(self, question: str, tools: tags.Tools) -> str:
        return self._text(self._asked(question), tools)

    def _history(self, steps: Sequence[Turn | Note]) -> Iterator[chat.Message]:
        for step in steps:
            if isinstance(step, Turn):
                yield self._said(step)
            yield from self._heard(step)

    def _heard(self, step: Turn | Note) -> list[chat.Message]:
        if isinstance(step, Note):  # Its text is ours, and may name the tags.
            return [{"role": "user", "content": self.tokenizer.escape(step.text)}]
        return [
            reply | {"content": self._plain(reply["content"])} for reply in chat.replies(step, 0)
        ]

    def _plain(self, text: str) -> str:
        return self.tokenizer.escape(_escape_markers(tags.escape_tags(text)))

    def _said(self, turn: Turn) -> chat.Message:
        turn = self._mapped(turn, self._plain)
        if not self._has_reasoning:
            return chat.said(replace(turn, thought="") if turn.calls else turn, 0, as_objects=True)
        message = chat.said(replace(turn, thought=""), 0, as_objects=True)
        return message | {"reasoning_content": turn.thought}

    def _write(self, turn: Turn, tools: tags.Tools) -> str:
        """What the model would have sampled, up to and with its end-of-turn."""
        prompt, end = self._text(_ASKED, tools), self.tokenizer.pretrained.eos_token
        whole = self._text([*_ASKED, self._said(turn)], tools, goes_on=False)
        text, ended, _ = whole.removeprefix(prompt).partition(end)
        if not (whole.startswith(prompt) and ended):
            raise self._unsupported(f"does not write a reply between its prompt and {end}")
        return text + ended

    def _after_turn(self, steps: Sequence[Turn | Note], tools: tags.Tools) -> tuple[int, ...]:
        def write() -> str:
            heard = (message for step in steps for message in self._heard(step))
            whole = self._text([*_ASKED, self._said(_PROBE), *heard], tools)
            _, _, rest = whole.partition(_PROBE.calls[0].arguments["query"])
            return rest.partition(self.tokenizer.pretrained.eos_token)[2]

        if len(steps) == 1 and isinstance(turn := steps[0], Turn) and len(turn.observations) == 1:
            return self._encoded(turn.observations[0], None, write)
        return self.tokenizer.encode(write())

    def _text(
        self, messages: Sequence[chat.Message], tools: tags.Tools, goes_on: bool = True
    ) -> str:
        specs = list(map(write_tool, tools))
        return self.tokenizer.render(messages, goes_on, tools=specs, chat_template=self._template)

    def _find_wrapping(self) -> tuple[str, str]:
        text = self._write(_PROBE, [SEARCH_SPEC]).removesuffix(self.tokenizer.pretrained.eos_token)
        if not (call := _CALL.search(text := split_thought(text)[1])):
            raise self._unsupported(f"writes a call as {json.dumps(text)}, not as a JSON object")
        return text[: call.start()].strip(), text[call.end() :].strip()

    def _shows_reasoning(self, *later: chat.Message) -> bool:
        thinks = {"role": "assistant", "content": "?", "reasoning_content": _THOUGHT}
        return _THOUGHT in self._text([*_ASKED, thinks, *later], [SEARCH_SPEC], goes_on=False)

    def _unsupported(self, fault: str) -> SmartSearchError:
        name = self.tokenizer.pretrained.name_or_path
        return SmartSearchError(
            f"The chat template of {name} {fault}. Use model.protocol=smartsearch."
        )


def _knows_tools(tokenizer: Tokenizer) -> bool:
    exchange = [*_ASKED, chat.said(_PROBE, 0, as_objects=True), *chat.replies(_PROBE, 0)]
    try:
        text = tokenizer.render(exchange, tools=[write_tool(SEARCH_SPEC)])
    except TemplateError:
        return False
    wanted = (SEARCH_SPEC.description, _PROBE.calls[0].arguments["query"], _FOUND)
    return all(part in text for part in wanted)


def _first_call(text: str) -> tuple[int, int | None]:
    """Where it begins in a turn's text, and where its query does, if it is a search."""
    call = _CALL.search(text, max(0, text.find(END_THINK)))
    assert call is not None
    query = _QUERY.search(text, *call.span("arguments")) if call["name"] == SEARCH else None
    return call.start(), query.end() if query else None
