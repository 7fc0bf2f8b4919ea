"""Extracts: the stretches of a text that a model is shown, word for word and never summed up."""

import re
from collections.abc import Sequence
from itertools import chain, islice

from smartsearch.base._text import normalize_words, one_line, written_words
from smartsearch.records import Passage

_MOST_WORD_CHARACTERS = 40  # Text with no spaces must not be one endless word.
_STEM_CHARACTERS = 5
_PIECE = re.compile(rf"\S{{1,{_MOST_WORD_CHARACTERS}}}\s*")


def words_of(text: str) -> list[str]:
    """Return the words of a text, each with the space after it, so that they join into the text."""
    return [piece for word in written_words(text) for piece in _PIECE.findall(word)]


def window(words: Sequence[str], start: int, size: int) -> str:
    """Return `size` words from `start`, with an ellipsis on each side that was cut."""
    before = "... " if start > 0 else ""
    after = " ..." if start + size < len(words) else ""
    return before + one_line("".join(words[start : start + size])) + after


def best_extract(text: str, query: str, size: int) -> str:
    """Return the earliest window of `size` words that holds the most of the query's words."""
    words = words_of(text)
    wanted = set(normalize_words(query).split())

    def matches(start: int) -> int:
        held = normalize_words("".join(words[start : start + size])).split()
        return len(wanted.intersection(held))

    last_start = max(0, len(words) - size)
    starts = [*range(0, last_start, max(1, size // 4)), last_start]
    return window(words, max(starts, key=matches), size)


def lead_and_extract(passage: Passage, query: str, size: int) -> str:
    """Cut a passage to `size` words: half from its start, and half where the query points."""
    words = _with_bars_joined(words_of(passage.text))
    if len(words) <= size:
        return one_line(passage.text)
    lead_size = size // 2
    extract_size = size - lead_size
    stems = [_stems(word) for word in words]
    wanted = _stems(query) - _stems(passage.title) - set(chain.from_iterable(stems[:lead_size]))
    # Only an extract's first third is matched, since an answer mostly follows the query's words.
    third = (extract_size + 2) // 3

    def matches(start: int) -> int:
        return len(wanted.intersection(chain.from_iterable(stems[start : start + third])))

    best_start = max(range(lead_size, len(words)), key=matches)
    start = min(best_start, len(words) - extract_size)
    gap = "... " if start > lead_size else ""
    return one_line("".join([*words[:lead_size], gap, *words[start : start + extract_size]]))


def _with_bars_joined(words: Sequence[str]) -> list[str]:
    """Join a table's bars to the word before them, or a table would lose half of its room."""
    joined: list[str] = []
    for word in words:
        if joined and word.strip() == "|" and len(joined[-1]) < _MOST_WORD_CHARACTERS:
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _stems(text: str) -> set[str]:
    """Return crude stems for any language: "directed" and "director" share one. "of" has none."""
    words = [word for word in normalize_words(text).split() if len(word) > 2 or not word.isascii()]
    return {word[:_STEM_CHARACTERS] for word in words} - {"the"}


def places_of(words: Sequence[str], text: str, most: int) -> list[int]:
    """Return the positions of the words at which `text` begins, whatever its case and spacing."""
    whole = "".join(words)
    pattern = re.compile(r"\s+".join(map(re.escape, text.split())), re.IGNORECASE)
    found = islice(pattern.finditer(whole), most)
    return [len(words_of(whole[: match.start() + 1])) - 1 for match in found]
