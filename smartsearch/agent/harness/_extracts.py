"""Cuts the windows of a text that a model is shown. They are its own words, never a summary."""

import re
from collections.abc import Sequence
from itertools import islice

from smartsearch.base._text import normalize_words, one_line, written_words
from smartsearch.records import Passage

_MOST_WORD_CHARACTERS = 40  # Text with no spaces must not be one endless word.
_STEM = 5
_PIECE = re.compile(rf"\S{{1,{_MOST_WORD_CHARACTERS}}}\s*")


def words_of(text: str) -> list[str]:
    """Each with the space after it, so that joined they are the text again."""
    return [piece for word in written_words(text) for piece in _PIECE.findall(word)]


def window(words: Sequence[str], start: int, size: int) -> str:
    text = one_line("".join(words[start : start + size]))
    return "... " * (start > 0) + text + " ..." * (start + size < len(words))


def best_extract(text: str, query: str, size: int) -> str:
    """The earliest window that holds the most of the query's words."""
    words, wanted = words_of(text), set(normalize_words(query).split())

    def matches(start: int) -> int:
        held = normalize_words("".join(words[start : start + size])).split()
        return len(wanted.intersection(held))

    last = max(0, len(words) - size)
    return window(words, max([*range(0, last, max(1, size // 4)), last], key=matches), size)


def lead_and_extract(passage: Passage, query: str, size: int) -> str:
    """A passage's start says what it is about. The other half goes where the query points."""
    words, lead = words_of(passage.text), size // 2
    if len(words) <= size:
        return one_line(passage.text)
    stems = [_stems(word) for word in words]
    wanted = _stems(query).difference(_stems(passage.title), *stems[:lead])

    def matches(start: int) -> int:  # What is asked for mostly follows the word that asks.
        return len(wanted & set[str]().union(*stems[start : start + (size - lead + 2) // 3]))

    start = min(max(range(lead, len(words)), key=matches), len(words) - size + lead)
    gap = ["... "] * (start > lead)
    return one_line("".join([*words[:lead], *gap, *words[start : start + size - lead]]))


def _stems(text: str) -> set[str]:
    """Crude, and of any language: "directed" and "director" are one. "of" is none."""
    words = normalize_words(text).split()
    return {word[:_STEM] for word in words if len(word) > 2 or not word.isascii()} - {"the"}


def places_of(words: Sequence[str], text: str, most: int) -> list[int]:
    """The numbers of the words at which `text` begins, whatever its case and spacing."""
    whole = "".join(words)
    pattern = re.compile(r"\s+".join(map(re.escape, text.split())), re.IGNORECASE)
    found = islice(pattern.finditer(whole), most)
    return [len(words_of(whole[: match.start() + 1])) - 1 for match in found]
