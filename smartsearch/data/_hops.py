"""Turns a data set's own evidence into hops."""

import re
from collections.abc import Mapping, Sequence

from smartsearch.base._columns import Row
from smartsearch.base._text import bare_title, mentions, normalize_words
from smartsearch.data._evidence import HOP_REFERENCE
from smartsearch.records import Hop, Passage


def hops_from_decomposition(
    sub_questions: Sequence[Row], passages: Mapping[int, Passage]
) -> tuple[Hop, ...]:
    """Return the hops of MuSiQue's sub-questions, many of the form `subject >> relation`."""
    hops: list[Hop] = []
    for sub_question in sub_questions:
        subject, _, relation = map(str.strip, sub_question["question"].partition(">>"))
        # A "#9" that points at no earlier hop is part of a name.
        cited = {int(number) - 1 for number in HOP_REFERENCE.findall(subject)}
        passage = passages.get(sub_question.get("paragraph_support_idx", -1))
        passage_id = passage.id if passage else sub_question.get("gold_passage_id")
        if passage_id is None:
            return ()
        hops.append(
            Hop(
                subject,
                relation,
                answer=str(sub_question["answer"]),
                depends_on=tuple(sorted(cited.intersection(range(len(hops))))),
                passage_id=str(passage_id),
                passage_title=passage.title if passage else None,
            )
        )
    return tuple(hops)


def hops_from_triples(
    triples: Sequence[Sequence[str]], titles: Sequence[str], question: str
) -> tuple[Hop, ...]:
    """Return the hops of 2Wiki's (subject, relation, object) triples, on the pages `titles`."""
    hops: list[Hop] = []
    for position, (subject, relation, answer) in enumerate(triples):
        title = _page_of(subject, titles, position)
        named = _as_in_question(question, title) or _as_in_question(question, subject)
        # A subject that the question does not name has to come from an earlier hop's answer.
        if named or not hops:
            hop = Hop(named or subject, relation, answer, passage_title=title)
        else:
            source = max(range(len(hops)), key=lambda n: (_overlap(hops[n].answer, subject), n))
            hop = Hop(f"#{source + 1}", relation, answer, (source,), passage_title=title)
        hops.append(hop)
    return tuple(hops)


def _as_in_question(question: str, name: str) -> str | None:
    """Return the name as the question spells it, so that a policy can learn to copy it."""
    for wording in (name, bare_title(name)):
        if mentions(question, wording):
            found = re.search(re.escape(wording), question, re.IGNORECASE)
            return found[0] if found else wording
    return None


def _page_of(subject: str, titles: Sequence[str], position: int) -> str:
    """Return the title most like the subject. In a tie, the one at the triple's position wins."""
    return max(
        titles,
        key=lambda title: (_overlap(title, subject), titles.index(title) == position),
    )


def _overlap(first: str, second: str) -> float:
    """Return the share of the two names' words that they have in common."""
    first_words = set(normalize_words(bare_title(first)).split())
    second_words = set(normalize_words(bare_title(second)).split())
    return len(first_words & second_words) / max(1, len(first_words | second_words))
