"""Plants right answers and near misses, which are made from the user's own gold answers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from smartsearch.base._answers import match
from smartsearch.base._text import mentions, normalize_words, search_terms
from smartsearch.records import Question

# A gold answer's own words are accepted without asking the judge, so both sides get an opening.
_OPENING = "From what I found: "
# Digits inside a name, as in "S3" or "us-east-1", and those of "1st" are left alone.
_NUMBER = re.compile(r"(?<![A-Za-z\d_.,/-])\d+(?!\d|(?:st|nd|rd|th)\b)")
_NEGATED = re.compile(r"\b(?:(can)(?:not|['\u2019]t)|(is|are|does|do)(?: not|n['\u2019]t))\b", re.I)
_AFFIRMED = re.compile(r"\b(can|is|are|must|should)\b")
_OPPOSITES = {"yes": "no", "no": "yes"}
_MOST_SHARED_F1 = 0.5  # An answer that is closer than this may be right as well.


@dataclass(frozen=True)
class PlantedAnswers:
    """A right answer to a question, and a near miss. `change` says what makes that one wrong."""

    question: Question
    right: str
    wrong: str
    change: str


def plant_answers(questions: Sequence[Question], count: int) -> list[PlantedAnswers]:
    """Return cases for the first `count` questions that allow one. Kinds of miss take turns."""
    planted: list[PlantedAnswers] = []
    uses: dict[str, int] = {}
    for question in questions:
        if len(planted) == count:
            break
        misses = dict(_near_misses(question, questions))
        if misses:
            change = min(misses, key=lambda name: uses.get(name, 0))
            uses[change] = uses.get(change, 0) + 1
            right, wrong = _OPENING + question.answers[0], _OPENING + misses[change]
            planted.append(PlantedAnswers(question, right, wrong, change))
    return planted


def _near_misses(question: Question, others: Sequence[Question]) -> Iterator[tuple[str, str]]:
    """Yield each kind of change that this question allows, with the wrong answer that it gives."""
    gold = question.answers[0]
    changed = {"another number": _with_other_number(gold), "the opposite": _opposite(gold)}
    accepted = set(map(normalize_words, question.answers))
    for change, wrong in changed.items():
        if normalize_words(wrong) not in accepted:
            yield change, wrong
    neighbour = nearest_other(question, others)
    if neighbour:
        yield "a like question's answer", neighbour.answers[0]


def _with_other_number(answer: str) -> str:
    """Change the first number by far more than any margin of error. A year stays a year."""

    def other(digits: re.Match[str]) -> str:
        number = int(digits[0][:18])
        return str(number - 130 if 1200 < number < 2100 else 3 * number + 1)

    return _NUMBER.sub(other, answer, count=1)


def _opposite(answer: str) -> str:
    """Return an English answer with its claim turned round, or else as it is."""
    words = normalize_words(answer)
    if words in _OPPOSITES:
        return _OPPOSITES[words]
    if words.partition(" ")[0] in _OPPOSITES:  # Its first word would still be the right answer.
        return answer
    if _NEGATED.search(answer):
        return _NEGATED.sub(lambda negated: negated[1] or negated[2], answer, count=1)
    return _AFFIRMED.sub(r"\1 not", answer, count=1).replace("can not", "cannot")


def nearest_other(question: Question, others: Sequence[Question]) -> Question | None:
    """Return the question that is most like this one, of those with a clearly different answer."""
    asked = set(search_terms(question.text))

    def likeness(other: Question) -> float:
        terms = set(search_terms(other.text))
        return len(asked & terms) / max(1, len(asked | terms))

    for other in sorted(others, key=likeness, reverse=True):
        is_same_question = normalize_words(other.prompt) == normalize_words(question.prompt)
        if not is_same_question and _differs(other.answers[0], question.answers):
            return other
    return None


def _differs(answer: str, accepted: Sequence[str]) -> bool:
    if any(mentions(answer, gold) or mentions(gold, answer) for gold in accepted):
        return False
    # A bare yes or no may be just what a longer gold answer means.
    is_bare = normalize_words(answer) in _OPPOSITES
    return not is_bare and match(answer, accepted) < _MOST_SHARED_F1
