"""Adds facts to pages from other files: RDF triples, and the gold hops of questions."""

import gzip
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace

from smartsearch.base import SmartSearchError
from smartsearch.base._files import MAX_UNPACKED_BYTES, inner_suffix, require_size
from smartsearch.base._text import normalize_words
from smartsearch.data._questions import read_questions
from smartsearch.records import Question
from smartsearch.synthesis._pages import Page

# JSON-LD is left out, because reading it fetches its contexts from the web.
_RDF_FORMATS = {".ttl": "turtle", ".nt": "nt", ".rdf": "xml", ".owl": "xml"}


class FactFiles:
    """The facts in some files, each of which holds either RDF or questions with gold hops."""

    def __init__(self, files: Sequence[Path]) -> None:
        rdf_files = [file for file in files if inner_suffix(file) in _RDF_FORMATS]
        self._triples = _read_triples(rdf_files) if rdf_files else {}
        self._hop_facts: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._aliases: dict[str, set[str]] = defaultdict(set)
        for file in files:
            if file not in rdf_files:
                for question in read_questions(file):
                    self._learn_from(question)

    def add_to(self, pages: Iterable[Page]) -> Iterator[Page]:
        """Yield each page with these facts too. A triple whose value is a page is also a link."""
        for page in pages:
            aliases = (*page.aliases, *sorted(self._aliases.get(page.title, ())))
            triples: list[tuple[str, str]] = []
            if self._triples:
                for name in dict.fromkeys(map(normalize_words, (page.title, *aliases))):
                    triples += self._triples.get(name, ())
            yield replace(
                page,
                facts=(*page.facts, *self._hop_facts.get(page.title, ()), *triples),
                links=(*page.links, *(value for _, value in triples)),
                aliases=aliases,
            )

    def _learn_from(self, question: Question) -> None:
        """Take a fact from each hop. Its answer is an alias of the page that the next hop reads."""
        next_pages = {n: hop.passage_title for hop in question.hops for n in hop.depends_on}
        for number, hop in enumerate(question.hops):
            if hop.passage_title and hop.relation:
                next_page = next_pages.get(number)
                self._hop_facts[hop.passage_title].append((hop.relation, next_page or hop.answer))
                if next_page:
                    self._aliases[next_page].add(hop.answer)


def _read_triples(files: Iterable[Path]) -> dict[str, list[tuple[str, str]]]:
    """Return each subject's relations and values, under its normalised name.

    A resource goes by its `rdfs:label`, an English one first, or else by the end of its address.
    """
    from rdflib import RDFS, BNode, Graph, Literal

    graph = Graph()
    for path in files:
        open_file = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with open_file(path, "rb") as file:
                data = file.read(MAX_UNPACKED_BYTES + 1)
            require_size(len(data), MAX_UNPACKED_BYTES, "Filter it first")
            graph.parse(data=data.decode("utf-8-sig"), format=_RDF_FORMATS[inner_suffix(path)])
        except Exception as error:  # Each of rdflib's parsers has errors of its own.
            raise SmartSearchError(f"{path}: {error!s:.400}") from error

    def name(node: object, is_relation: bool = False) -> str:
        if isinstance(node, Literal):
            return str(node)
        labels = list(graph.objects(node, RDFS.label))  # type: ignore[arg-type]
        if labels:
            return str(min(labels, key=lambda n: (getattr(n, "language", "") != "en", str(n))))
        end = unquote(re.split("[/#]", str(node))[-1]).replace("_", " ")
        if is_relation:  # "directedBy" becomes "directed by".
            return re.sub("(?<=[a-z])(?=[A-Z])", " ", end).lower()
        return end

    found: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for subject, relation, value in graph:
        if relation != RDFS.label and not isinstance(value, BNode):
            fact = (name(relation, is_relation=True), name(value))
            found[normalize_words(name(subject))].append(fact)
    return {subject: sorted(facts) for subject, facts in found.items()}
