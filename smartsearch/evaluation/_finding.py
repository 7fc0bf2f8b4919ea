"""Tells whether passages hold what a question needs, by its gold passages or else its answers."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import fmean

from smartsearch.base._text import mentions, normalize_words
from smartsearch.evaluation._gold import gold_passages
from smartsearch.records import Passage, Question

_IS_IN_ANY_PASSAGE = {"", "yes", "no", "unanswerable"}  # To find these answers proves nothing.
PassageTest = Callable[[Passage], bool]


def evidence_tests(question: Question) -> list[PassageTest]:
    """Return a test for each gold passage or, with none known, one for a passage with the answer.

    There is no test if the question's gold data cannot tell.
    """
    gold = gold_passages(question)
    if gold:
        return [partial(gold.is_named, name=name) for name in dict.fromkeys(gold.names)]
    answers = [a for a in question.answers if normalize_words(a) not in _IS_IN_ANY_PASSAGE]

    def holds_an_answer(passage: Passage) -> bool:
        return any(mentions(passage.contents, answer) for answer in answers)

    return [holds_an_answer] if answers else []


def wanted_passages(question: Question, seen: Sequence[Passage]) -> PassageTest | None:
    """Return a test for evidence that is not among those `seen`, or None if none can tell."""
    tests = evidence_tests(question)
    if not tests:
        return None
    missing = [test for test in tests if not any(map(test, seen))]
    return lambda passage: any(test(passage) for test in missing)


def first_rank(is_wanted: PassageTest, passages: Iterable[Passage]) -> int | None:
    """Return the rank, from 1, of the first passage that is wanted."""
    return next((rank for rank, p in enumerate(passages, start=1) if is_wanted(p)), None)


def handed_recall(question: Question, passages: Sequence[Passage]) -> float | None:
    """Return the share of the gold passages among these, or else whether one holds the answer."""
    found = [any(map(test, passages)) for test in evidence_tests(question)]
    return fmean(found) if found else None
