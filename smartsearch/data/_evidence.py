"""Where a trajectory stands on a question's gold hops.

The scripted teacher, the evidence judge and the evidence rewriter all read it from here.
"""

import re
from collections.abc import Sequence

from smartsearch.base._text import mentions, normalize_words
from smartsearch.records import Hop, Passage, Question, Round

HOP_REFERENCE = re.compile(r"#(\d+)")
# How prose states a relation that a knowledge graph names otherwise.
_CUES = {
    "father": "son daughter",
    "mother": "son daughter wife",
    "child": "son daughter",
    "spouse": "married marriage wife husband",
    "date of birth": "born",
    "place of birth": "born",
    "date of death": "died",
    "place of death": "died",
    "cause of death": "died",
    "place of burial": "buried",
    "educated at": "graduated studied",
    "employer": "worked",
    "publication date": "released",
}


def is_source(passage: Passage, hop: Hop) -> bool:
    """Ids differ from corpus to corpus. Titles do not."""
    if hop.passage_title is None:
        return passage.id == hop.passage_id
    return normalize_words(passage.title) == normalize_words(hop.passage_title)


def shows(passage: Passage, hop: Hop) -> bool:
    """Whether this is the hop's passage, and what was displayed of it holds the hop's answer."""
    return is_source(passage, hop) and mentions(passage.contents, hop.answer)


class Evidence:
    """A hop is *closed* once it has been shown and those that it depends on are closed.

    The next one is the first that is open. `by_chain` finishes one chain before it begins another.
    """

    def __init__(self, question: Question, rounds: Sequence[Round], by_chain: bool = False) -> None:
        self._hops = question.hops
        self._by_chain = by_chain
        self._asked = {normalize_words(past.query) for past in rounds}
        shown = [passage for past in rounds for passage in past.passages]
        found = {n for n, hop in enumerate(self._hops) if any(shows(p, hop) for p in shown)}
        self.closed: set[int] = set()
        while newly_closed := found.intersection(self._open()):
            self.closed |= newly_closed

    def _open(self) -> list[int]:
        return [
            number
            for number, hop in enumerate(self._hops)
            if number not in self.closed and self.closed.issuperset(hop.depends_on)
        ]

    @property
    def complete(self) -> bool:
        return len(self.closed) == len(self._hops)

    @property
    def next_hop(self) -> Hop | None:
        waiting = (self._hops[number] for number in self._open())
        return max(waiting, key=lambda hop: self._by_chain and bool(hop.depends_on), default=None)

    def subject(self, hop: Hop) -> str:
        """The hop's subject, with the answers that it depends on filled in."""

        def fill(reference: re.Match[str]) -> str:
            number = int(reference[1]) - 1
            return self._hops[number].answer if number in hop.depends_on else reference[0]

        return HOP_REFERENCE.sub(fill, hop.subject)

    def query(self, hop: Hop, qualified: bool = True) -> str:
        parts = (hop.qualifier if qualified else "", self.subject(hop), hop.relation)
        return " ".join(part for part in parts if part)

    def next_query(self, besides: str = "") -> str | None:
        """The first of the teacher's two wordings for the next hop that has not been tried."""
        return next(iter(self.wordings(besides)), None)

    def wordings(self, besides: str = "", more: bool = False) -> list[str]:
        """Those for the next hop that have not been tried. They name only what was seen."""
        if (hop := self.next_hop) is None:
            return []
        subject = self.subject(hop)
        named = f"{hop.qualifier} {subject}".strip()
        wordings = [self.query(hop), named]
        if more and hop.relation:
            # A cue takes the relation's place. Put after it, it teaches never to end a query.
            wordings[:0] = (f"{named} {cue}" for cue in _CUES.get(hop.relation, "").split())
            for role in (self._hops[number].relation for number in hop.depends_on[:1]):
                wordings += [f"{subject} {role} {hop.relation}", f"{subject} {role}"]
            wordings.append(f"What is the {hop.relation} of {subject}?")
        tried = self._asked | {normalize_words(besides)}
        return [w for w in dict.fromkeys(wordings) if normalize_words(w) not in tried]
