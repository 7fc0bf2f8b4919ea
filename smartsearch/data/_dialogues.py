"""Tells which questions are turns of one dialogue.

Two are if one stands, with all of its own history, at the start of the other's history.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from smartsearch.base._text import normalize_words
from smartsearch.records import Question

_Turns = tuple[str, ...]
_DIALOGUE_COLUMNS = ("conversation_no", "conversation_id", "dialogue_id", "dialog_id")


def cut_off(questions: Sequence[Question], size: int) -> tuple[list[Question], list[Question]]:
    """Return the first `size` questions and the rest. No dialogue is cut, so there may be more."""
    if not any(question.history for question in questions):
        return list(questions[:size]), list(questions[size:])
    first: list[Question] = []
    rest: list[Question] = []
    *dialogues, last = _by_dialogue(questions)
    for dialogue in dialogues:
        (first if len(first) < size else rest).extend(dialogue)
    return first, [*rest, *last]


def _by_dialogue(questions: Sequence[Question]) -> list[list[Question]]:
    """Group the questions by their dialogue's id, or else by its earliest turn among them."""
    asked = {_turns(question) for question in questions}
    dialogues = defaultdict[object, list[Question]](list)
    for question in questions:
        turns = _turns(question)
        earliest = next((earlier for earlier in _earlier(turns) if earlier in asked), turns)
        ids = (value for name, value in question.fields if name in _DIALOGUE_COLUMNS)
        dialogues[next(ids, earliest)].append(question)
    # One turn gives a dialogue its place. If any turn could, long dialogues would come first.
    places = {question.id: place for place, question in enumerate(questions)}
    return sorted(dialogues.values(), key=lambda turns: places[min(turn.id for turn in turns)])


class HeldOut:
    """Some questions and their dialogues, against which others are checked for overlap."""

    def __init__(self, questions: Iterable[Question]) -> None:
        self._asked: set[_Turns] = set()
        self._own: set[_Turns] = set()
        self._earlier: set[_Turns] = set()
        for question in questions:
            self._asked.add(_turns(question))
            self._own.update(_own_marks(question))
            self._earlier.update(_earlier_marks(question))

    def has(self, question: Question) -> bool:
        """Return whether one of them has the question's words, after the same history."""
        return _turns(question) in self._asked

    def shares_dialogue(self, question: Question) -> bool:
        """Return whether the question is an earlier or a later turn of one of their dialogues."""
        comes_before = not self._earlier.isdisjoint(_own_marks(question))
        comes_after = not self._own.isdisjoint(_earlier_marks(question))
        return comes_before or comes_after


def _turns(question: Question) -> _Turns:
    """Return the words of each earlier turn, and then those of the question."""
    return tuple(map(normalize_words, (*question.history, question.text)))


def _earlier(turns: _Turns) -> Iterator[_Turns]:
    """Yield the turns as they were at each earlier question, the first one first."""
    return (turns[:end] for end in range(1, len(turns), 2))


def _own_marks(question: Question) -> list[_Turns]:
    """Return the ways in which a later turn's history may begin with this question."""
    if question.history:
        return [_turns(question)]
    # Different dialogues may open with the same words, so a first question needs its answer too.
    return [(*_turns(question), normalize_words(answer)) for answer in question.answers]


def _earlier_marks(question: Question) -> list[_Turns]:
    """Return the marks that the earlier questions of its dialogue have."""
    turns = _turns(question)
    return [turns[: max(2, len(earlier))] for earlier in _earlier(turns)]
