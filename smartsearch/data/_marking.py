"""What every rule for answers shares: how a refusal is marked, and when answers are sentences."""

import re
from collections.abc import Sequence

from smartsearch.base import is_refusal
from smartsearch.base._answers import exact_match, token_f1
from smartsearch.base._text import UNSPACED, written_words
from smartsearch.records import Question

_LONG_WORDS = 7
_SHORTEST_SENTENCE = 4
# A stop after an initial, or after "Jr" or "Inc", ends a name and no sentence.
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\b[A-Z][a-z]{2})[.\u3002]\s*$")
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
# Benchmarks of short answers have a few long names too, so one long answer does not decide.
_LONG_SHARE = 0.15
_MOST_COUNTED = 2000


def verdict_on_refusal(question: Question, answer: str | None) -> bool | None:
    """Return whether the answer is right, if a refusal was given or was wanted. Otherwise None."""
    refuses = bool(answer and is_refusal(answer))
    if question.is_unanswerable:
        return refuses
    if refuses:  # Annotators may differ, so that a refusal is one of several accepted answers.
        return any(map(is_refusal, question.answers))
    return None


def em_and_f1(question: Question, answer: str | None) -> tuple[float, float]:
    """Return the answer's EM and token F1. A refusal gets 1 or 0 for both, whatever its words."""
    verdict = verdict_on_refusal(question, answer)
    if verdict is not None:
        return float(verdict), float(verdict)
    return exact_match(answer, question.answers), token_f1(answer, question.answers)


def is_sentence(answer: str) -> bool:
    """Return whether an answer is long enough that a right one may well have other words."""
    # In Chinese and Japanese, two characters make about one word.
    words = len(list(written_words(answer))) - len(_UNSPACED_CHARACTER.findall(answer)) / 2
    if words >= _LONG_WORDS:
        return True
    return words >= _SHORTEST_SENTENCE and bool(_SENTENCE_END.search(answer))


def has_sentence_answers(questions: Sequence[Question]) -> bool:
    """Return whether so many gold answers are sentences that matching words cannot mark them."""
    step = 1 + len(questions) // _MOST_COUNTED
    answerable = [q for q in questions[::step] if q.answers and not q.is_unanswerable]
    long = [q for q in answerable if q.grading != "set" and all(map(is_sentence, q.answers))]
    return len(long) > _LONG_SHARE * len(answerable)
