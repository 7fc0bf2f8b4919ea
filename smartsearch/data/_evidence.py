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
    """Return whether this is the hop's passage, by title if possible, as ids differ by corpus."""
    if hop.passage_title is None:
        return passage.id == hop.passage_id
    return normalize_words(passage.title) == normalize_words(hop.passage_title)


def shows(passage: Passage, hop: Hop) -> bool:
    """Return whether this is the hop's passage, and its displayed text holds the hop's answer."""
    return is_source(passage, hop) and mentions(passage.contents, hop.answer)


class HopProgress:
    """How far these rounds of searching have come through a question's hops.

    A hop is *closed* once it has been shown and the hops that it depends on are closed. It is
    *open* if it has only to be shown. `by_chain` finishes one chain before it begins another.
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
        open_hops = [self._hops[number] for number in self._open()]
        if self._by_chain:
            open_hops = [hop for hop in open_hops if hop.depends_on] or open_hops
        return open_hops[0] if open_hops else None

    def subject(self, hop: Hop) -> str:
        """Return the hop's subject, with the answers that it depends on filled in."""

        def fill(reference: re.Match[str]) -> str:
            number = int(reference[1]) - 1
            return self._hops[number].answer if number in hop.depends_on else reference[0]

        return HOP_REFERENCE.sub(fill, hop.subject)

    def query(self, hop: Hop, qualified: bool = True) -> str:
        """Return the hop's best query. If `qualified`, it tells the subject from its namesakes."""
        parts = (hop.qualifier if qualified else "", self.subject(hop), hop.relation)
        return " ".join(part for part in parts if part)

    def next_query(self, besides: str = "") -> str | None:
        """Return the first untried query for the next hop, of the teacher's two."""
        return next(iter(self.wordings(besides)), None)

    def wordings(self, besides: str = "", more: bool = False) -> list[str]:
        """Return the untried queries for the next hop, which name only what has been shown.

        `besides` counts as tried. `more` adds other wordings to the teacher's two.
        """
        hop = self.next_hop
        if hop is None:
            return []
        subject = self.subject(hop)
        named = f"{hop.qualifier} {subject}".strip()
        wordings = [self.query(hop), named]
        if more and hop.relation:
            # A cue takes the relation's place. Adding it would teach a model never to end a query.
            cued = [f"{named} {cue}" for cue in _CUES.get(hop.relation, "").split()]
            wordings = [*cued, *wordings]
            if hop.depends_on:
                role = self._hops[hop.depends_on[0]].relation
                wordings += [f"{subject} {role} {hop.relation}", f"{subject} {role}"]
            wordings.append(f"What is the {hop.relation} of {subject}?")
        tried = self._asked | {normalize_words(besides)}
        return [w for w in dict.fromkeys(wordings) if normalize_words(w) not in tried]
