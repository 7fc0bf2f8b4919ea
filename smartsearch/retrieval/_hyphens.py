"""Joins the lines of a typeset page into its paragraphs, and mends the words that they broke."""

import re
from collections.abc import Sequence, Set
from itertools import pairwise

_WORD = re.compile(r"\w+(?:-\w+)*")
_LONGEST_WORD = 60
_FULL_LINE = 60  # Characters.
_SHORTEST_PART = 4  # Shorter words, such as "in" and "be", are also syllables.
# Words that are nearly always followed by a true hyphen.
_PREFIXES = ("self", "well", "non", "half", "cross", "third", "high", "low", "long", "full", "e")
_CONJUNCTIONS = ("and", "or")  # As in "pre- and post-tax".


def join_lines(lines: Sequence[str]) -> str:
    """Return the lines as one text, with a line break only where a sentence does not run on."""
    words = _whole_words(lines)
    joined = [_with_ending(line, following, words) for line, following in pairwise(lines)]
    return "".join([*joined, *lines[-1:]])


def _whole_words(lines: Sequence[str]) -> set[str]:
    """Return the words that the document spells out, without the halves of broken ones."""
    words: set[str] = set()
    for previous, line in pairwise(["", *lines]):
        found = _WORD.findall(line.lower())
        start = 1 if previous.endswith("-") else 0
        end = -1 if line.endswith("-") else None
        words.update(found[start:end])
    return words


def _with_ending(line: str, following: str, words: Set[str]) -> str:
    """Return a line with what joins it to the following one."""
    if line.endswith("\xad"):  # A soft hyphen.
        return line[:-1]
    rest = _WORD.match(following)
    if line.endswith("-") and line[-2:-1].isalnum() and rest:
        if rest[0] in _CONJUNCTIONS:
            return f"{line} "
        start = _WORD.findall(line[-_LONGEST_WORD:])[-1]
        return line if _is_compound(start, rest[0], words) else line[:-1]
    is_full = len(line) >= _FULL_LINE and (line[-1].islower() or line[-1] == ",")
    return line + (" " if is_full or following[:1].islower() else "\n")


def _is_compound(start: str, rest: str, words: Set[str]) -> bool:
    """Whether the hyphen between two parts belongs to the word. The document's spelling decides."""
    if f"{start}-{rest}".lower() in words:
        return True
    if not (start + rest.partition("-")[0]).isalpha():  # As in "x86-64" and "state-of-the-art".
        return True
    if f"{start}{rest}".lower() in words:
        return False
    if start.isupper() != rest[0].isupper():  # As in "anti-Nazi" and "PDF-based".
        return True
    parts = (start.lower(), rest.lower())
    are_words = all(len(part) >= _SHORTEST_PART and part in words for part in parts)
    return are_words or start.lower() in _PREFIXES
