"""Guesses the next tokens, because an agent mostly repeats its tags and what it has read."""

from collections.abc import Iterable, Sequence

_MATCHES = (8, 4, 2, 1)
_REMEMBERED = 4096


class Guesser:
    """Tokens are held as characters, so that finding a run of them is a string search."""

    def __init__(self) -> None:
        self._recent = ""

    def remember(self, ids: Sequence[int]) -> None:
        self._recent = (self._recent + _as_text(ids[-_REMEMBERED:]))[-_REMEMBERED:]

    def after(self, ids: Sequence[int], count: int) -> list[int]:
        """What last followed the longest end of `ids`, in them or in what is remembered."""
        if not count:
            return []
        own = _as_text(ids[-_REMEMBERED:])
        text = self._recent + own
        for end in (own[-length:] for length in _MATCHES):
            if (place := text.rfind(end, 0, -1)) >= 0:
                return list(map(ord, text[place + len(end) :][:count].ljust(count, "\0")))
        return [0] * count


def _as_text(ids: Iterable[int]) -> str:
    return "".join(map(chr, ids))
