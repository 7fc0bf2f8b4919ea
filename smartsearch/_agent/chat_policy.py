"""A policy that is asked through chat messages, as an endpoint's model is."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from smartsearch._agent import tags
from smartsearch._agent.tool_specs import SEARCH_TOOL, ToolSpec
from smartsearch._hashing import derive_seed
from smartsearch._llm.asker import Asker
from smartsearch._llm.chat import ChatRequest, Reply
from smartsearch._llm.chat_wire import TOOL_CALL
from smartsearch._records.question import Passage
from smartsearch._records.trajectory import SEARCH, Note, Trajectory, Turn

TOOL_INSTRUCTIONS = (
    "Answer the question with the help of the search tool. Before each search, say in a sentence "
    "what you still need to know. Look up one fact at a time. When the results give the answer, "
    "reply with <answer>your answer</answer>, and keep that answer as short as it can be."
)
TAG_INSTRUCTIONS = tags.INSTRUCTIONS["smartsearch"]


@dataclass(frozen=True)
class Harnessed:
    """What a policy needs to know under the harness, which also replies to its broken calls."""

    tools: tuple[ToolSpec, ...]
    context_tokens: int
    answer_tokens: int
    requires_tag: bool
    top_p: float


@dataclass(frozen=True)
class ChatPolicy:
    """It searches by native tool calls, or by writing tags where the server has no tools."""

    asker: Asker
    instructions: str
    native_tools: bool
    turn_tokens: int
    temperature: float = 0.0
    seed: int = 0
    harness: Harnessed | None = None

    def room(self, trajectory: Trajectory) -> int:
        """The tokens that the context can still take."""
        assert self.harness is not None
        used = self.asker.chat.count_tokens((*self._messages(trajectory), *self._tools))
        return self.harness.context_tokens - used

    async def next_turn(self, trajectory: Trajectory) -> Turn | None:
        tokens, harness = self.turn_tokens, self.harness
        if harness:
            wanted = max(tokens, harness.answer_tokens) if trajectory.closing else tokens
            if (tokens := min(wanted, self.room(trajectory))) <= 0:
                return None
        request = ChatRequest(
            tuple(self._messages(trajectory)),
            tokens,
            temperature=self.temperature,
            top_p=harness.top_p if harness else 1.0,
            seed=derive_seed(self.seed, trajectory.id, len(trajectory.steps)),
            stop=() if self.native_tools else (tags.END_SEARCH,),
            tools=() if trajectory.closing else self._tools,
        )
        reply = await self.asker.ask(request, lambda reply: reply)
        return replace(self._read(reply), echo=reply.echo if self.native_tools else {})

    @property
    def _tools(self) -> tuple[dict[str, Any], ...]:
        specs = self.harness.tools if self.harness else (SEARCH_TOOL,)
        return tuple(spec.schema for spec in specs) if self.native_tools else ()

    def _messages(self, trajectory: Trajectory) -> Iterator[dict[str, Any]]:
        yield {"role": "system", "content": self.instructions}
        yield {"role": "user", "content": tags.defuse_tags(trajectory.question)}
        for position, step in enumerate(trajectory.context.steps):
            if isinstance(step, Note):
                yield {"role": "user", "content": step.text}
            elif isinstance(step, Turn) and self.native_tools and step.calls:
                yield from self._tool_messages(step, position)
            elif isinstance(step, Turn):
                said = step.answer or step.thought or "..."  # Servers refuse an empty message.
                content = said if self.native_tools else tags.write_turn(step)
                yield {"role": "assistant", "content": content, **step.echo}
                if results := "".join(map(tags.write_results, step.observations)):
                    yield {"role": "user", "content": results}

    def _tool_messages(self, turn: Turn, position: int) -> Iterator[dict[str, Any]]:
        ids = [call.id for call in turn.calls]
        if not all(ids) or len(set(ids)) < len(ids):
            ids = [f"call{position:03}{n:02}" for n in range(len(ids))]
        calls = [
            {
                "id": call_id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
                **call.echo,
            }
            for call_id, call in zip(ids, turn.calls, strict=True)
        ]
        said = "" if turn.thought in turn.echo.values() else turn.thought
        yield {"role": "assistant", "content": said, "tool_calls": calls, **turn.echo}
        for call_id, observation in zip(ids, turn.observations, strict=False):
            parts = filter(None, [*map(self._show, observation.passages), observation.message])
            content = tags.defuse_tags("\n\n".join(parts)) or "Nothing was found."
            yield {"role": "tool", "tool_call_id": call_id, "content": content}

    def _show(self, passage: Passage) -> str:
        can_open = self.harness and len(self.harness.tools) > 1
        return f"[{passage.document}] {passage.contents}" if can_open else passage.contents

    def _read(self, reply: Reply) -> Turn:
        """Any readable action is well formed, because it is written anew for the student."""
        text = reply.text.strip()
        if reply.calls:
            thought = text or reply.thought or ""
            if self.harness and self.native_tools:
                return Turn(thought, reply.calls)
            calls = tuple(
                replace(call, arguments={"query": query}, id=call.id if call.echo else "")
                for call in reply.calls
                if call.name == SEARCH and (query := call.arguments.get("query", "").strip())
            )
            return Turn(thought, calls, well_formed=len(calls) == len(reply.calls))
        if not (text or reply.truncated) and (thought := reply.thought or ""):
            # A server's parser takes it all for reasoning where the model never closed its thought.
            if (turn := tags.read_turn(thought)).calls or turn.answer:
                return replace(turn, thought=thought, well_formed=True)
            if (boxed := tags.unbox(thought)) != thought.strip():
                return Turn(thought, answer=boxed or None)
        # Most servers leave the stop string out.
        turn = tags.read_turn(text if reply.truncated else text + tags.END_SEARCH)
        if turn.calls or turn.answer:
            return replace(turn, thought=turn.thought or reply.thought or "", well_formed=True)
        takes_prose = self.native_tools and not (self.harness and self.harness.requires_tag)
        is_prose = text and not reply.truncated and turn.answer is None and TOOL_CALL not in text
        if takes_prose and is_prose:
            return Turn(reply.thought or "", answer=tags.unbox(text) or None)
        return Turn(text, well_formed=False, truncated=reply.truncated)
