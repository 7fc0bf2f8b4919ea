"""The rules that manage the context: they foresee its end, empty it, or start again."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent._tags import escape_tags
from smartsearch.agent._tools import Tool
from smartsearch.agent.harness._endings import is_evasive
from smartsearch.agent.harness._limits import GUARD_STOPS, has_fresh_results
from smartsearch.base._errors import ToolError
from smartsearch.base._text import first_words, one_line
from smartsearch.llm._usage import Usage
from smartsearch.records import ContextReset, Note, Observation, Stop, Trajectory, Turn

Room = Callable[[Trajectory], int]
_QUERIES_RECALLED, _QUERY_CHARACTERS = 10, 120
_CUT = "Further results did not fit."
_NOTE_WORDS = 400  # It becomes part of a prompt.
WRITE_NOTE = Note("Your context is about to be emptied. Answer now, or keep a note.")
CARRIED = "Your note so far: "


@dataclass(frozen=True)
class Window:
    """Keeps `reserve` tokens for the answer, and stops where a `turn` more would eat into them."""

    room: Room
    reserve: int
    turn: int

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        last = trajectory.steps[-1] if trajectory.steps else None
        if trajectory.closing or not getattr(last, "observations", None):
            return trajectory
        if self.room(trajectory) >= self.reserve + self.turn:
            return trajectory
        while self.room(trajectory) < self.reserve and (shorter := _one_passage_less(trajectory)):
            trajectory = shorter
        return replace(trajectory, stop=trajectory.stop or Stop.CONTEXT_LIMIT)


def _one_passage_less(trajectory: Trajectory) -> Trajectory | None:
    """The longest reply of the last turn loses its lowest rank."""
    replies = list(trajectory.turns[-1].observations)
    longest = max(range(len(replies)), key=lambda number: len(replies[number].passages))
    if not (passages := replies[longest].passages):
        return None
    replies[longest] = replace(replies[longest], passages=passages[:-1], message=_CUT)
    return trajectory.observing(replies)


@dataclass(frozen=True)
class DiscardAll:
    """A context's first results always stay, or large ones would never be read."""

    room: Room
    window: int

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        return trajectory.then(ContextReset()) if self._is_due(trajectory) else trajectory

    def _is_due(self, trajectory: Trajectory) -> bool:
        may_go = has_fresh_results(trajectory) and len(trajectory.context.turns) > 1
        return may_go and self.room(trajectory) < self.window / 2


def note(text: str) -> str:
    """When you are asked for a note, write down all that you will need to go on."""
    raise ToolError("No note was asked for.")


NOTE_TOOL = Tool(note, cache_key="note")


class CarryNote(DiscardAll):
    """Before the context is emptied, the policy has one turn to write what it wants to keep."""

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        if self._is_due(trajectory):
            has_room = self.room(trajectory) > self.window / 16
            return trajectory.then(WRITE_NOTE if has_room else ContextReset())
        last = trajectory.steps[-1] if trajectory.steps[-2:-1] == (WRITE_NOTE,) else None
        if trajectory.stop or not isinstance(last, Turn):
            return trajectory
        texts = [c.arguments.get("text", "") * (c.name == note.__name__) for c in last.calls]
        trajectory = trajectory.observing(Observation(refused=not text.strip()) for text in texts)
        kept = escape_tags(first_words(" ".join(texts), _NOTE_WORDS), trajectory.tools)
        emptied = trajectory.then(ContextReset(carries=bool(kept)))
        return emptied.then(Note(CARRIED + kept)) if kept else emptied


@dataclass(frozen=True)
class Retry:
    """A guard's stop is final, since its budget covers every attempt."""

    most: int

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        has_failed = trajectory.stop not in (None, *GUARD_STOPS) and is_evasive(trajectory.answer)
        if not has_failed or trajectory.steps.count(reset := ContextReset(True)) >= self.most:
            return trajectory
        tried = list(dict.fromkeys(past.query for past in trajectory.rounds))[-_QUERIES_RECALLED:]
        listed = "; ".join(one_line(query)[:_QUERY_CHARACTERS] for query in tried)
        ruled_out = f" These searches did not lead to one: {escape_tags(listed)}." * bool(tried)
        note = Note(f"An earlier attempt ended with no answer.{ruled_out} Take another way.")
        return replace(trajectory.then(reset).then(note), stop=None)
