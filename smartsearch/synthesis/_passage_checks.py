"""The checks that code can make of a question about a passage, and of its answer."""

import re

from smartsearch.base import is_refusal
from smartsearch.base._text import normalize_words
from smartsearch.records import Passage, Question
from smartsearch.retrieval._bm25 import STOP_WORDS
from smartsearch.synthesis._wording import longest_shared_run

_LEAST_QUESTION_WORDS = 3
_MOST_QUESTION_WORDS = 40
_LEAST_ANSWER_WORDS = 3
_MOST_ANSWER_WORDS = 70
# A copy shares a run of at least this many words with its passage, which is over half of its own.
# A shorter run is often just a name.
_COPIED_WORDS = 5
_LEAST_SUPPORT = 0.7  # This share of the words that an answer adds must be in its passage.
_LEAST_COPIED = 0.75  # The same for a fact, which needs a word or two more if it is from a table.
_TERM_LETTERS = 4
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")
_POINTS_AT_THE_TEXT = re.compile(
    r"\b(?:the|this|that) (?:passage|excerpt|text|example|sample|section|tutorial|snippet)\b"
    r"(?! \w+ing)"  # As in "the text embedding", that is the name of a thing.
    r"|\b(?:mentioned|described|shown|listed|given) (?:here|above|below|in (?:the|this))\b"
    r"|\bhow many steps\b|\bstep \d|\b(?:next|last|final) step\b"
    r"|\b(?:user|developer) guide\b|\bin the (?:documentation|table|list)\b"
    r"|\bthe (?:above|following|given|mentioned|specified)\b|\baccording to\b",
    re.IGNORECASE,
)
_SENDS_ELSEWHERE = re.compile(
    r"\bfollow(?:ing)? the (?:instructions|information|steps|procedure)\b|\brefer to\b"
    r"|\bfor more information\b|^see\b|\b(?:described|detailed) in\b",
    re.IGNORECASE,
)
_POINTS_BACK = re.compile(r"\b(?:this|these|those(?! with| that| wh))\b", re.IGNORECASE)
_NUMBER = re.compile(r"\d+")


def question_fault(question: Question, passage: Passage) -> str | None:
    """Return why no user would ask this, or None."""
    text = question.text
    words = _word_count(text)
    marks = sum(map(text.count, _QUESTION_MARKS))
    if marks != 1 or not text.endswith(_QUESTION_MARKS):
        return "that are not one question"
    if not _LEAST_QUESTION_WORDS <= words <= _MOST_QUESTION_WORDS:
        return "with a question that is too short or too long"
    if _POINTS_AT_THE_TEXT.search(text) or (_POINTS_BACK.search(text) and not question.history):
        return "that are unclear without the passage"
    if question.history and not new_terms(text, question.history[0]):
        return "that repeat the earlier question"
    copied = _word_count(longest_shared_run(text, passage.text))
    if copied >= _COPIED_WORDS and copied > words / 2:
        return "that copy the passage's words"
    return None


def answer_fault(question: Question, passage: Passage) -> str | None:
    """Return why the question's answer cannot be its gold answer, or None."""
    (answer,) = question.answers
    if is_refusal(answer):
        return "that their passage does not answer"
    if not _LEAST_ANSWER_WORDS <= _word_count(answer) <= _MOST_ANSWER_WORDS:
        return "whose answer is not a sentence"
    if _POINTS_AT_THE_TEXT.search(answer) or _SENDS_ELSEWHERE.search(answer):
        return "whose answer only points at a text"
    known = f"{passage.document} {passage.contents}"
    added = new_terms(answer, question.prompt)
    if not added:
        return "whose answer says nothing new"
    # One word needs no support, since a sentence has to be built around the fact.
    is_supported = len(added & _terms(known)) >= max(1, _LEAST_SUPPORT * (len(added) - 1))
    if not is_supported or _numbers(answer) - _numbers(f"{known} {question.text}"):
        return "whose answer the passage does not bear out"
    return None


def fact_fault(fact: str, passage: Passage) -> str | None:
    """Return a fault if the fact that the writer was to copy is not the passage's, or None."""
    if _SENDS_ELSEWHERE.search(fact):
        return "whose answer only points at a text"
    terms = _terms(fact)
    if len(terms & _terms(passage.contents)) < _LEAST_COPIED * len(terms):
        return "that ask for a fact which the passage lacks"
    return None


def new_terms(text: str, earlier: str) -> set[str]:
    """Return the terms of `text` that `earlier` lacks."""
    return _terms(text) - _terms(earlier)


def _terms(text: str) -> set[str]:
    """Return the beginnings of all but the stop words. Even a short one may be the whole fact."""
    words = normalize_words(text).split()
    return {word[:_TERM_LETTERS] for word in words if word not in STOP_WORDS}


def _numbers(text: str) -> set[str]:
    return set(_NUMBER.findall(text.replace(",", "")))


def _word_count(text: str) -> int:
    return len(normalize_words(text).split())
