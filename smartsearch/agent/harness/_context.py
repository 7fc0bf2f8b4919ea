"""The rules that manage the context: they foresee its end, empty it, or start again."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent._loop import final_turn
from smartsearch.agent._tags import escape_tags
from smartsearch.agent._tools import Tool
from smartsearch.agent.harness._endings import follows_note, is_evasive
from smartsearch.agent.harness._limits import GUARD_STOPS, has_fresh_results
from smartsearch.base._errors import ToolError
from smartsearch.base._text import first_words, one_line
from smartsearch.llm._usage import Usage
from smartsearch.records import ContextReset, Note, Observation, Stop, Trajectory

Room = Callable[[Trajectory], int]
_QUERIES_RECALLED = 10
_QUERY_CHARACTERS = 120
_CUT = "Further results did not fit."
_NOTE_WORDS = 400  # A note is kept short, because it becomes part of a prompt.
WRITE_NOTE = Note("Your context is about to be emptied. Answer now, or keep a note.")
CARRIED_NOTE_PREFIX = "Your note so far: "


@dataclass(frozen=True)
class ReserveForAnswer:
    """A rule that stops the search where one more turn would leave no room for the answer."""

    room: Room
    answer_tokens: int
    turn_tokens: int

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        turn = final_turn(trajectory)
        if trajectory.closing or turn is None or not turn.observations:
            return trajectory
        if self.room(trajectory) >= self.answer_tokens + self.turn_tokens:
            return trajectory
        while self.room(trajectory) < self.answer_tokens:
            shorter = _one_passage_less(trajectory)
            if shorter is None:
                break
            trajectory = shorter
        return replace(trajectory, stop=trajectory.stop or Stop.CONTEXT_LIMIT)


def _one_passage_less(trajectory: Trajectory) -> Trajectory | None:
    """Drop the last passage of the last turn's longest reply. Return None if none is left."""
    replies = list(trajectory.turns[-1].observations)
    longest = max(range(len(replies)), key=lambda number: len(replies[number].passages))
    passages = replies[longest].passages
    if not passages:
        return None
    replies[longest] = replace(replies[longest], passages=passages[:-1], message=_CUT)
    return trajectory.observing(replies)


@dataclass(frozen=True)
class DiscardAll:
    """A rule that empties the context once it is more than half full."""

    room: Room
    window: int

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        return trajectory.then(ContextReset()) if self._must_empty(trajectory) else trajectory

    def _must_empty(self, trajectory: Trajectory) -> bool:
        # A context's first results always stay, or large ones would never be read.
        may_empty = has_fresh_results(trajectory) and len(trajectory.context.turns) > 1
        return may_empty and self.room(trajectory) < self.window / 2


def note(text: str) -> str:
    """When you are asked for a note, write down all that you will need to go on."""
    raise ToolError("No note was asked for.")


NOTE_TOOL = Tool(note, cache_key="note")


class CarryNote(DiscardAll):
    """Like `DiscardAll`, but the policy first has one turn to write what it wants to keep."""

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        if self._must_empty(trajectory):
            has_room = self.room(trajectory) > self.window / 16
            return trajectory.then(WRITE_NOTE if has_room else ContextReset())
        turn = final_turn(trajectory)
        if trajectory.stop or turn is None or not follows_note(trajectory, WRITE_NOTE):
            return trajectory
        texts = [c.arguments.get("text", "") if c.name == note.__name__ else "" for c in turn.calls]
        trajectory = trajectory.observing(Observation(refused=not text.strip()) for text in texts)
        kept = escape_tags(first_words(" ".join(texts), _NOTE_WORDS), trajectory.tools)
        emptied = trajectory.then(ContextReset(carries=bool(kept)))
        return emptied.then(Note(CARRIED_NOTE_PREFIX + kept)) if kept else emptied


@dataclass(frozen=True)
class Retry:
    """A rule that starts again in an empty context, after an attempt that gave no answer."""

    max_retries: int

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        # A guard's stop is final, because its budget covers every attempt.
        has_failed = trajectory.stop not in (None, *GUARD_STOPS) and is_evasive(trajectory.answer)
        reset = ContextReset(is_retry=True)
        if not has_failed or trajectory.steps.count(reset) >= self.max_retries:
            return trajectory
        tried = list(dict.fromkeys(past.query for past in trajectory.rounds))[-_QUERIES_RECALLED:]
        listed = "; ".join(one_line(query)[:_QUERY_CHARACTERS] for query in tried)
        ruled_out = f" These searches did not lead to one: {escape_tags(listed)}." if tried else ""
        advice = Note(f"An earlier attempt ended with no answer.{ruled_out} Take another way.")
        return replace(trajectory.then(reset).then(advice), stop=None)
