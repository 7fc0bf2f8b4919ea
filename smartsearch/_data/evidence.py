"""Where a trajectory stands on a question's gold hops.

The scripted teacher, the evidence judge and the evidence rewriter all read it from here.
"""

import re
from collections.abc import Sequence

from smartsearch._base.text import mentions, normalize_words
from smartsearch.records import Hop, Passage, Question, Round

HOP_REFERENCE = re.compile(r"#(\d+)")


def shows(passage: Passage, hop: Hop) -> bool:
    """Whether this is the hop's passage, and what was displayed of it holds the hop's answer."""
    if hop.passage_title is None:
        is_source = passage.id == hop.passage_id
    else:  # Ids differ from corpus to corpus. Titles do not.
        is_source = normalize_words(passage.title) == normalize_words(hop.passage_title)
    return is_source and mentions(passage.contents, hop.answer)


class Evidence:
    """A hop is *closed* once it has been shown and those that it depends on are closed."""

    def __init__(self, question: Question, rounds: Sequence[Round]) -> None:
        self._hops = question.hops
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
        return next((self._hops[number] for number in self._open()), None)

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
        """A wording for the first open hop that has not been tried. It names only what was seen."""
        if (hop := self.next_hop) is None:
            return None
        wordings = (self.query(hop), f"{hop.qualifier} {self.subject(hop)}".strip())
        tried = self._asked | {normalize_words(besides)}
        return next((w for w in wordings if normalize_words(w) not in tried), None)
