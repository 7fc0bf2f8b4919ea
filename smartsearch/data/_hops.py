"""Turns a data set's own evidence into hops."""

import re
from collections.abc import Mapping, Sequence

from smartsearch.base._columns import Row
from smartsearch.base._text import bare_title, mentions, normalize_words
from smartsearch.data._evidence import HOP_REFERENCE
from smartsearch.records import Hop, Passage


def hops_from_decomposition(
    steps: Sequence[Row], passages: Mapping[int, Passage]
) -> tuple[Hop, ...]:
    """MuSiQue's sub-questions, many of the form `subject >> relation`."""
    hops: list[Hop] = []
    for step in steps:
        subject, _, relation = (part.strip() for part in step["question"].partition(">>"))
        # A "#9" that points at no earlier hop is part of a name.
        cited = {int(number) - 1 for number in HOP_REFERENCE.findall(subject)}
        passage = passages.get(step.get("paragraph_support_idx", -1))
        passage_id = passage.id if passage else step.get("gold_passage_id")
        if passage_id is None:
            return ()
        hops.append(
            Hop(
                subject,
                relation,
                answer=str(step["answer"]),
                depends_on=tuple(sorted(cited.intersection(range(len(hops))))),
                passage_id=str(passage_id),
                passage_title=passage.title if passage else None,
            )
        )
    return tuple(hops)


def hops_from_triples(
    triples: Sequence[Sequence[str]], titles: Sequence[str], question: str
) -> tuple[Hop, ...]:
    """2Wiki's (subject, relation, object) triples. `titles` are the supporting pages."""
    hops: list[Hop] = []
    for position, (subject, relation, answer) in enumerate(triples):
        title = _page_of(subject, titles, position)
        named = _as_in_question(question, title) or _as_in_question(question, subject)
        # A subject that the question does not name has to come from an earlier hop's answer.
        if named or not hops:
            subject, depends_on = named or subject, tuple[int, ...]()
        else:
            source = max(range(len(hops)), key=lambda n: (_overlap(hops[n].answer, subject), n))
            subject, depends_on = f"#{source + 1}", (source,)
        hops.append(Hop(subject, relation, answer, depends_on, passage_title=title))
    return tuple(hops)


def _as_in_question(question: str, name: str) -> str | None:
    """The name as the question spells it, so that a policy can learn to copy it."""
    for wording in (name, bare_title(name)):
        if mentions(question, wording):
            found = re.search(re.escape(wording), question, re.IGNORECASE)
            return found[0] if found else wording
    return None


def _page_of(subject: str, titles: Sequence[str], position: int) -> str:
    """The page that is named most like the subject. The two lists mostly share their order."""
    return max(
        titles,
        key=lambda title: (_overlap(title, subject), titles.index(title) == position),
    )


def _overlap(first: str, second: str) -> float:
    ours, theirs = (set(normalize_words(bare_title(name)).split()) for name in (first, second))
    return len(ours & theirs) / max(1, len(ours | theirs))
