"""The rules that speak to the policy: they ask for its answer, its best guess, or a review."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent.harness._limits import GUARD_STOPS, has_fresh_results, only_repeats
from smartsearch.base._text import normalize_words
from smartsearch.llm._usage import Usage
from smartsearch.records import Note, Observation, Stop, Trajectory, Turn

ANSWER_NOW = (
    "Stop searching. From what you have read, give your final answer now, inside <answer></answer>."
)
BEST_GUESS = (
    "That is not an answer. Name the one candidate that the evidence makes likeliest, even if it "
    "is not proved, inside <answer></answer>."
)
REVIEW = (
    "Your last calls brought nothing new. Take stock in a few lines: the question's conditions, "
    "the candidates, the evidence for each, what is ruled out, what is missing, and your next "
    "action. Then take that action."
)
GO_ON = "Now take that action."
_ALWAYS_ASKED = (*GUARD_STOPS, Stop.CONTEXT_LIMIT)
_EVASIVE = re.compile(
    r"(?:the answer is )?(?:unknown|unclear|n a|not (?:found|known|sure|available|enough.*))"
    r"|(?:no|insufficient) (?:answer|information|evidence).*"
    r"|.*\b(?:cannot|can t|could not|couldn t|unable to|do not|don t) "
    r"(?:be )?(?:determined?|find|found|answer(?:ed)?|identif(?:y|ied)|know)\b.*"
)


def is_evasive(answer: str | None) -> bool:
    return not (answer or "").strip() or bool(_EVASIVE.fullmatch(normalize_words(answer or "")))


def conclude(trajectory: Trajectory, _: Usage) -> Trajectory:
    """The turn that follows a request for the answer ends the trajectory, for that reason."""
    if (reason := trajectory.closing) is None:
        return trajectory
    last = trajectory.steps[-1]
    if not trajectory.stop and isinstance(last, Turn) and last.awaits_tools:
        return trajectory  # Its calls are still owed their refusals.
    if reason in (Stop.MALFORMED, Stop.ANSWERED):
        has_answer = isinstance(last, Turn) and last.answer
        reason = Stop.ANSWERED if has_answer else Stop.MALFORMED
    return replace(trajectory, stop=reason)


@dataclass(frozen=True)
class AskForAnswer:
    """Twice at most: at a guard's stop or a full context, and with `at_every_stop` at any."""

    at_every_stop: bool

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        is_owed = trajectory.stop and (self.at_every_stop or trajectory.stop in _ALWAYS_ASKED)
        if is_owed and not trajectory.answer and _times_told(trajectory, ANSWER_NOW) < 2:
            return _tell(trajectory, Note(ANSWER_NOW, trajectory.stop))
        return trajectory


def rescue(trajectory: Trajectory, _: Usage) -> Trajectory:
    if (
        trajectory.stop
        and is_evasive(trajectory.answer)
        and not _times_told(trajectory, BEST_GUESS)
    ):
        return _tell(trajectory, Note(BEST_GUESS, trajectory.stop))
    return trajectory


def review(trajectory: Trajectory, _: Usage) -> Trajectory:
    """Once in a context. The tools stay open, also where the review is a turn of words alone."""
    if trajectory.stop is Stop.MALFORMED and trajectory.steps[-2:-1] == (Note(REVIEW),):
        return _tell(trajectory, Note(GO_ON))
    is_stuck = has_fresh_results(trajectory) and only_repeats(trajectory.turns[-1])
    if is_stuck and not _times_told(trajectory, REVIEW):
        return _tell(trajectory, Note(REVIEW))
    return trajectory


def _times_told(trajectory: Trajectory, text: str) -> int:
    return sum(isinstance(step, Note) and step.text == text for step in trajectory.context.steps)


def _tell(trajectory: Trajectory, note: Note) -> Trajectory:
    last = trajectory.steps[-1] if trajectory.steps else None
    if isinstance(last, Turn) and last.awaits_tools:  # A server wants a reply to every call.
        refusal = Observation(message="No calls are left.", refused=True)
        trajectory = trajectory.observing([refusal] * len(last.calls))
    return replace(trajectory.then(note), stop=None)
