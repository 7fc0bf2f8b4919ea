"""Exact match and token F1, and the one test of whether an answer is correct."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from smartsearch.base._text import normalize_answer, spaced_out

_ALL_OR_NOTHING = {"yes", "no", "noanswer"}
# Raised whenever `match` changes, so that stored answers are graded again.
RULE_VERSION = 2
_ASCII_FORMS = str.maketrans("\u2010\u2012\u2013\u2212\u2044\u266f\u02bc", "----/#'")
_RESPELLINGS = (
    (r"(?<![\d.,])\d{1,3}(?:,\d{2,3})*,\d{3}(?!,?\d)", lambda found: found[0].replace(",", "")),
    (r"(?<![\w.])\.(?=\d)", "0."),
    (r"(?<=\d) - (?=\d)", "-"),
    (r"[<>]=?|[\u2264\u2265]", r" \g<0> "),
)
# Within a number, a sign, the end of C++ or of the grade B-, and a comparison.
_MEANT = r"(?<=\d)[-.,:/^](?=-?\d)|(?<!\w)-(?=\d)|(?<=[\w+])[+#]|(?:(?<=\b\w)|(?<=\bab))-(?!\S)"
_PUNCTUATION = re.compile(rf"({_MEANT}|(?<!\S)[<>]=?)|[^\w\s]|_")
_EXACT_WORD = re.compile(r"[-\d+#<>\u2264\u2265]")
_UNIT = re.compile("[$%\u00a3\u00a5\u20ac\u20b9]")
_ARTICLES = ("a", "an", "the")


def exact_match(prediction: str | None, answers: Iterable[str]) -> float:
    if not prediction:
        return 0.0
    return float(normalize_answer(prediction) in map(normalize_answer, answers))


def token_f1(prediction: str | None, answers: Iterable[str]) -> float:
    """The best F1 over the accepted answers."""
    if not prediction:
        return 0.0
    predicted = normalize_answer(prediction).split()
    return max((_f1(predicted, normalize_answer(a).split()) for a in answers), default=0.0)


def _f1(predicted: list[str], gold: list[str]) -> float:
    if predicted == gold:
        return 1.0
    if {" ".join(predicted), " ".join(gold)} & _ALL_OR_NOTHING:
        return 0.0
    return 2 * (Counter(predicted) & Counter(gold)).total() / (len(predicted) + len(gold))


def answer_words(text: str) -> list[str]:
    """SQuAD's words, but with the signs that change an answer, and any quotes and dashes alike."""
    text = _UNIT.sub("", _narrow(text))
    for pattern, spelling in _RESPELLINGS:
        text = re.sub(pattern, spelling, text)
    words = spaced_out(_PUNCTUATION.sub(_unless_punctuation, text)).split() or text.split()
    return [word for word in words[:-1] if word not in _ARTICLES] + words[-1:]  # As in "vitamin A".


def _narrow(text: str) -> str:
    """A power or a fraction is parted from the digits before it, which NFKC would join it to."""
    text = re.sub("(?<=[0-9])(?=[\u00b2\u00b3\u00b9\u2070-\u207b])", "^", text)
    text = re.sub("(?=[\u00bc-\u00be\u2150-\u215e])", " ", text.replace("\u00b4", "'"))
    return unicodedata.normalize("NFKC", text).casefold().translate(_ASCII_FORMS)


def _unless_punctuation(sign: re.Match[str]) -> str:
    is_punctuation = sign[0].isascii() or unicodedata.category(sign[0]).startswith("P")
    return sign[1] or ("" if is_punctuation else sign[0])


def match(answer: str, references: Iterable[str]) -> float:
    """The best F1 of `answer_words`. It is 0 where a number, symbol or unit stands for another."""
    words, units = answer_words(answer), set(_UNIT.findall(_narrow(answer)))

    def against(reference: str) -> float:
        gold, gold_units = answer_words(reference), set(_UNIT.findall(_narrow(reference)))
        ours, theirs = (set(filter(_EXACT_WORD.search, side)) for side in (words, gold))
        sides = ((ours, theirs), (units, gold_units))
        return 0.0 if any(a - b and b - a for a, b in sides) else _f1(words, gold)

    return max(map(against, references), default=0.0)


def is_same(answer: str, reference: str) -> bool:
    return answer_words(answer) == answer_words(reference) and match(answer, [reference]) == 1
