"""Tells whether passages hold what a question needs, by its gold passages or else its answers."""

from collections.abc import Callable, Iterable, Sequence

from smartsearch.base._text import mentions, normalize_words
from smartsearch.evaluation._gold import gold_passages, recall
from smartsearch.records import Passage, Question

_IS_IN_ANY_PASSAGE = {"", "yes", "no", "unanswerable"}  # To find these answers proves nothing.
PassageTest = Callable[[Passage], bool]


def wanted_passages(question: Question, seen: Iterable[Passage] = ()) -> PassageTest | None:
    """Return a test for a passage that the question still needs, or None if nothing can tell.

    That is a gold passage which was not yet `seen`. With no gold passages, it is one that holds a
    gold answer, until such a passage has been seen.
    """
    gold = gold_passages(question)
    if gold:
        missing = set(gold.names) - set(map(gold.name_of, seen))
        return lambda passage: gold.name_of(passage) in missing
    answers = [a for a in question.answers if normalize_words(a) not in _IS_IN_ANY_PASSAGE]
    if not answers:
        return None

    def holds_an_answer(passage: Passage) -> bool:
        return any(mentions(passage.contents, answer) for answer in answers)

    if any(map(holds_an_answer, seen)):
        return lambda passage: False
    return holds_an_answer


def first_rank(is_wanted: PassageTest, passages: Iterable[Passage]) -> int | None:
    """Return the rank, from 1, of the first passage that is wanted."""
    return next((rank for rank, p in enumerate(passages, start=1) if is_wanted(p)), None)


def handed_recall(question: Question, passages: Sequence[Passage]) -> float | None:
    """Return the share of the gold passages among these, or else whether one holds the answer."""
    gold = gold_passages(question)
    if gold:
        return recall(gold.names, [gold.name_of(passage) for passage in passages])
    is_wanted = wanted_passages(question)
    return float(any(map(is_wanted, passages))) if is_wanted else None
