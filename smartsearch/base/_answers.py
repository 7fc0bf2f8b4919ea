"""Exact match and token F1, and the one test of whether an answer is correct."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from smartsearch.base._text import normalize_answer, spaced_out

_ALL_OR_NOTHING = {"yes", "no", "noanswer"}
# Raised whenever answers are marked in a new way, so that stored answers are graded again.
RULE_VERSION = 3
_ASCII_FORMS = str.maketrans("\u2010\u2012\u2013\u2212\u2044\u266f\u02bc", "----/#'")
_RESPELLINGS = (
    (r"(?<![\d.,])\d{1,3}(?:,\d{2,3})*,\d{3}(?!,?\d)", lambda found: found[0].replace(",", "")),
    (r"(?<![\w.])\.(?=\d)", "0."),
    (r"(?<=\d) - (?=\d)", "-"),
    (r"[<>]=?|[\u2264\u2265]", r" \g<0> "),
)
_MEANINGFUL_SIGN = (
    r"(?<=\d)[-.,:/^](?=-?\d)"  # Inside a number, as in 3.5 or 1/2.
    r"|(?<!\w)-(?=\d)"  # A minus sign.
    r"|(?<=[\w+])[+#]"  # The end of C++ or C#.
    r"|(?:(?<=\b\w)|(?<=\bab))-(?!\S)"  # The end of the grade B- or the blood group AB-.
    r"|(?<!\S)[<>]=?"  # A comparison.
)
_PUNCTUATION = re.compile(rf"({_MEANINGFUL_SIGN})|[^\w\s]|_")
_EXACT_WORD = re.compile(r"[-\d+#<>\u2264\u2265]")
_UNIT = re.compile("[$%\u00a3\u00a5\u20ac\u20b9]")
_ARTICLES = ("a", "an", "the")


def exact_match(prediction: str | None, answers: Iterable[str]) -> float:
    if not prediction:
        return 0.0
    return float(normalize_answer(prediction) in map(normalize_answer, answers))


def token_f1(prediction: str | None, answers: Iterable[str]) -> float:
    """Return the best F1 over the accepted answers, with SQuAD's normalisation."""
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
    """Split an answer into words as SQuAD does, but keep the signs that change its meaning.

    All kinds of quotes count alike, and so do all kinds of dashes.
    """
    text = _UNIT.sub("", _plain_forms(text))
    for pattern, spelling in _RESPELLINGS:
        text = re.sub(pattern, spelling, text)
    words = spaced_out(_PUNCTUATION.sub(_sign_to_keep, text)).split() or text.split()
    # The last word is never an article, as in "vitamin A".
    return [word for word in words[:-1] if word not in _ARTICLES] + words[-1:]


def _plain_forms(text: str) -> str:
    """Fold the text's case, and give each character its plainest form."""
    # NFKC would join a power or a fraction to the digits before it, so they are parted first.
    text = re.sub("(?<=[0-9])(?=[\u00b2\u00b3\u00b9\u2070-\u207b])", "^", text)
    text = re.sub("(?=[\u00bc-\u00be\u2150-\u215e])", " ", text.replace("\u00b4", "'"))
    return unicodedata.normalize("NFKC", text).casefold().translate(_ASCII_FORMS)


def _sign_to_keep(sign: re.Match[str]) -> str:
    """Return a meaningful sign or a symbol as it is, and nothing for mere punctuation."""
    is_punctuation = sign[0].isascii() or unicodedata.category(sign[0]).startswith("P")
    return sign[1] or ("" if is_punctuation else sign[0])


def match(answer: str, references: Iterable[str]) -> float:
    """Return the best F1 of `answer_words`, which is 0 if a number, symbol or unit is wrong."""
    words = answer_words(answer)
    units = _units(answer)

    def against(reference: str) -> float:
        gold = answer_words(reference)
        if _conflict(_exact_words(words), _exact_words(gold)):
            return 0.0
        return 0.0 if _conflict(units, _units(reference)) else _f1(words, gold)

    return max(map(against, references), default=0.0)


def _units(text: str) -> set[str]:
    return set(_UNIT.findall(_plain_forms(text)))


def _exact_words(words: list[str]) -> set[str]:
    return {word for word in words if _EXACT_WORD.search(word)}


def _conflict(first: set[str], second: set[str]) -> bool:
    """Return whether each side has something that the other lacks."""
    return bool(first - second and second - first)


def is_same(answer: str, reference: str) -> bool:
    """Return whether the two have the same words, and no conflicting units."""
    return answer_words(answer) == answer_words(reference) and match(answer, [reference]) == 1
