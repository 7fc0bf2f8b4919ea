"""Chooses the passages against which an answer is checked for support."""

from collections.abc import Sequence

from msgspec.structs import replace

from smartsearch.agent._extracts import best_extract
from smartsearch.base._text import search_terms
from smartsearch.records import Passage, Trajectory

# An agent may have read far more than a judge's context holds.
_MOST_PASSAGES = 6
_MOST_WORDS = 250


def passages_read(trajectory: Trajectory) -> list[Passage]:
    """Return the distinct passages that the answer's writer saw: the agent, or else its reader."""
    passages = trajectory.shown if trajectory.handed is None else trajectory.handed
    return list(dict.fromkeys(passages))


def closest_passages(passages: Sequence[Passage], question: str, answer: str) -> list[Passage]:
    """Return the few passages that hold most of the answer's words, and then of the question's."""
    claimed, asked = set(search_terms(answer)), set(search_terms(question))

    def closeness(passage: Passage) -> tuple[int, int]:
        terms = set(search_terms(passage.contents))
        return len(terms & claimed), len(terms & asked)

    closest = sorted(passages, key=closeness, reverse=True)[:_MOST_PASSAGES]
    wanted = f"{question} {answer}"
    return [replace(p, text=best_extract(p.text, wanted, _MOST_WORDS)) for p in closest]
