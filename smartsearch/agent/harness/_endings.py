"""The rules that speak to the policy: they ask for its answer, its best guess, or a review."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from smartsearch.agent._loop import awaits_tools, final_turn
from smartsearch.agent._tags import escape_tags
from smartsearch.agent.harness._limits import GUARD_STOPS, has_fresh_results, only_repeats
from smartsearch.base._refusals import is_refusal
from smartsearch.base._text import normalize_words
from smartsearch.llm._usage import Usage
from smartsearch.records import Note, Observation, Stop, Trajectory

_BRIEFLY = "in as few words as you can, with no sentence and no explanation."
ANSWER_NOW = f"Stop searching. You have given no <answer> yet. Now answer the question {_BRIEFLY}"
BEST_GUESS = (
    "That is no <answer>. Name the one candidate that the evidence makes likeliest, even if it is "
    f"not proved, {_BRIEFLY}"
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
    """Return whether an answer is missing, or only says that the model does not know."""
    if answer is None or not answer.strip():
        return True
    return is_refusal(answer) or bool(_EVASIVE.fullmatch(normalize_words(answer)))


def follows_note(trajectory: Trajectory, note: Note) -> bool:
    """Return whether the last step came straight after this note."""
    return len(trajectory.steps) > 1 and trajectory.steps[-2] == note


def conclude(trajectory: Trajectory, _: Usage) -> Trajectory:
    """End a trajectory one turn after it was asked for its answer, for the reason it was asked."""
    reason = trajectory.closing
    if reason is None:
        return trajectory
    if not trajectory.stop and awaits_tools(trajectory):
        return trajectory  # The turn's calls must first get their refusals.
    if reason in (Stop.MALFORMED, Stop.ANSWERED):
        turn = final_turn(trajectory)
        reason = Stop.ANSWERED if turn and turn.answer else Stop.MALFORMED
    return replace(trajectory, stop=reason)


@dataclass(frozen=True)
class AskForAnswer:
    """A rule that asks for the answer, up to twice, when a trajectory stops without one.

    It asks after a guard's stop or a full context, with `after_prose` after a reply that was no
    action, and with `at_every_stop` after any stop.
    """

    at_every_stop: bool
    after_prose: bool

    def __call__(self, trajectory: Trajectory, _: Usage) -> Trajectory:
        stops = (*_ALWAYS_ASKED, Stop.MALFORMED) if self.after_prose else _ALWAYS_ASKED
        should_ask = trajectory.stop and (self.at_every_stop or trajectory.stop in stops)
        if should_ask and not trajectory.answer and _count_notes(trajectory, ANSWER_NOW) < 2:
            return _ask_again(trajectory, ANSWER_NOW)
        return trajectory


def ask_for_best_guess(trajectory: Trajectory, _: Usage) -> Trajectory:
    """Ask once for the likeliest candidate after an evasive answer. This is `harness.rescue`."""
    was_asked = _count_notes(trajectory, BEST_GUESS) > 0
    if trajectory.stop and is_evasive(trajectory.answer) and not was_asked:
        return _ask_again(trajectory, BEST_GUESS)
    return trajectory


def review(trajectory: Trajectory, _: Usage) -> Trajectory:
    """Ask a policy that repeats its calls to take stock, once in each context."""
    # A review with no action is read as malformed, but the search must go on after it.
    if trajectory.stop is Stop.MALFORMED and follows_note(trajectory, Note(REVIEW)):
        return _reopen_with(trajectory, Note(GO_ON))
    is_stuck = has_fresh_results(trajectory) and only_repeats(trajectory.turns[-1])
    if is_stuck and not _count_notes(trajectory, REVIEW):
        return _reopen_with(trajectory, Note(REVIEW))
    return trajectory


def _count_notes(trajectory: Trajectory, text: str) -> int:
    notes = (step for step in trajectory.context.steps if isinstance(step, Note))
    return sum(note.text.startswith(text) for note in notes)


def _ask_again(trajectory: Trajectory, request: str) -> Trajectory:
    """Ask the policy for its answer, with this request followed by the question."""
    # Unless it reads the question last, a small model just repeats its previous reply.
    text = f"{request}\nQuestion: {escape_tags(trajectory.question)}"
    return _reopen_with(trajectory, Note(text, trajectory.stop))


def _reopen_with(trajectory: Trajectory, note: Note) -> Trajectory:
    """Add a note, and let the trajectory go on."""
    if awaits_tools(trajectory):  # A server wants a reply to every call.
        refusal = Observation(message="No calls are left.", refused=True)
        trajectory = trajectory.observing(refusal for _ in trajectory.turns[-1].calls)
    return replace(trajectory.then(note), stop=None)
