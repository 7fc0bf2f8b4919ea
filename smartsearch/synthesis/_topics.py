"""Chooses the passages of a corpus that questions are written from."""

import heapq
from collections.abc import Iterable, Iterator

from msgspec import Struct

from smartsearch.base import derive_seed, digest
from smartsearch.base._text import normalize_words, written_words
from smartsearch.records import Passage
from smartsearch.synthesis._wording import prose

_LEAST_PROSE_WORDS = 12


class Topic(Struct, frozen=True):
    """The passages of one dialogue. No other topic has them, so a split can keep them together.

    The first question is about `passage`, and any follow-up is about `then`.
    """

    passage: Passage
    then: Passage | None = None
    is_unanswerable: bool = False


def choose_topics(
    passages: Iterable[Passage], count: int, follow_ups: float, unanswerable: float, seed: int
) -> list[Topic]:
    """Return a seeded sample of topics. A smaller `count` gives a prefix of a larger one.

    The shares say how many ask what the documents lack, and how many others have a follow-up.
    """
    topics = _topics(_distinct(filter(_has_prose, passages)), follow_ups, unanswerable, seed)
    return heapq.nsmallest(count, topics, key=lambda topic: digest(topic.passage.text, seed))


def _has_prose(passage: Passage) -> bool:
    """Return whether it says something in sentences, unlike a table of contents or a listing."""
    words = sum(1 for sentence in prose(passage.text) for _ in written_words(sentence))
    return words >= _LEAST_PROSE_WORDS


def _distinct(passages: Iterable[Passage]) -> Iterator[Passage]:
    """Yield each text once, since questions on two copies could land on both sides of a split."""
    seen: set[int] = set()
    for passage in passages:
        text = hash(normalize_words(passage.text))
        if text not in seen:
            seen.add(text)
            yield passage


def _topics(
    passages: Iterator[Passage], follow_ups: float, unanswerable: float, seed: int
) -> Iterator[Topic]:
    """Yield the topics. A follow-up moves on to the document's next passage, if there is one."""

    def is_drawn(passage: Passage, kind: str, share: float) -> bool:
        return derive_seed(seed, kind, passage.text) % 1000 < 1000 * share

    passage = next(passages, None)
    while passage:
        following = next(passages, None)
        if is_drawn(passage, "unanswerable", unanswerable):
            yield Topic(passage, is_unanswerable=True)
        elif not is_drawn(passage, "follow-up", follow_ups):
            yield Topic(passage)
        elif following and following.document == passage.document:
            yield Topic(passage, then=following)
            following = next(passages, None)
        else:
            yield Topic(passage, then=passage)
        passage = following
