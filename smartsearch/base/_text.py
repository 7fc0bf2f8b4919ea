"""How text is cut into words and compared, everywhere.

Chinese and Japanese put no spaces between words, so each of their characters counts as one.
So does each letter of Thai, Lao, Burmese and Khmer, where words are compared.
"""

import re
import string
import unicodedata
from collections.abc import Iterator
from itertools import groupby, islice, pairwise

# Raised whenever `search_terms` changes, so that indexes and cached searches are made again.
WORDS_VERSION = 2


def _marks() -> str:
    """Return the ranges of combining marks, such as Hindi's vowel signs, which `\\w` leaves out."""
    ranges = []
    runs = groupby(map(chr, range(0x1F000)), lambda c: unicodedata.category(c)[0] == "M")
    for is_mark, run in runs:
        if is_mark:
            marks = list(run)
            ranges.append(f"{marks[0]}-{marks[-1]}")
    return "".join(ranges)


_MARKS = _marks()
UNSPACED = "\u3005-\u3007\u3040-\u30fa\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
LETTER = rf"(?:[^\W{UNSPACED}]|[{_MARKS}])"  # A letter of a script that has spaces.
# Characters that each count as a word: those above, and Thai, Lao, Burmese and Khmer letters.
_SINGLE = f"{UNSPACED}\u0e01-\u0e30\u0e32\u0e33\u0e40-\u0e46\u0e81-\u0ec6\u1000-\u103f\u1780-\u17b3"
_WIDE_FORMS = "\u3001-\u3004\u3008-\u303f\uff01-\uff65"
_IS_UNSPACED = re.compile(f"[{UNSPACED}{_WIDE_FORMS}]")
_CHARACTER = re.compile(f"[{UNSPACED}]")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_DISAMBIGUATION = re.compile(r"(?<=\S) ?[(\uff08][^()\uff08]*[)\uff09]$")
_WORD = re.compile(rf"[^\W_{_SINGLE}]+(?:[{_MARKS}]+[^\W_{_SINGLE}]*)*|[{_SINGLE}][{_MARKS}]*")
_RUN = re.compile(f"(?:[{_SINGLE}][{_MARKS}]*)+")
# The same word is written with and without these: soft hyphens, joiners, variation selectors, the
# vowel points of Hebrew and Arabic, and the dot that folding a Turkish capital I leaves.
_OPTIONAL = re.compile(
    "[\xad\u200c\u200d\u2060\ufe00-\ufe0f\U000e0100-\U000e01ef"
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u0652\u0670]|(?<=i)\u0307"
)
_CONTRACTION = re.compile(r"['\u2019](?<=\w.)[stdm]\b")
_HALF = re.compile(r"\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)
# An escaped backslash and a whole pair are matched too, so that no part of them passes for a half.
_WHOLE_OR_HALF = re.compile(rf"(\\\\|\\ud[89ab]..\\ud[c-f]..)|{_HALF.pattern}", re.IGNORECASE)
# A stop after an initial, or after "St" or "Dr", ends no sentence.
_SENTENCE_START = re.compile(
    r"(?<=[.!?]\s)(?<!\b[A-Z]\.\s)(?<!\b[A-Z][a-z]\.\s)(?![a-z])|(?<=[\u3002\uff01\uff1f\n])"
)
_WRITTEN_WORD = re.compile(rf"(?:[{UNSPACED}][^\w\s]*|[^\s{UNSPACED}]+)\s*")


def normalize_answer(text: str) -> str:
    """Normalise as SQuAD does: lower case, no punctuation, no articles, single spaces."""
    if _IS_UNSPACED.search(text):
        narrow = unicodedata.normalize("NFKC", text)
        plain = "".join(c for c in narrow if not unicodedata.category(c).startswith("P"))
        text = spaced_out(plain)
    return " ".join(_ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split())


def spaced_out(text: str) -> str:
    """Put spaces around each Chinese or Japanese character."""
    return _CHARACTER.sub(r" \g<0> ", text)


def normalize_words(text: str) -> str:
    """Return the case-folded words of `text`. Punctuation parts them, so "Voss's" holds "Voss"."""
    return " ".join(_WORD.findall(_folded(text)))


def search_terms(text: str) -> list[str]:
    """Return the terms that BM25 indexes: words, and pairs of neighbouring unspaced characters.

    The pairs find most Chinese and Japanese words with no dictionary.
    """
    text = _CONTRACTION.sub("", _folded(text))
    runs = [] if text.isascii() else map(_WORD.findall, _RUN.findall(text))
    return [*_WORD.findall(text), *(a + b for run in runs for a, b in pairwise(run))]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _OPTIONAL.sub("", unicodedata.normalize("NFC", text.casefold()))


def mentions(text: str, phrase: str) -> bool:
    """Return whether `phrase` stands in `text` as whole words."""
    words = normalize_words(phrase)
    return bool(words) and f" {words} " in f" {normalize_words(text)} "


def bare_title(title: str) -> str:
    """Return the title without a closing remark in brackets, as in "Ada Moss (poet)"."""
    return _DISAMBIGUATION.sub("", title)


def written_words(text: str) -> Iterator[str]:
    """Yield each word with its punctuation and following space, so that they join into the text."""
    return (word[0] for word in _WRITTEN_WORD.finditer(text))


def sentences(text: str) -> list[str]:
    """Split the text into sentences, which join into the text again."""
    return list(filter(None, _SENTENCE_START.split(text)))


def first_words(text: str, count: int | None) -> str:
    return text if count is None else one_line("".join(islice(written_words(text), count)))


def abridged(text: str, characters: int) -> str:
    """Return the text or, if it is longer, its first characters and an ellipsis."""
    return text if len(text) <= characters else f"{text[:characters]}…"


def last_words(text: str, count: int) -> str:
    return one_line("".join(list(written_words(text))[-count:]))


def one_line(text: str) -> str:
    return " ".join(text.split())


def drop_half_characters(json_text: str) -> str:
    """Remove escaped halves of surrogate pairs, which UTF-8 cannot hold.

    They are left where a text was cut in the middle of an emoji.
    """
    return _WHOLE_OR_HALF.sub(r"\1", json_text) if _HALF.search(json_text) else json_text
