"""Gives pages the triples that a question file holds as evidence, as 2WikiMultihopQA's does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from smartsearch._synthesis.pages import Page
from smartsearch.records import Question


def with_evidence(pages: Iterable[Page], questions: Iterable[Question]) -> Iterator[Page]:
    """A hop's answer stands for the page on which the next hop goes on, and is an alias of it."""
    facts, aliases = defaultdict[str, list[tuple[str, str]]](list), defaultdict[str, set[str]](set)
    for question in questions:
        leads_to = {n: hop.passage_title for hop in question.hops for n in hop.depends_on}
        for number, hop in enumerate(question.hops):
            if hop.passage_title and hop.relation:
                facts[hop.passage_title].append((hop.relation, leads_to.get(number) or hop.answer))
                if target := leads_to.get(number):
                    aliases[target].add(hop.answer)
    for page in pages:
        yield replace(
            page,
            facts=(*page.facts, *facts.get(page.title, ())),
            aliases=(*page.aliases, *sorted(aliases.get(page.title, ()))),
        )
