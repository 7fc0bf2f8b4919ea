"""Compares what a writer wrote with the text that it wrote from."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from smartsearch.base._text import normalize_words, one_line, sentences, written_words

_LONGEST_SENTENCE = 60
_STEM_LETTERS = 5
_ENDED = re.compile(r"[.\u3002]\W*$")


def prose(text: str) -> Iterator[str]:
    """Yield the text's sentences, without the tables, captions and lists that it may have kept."""
    for sentence in map(one_line, sentences(text)):
        words = list(written_words(sentence))
        unusual = sum(word[0].isupper() or not word[0].isalpha() for word in words)
        is_plain = len(words) <= _LONGEST_SENTENCE and unusual <= len(words) * 0.6
        if is_plain and _ENDED.search(sentence):
            yield sentence


def stems(text: str) -> set[str]:
    """Return the beginnings of the words that carry meaning."""
    words = [word for word in normalize_words(text).split() if len(word) > 3 or not word.isascii()]
    return {word[:_STEM_LETTERS] for word in words} - {"that"}


def longest_shared_run(phrase: str, text: str) -> str:
    """Return the longest run of words that both have."""
    words = normalize_words(phrase).split()
    matcher = SequenceMatcher(None, words, normalize_words(text).split(), autojunk=False)
    start, _, size = matcher.find_longest_match()
    return " ".join(words[start : start + size])
