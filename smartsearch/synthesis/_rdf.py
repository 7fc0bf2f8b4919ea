"""Reads RDF triples as the facts and the links of pages."""

import gzip
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace

from smartsearch.base import SmartSearchError
from smartsearch.base._files import MAX_UNPACKED_BYTES, inner_suffix, require_size
from smartsearch.base._text import normalize_words
from smartsearch.synthesis._pages import Page

# JSON-LD is left out, because reading it fetches its contexts from the web.
FORMATS = {".ttl": "turtle", ".nt": "nt", ".rdf": "xml", ".owl": "xml"}
Triples = Mapping[str, Sequence[tuple[str, str]]]


def read_triples(files: Iterable[Path]) -> Triples:
    """Each subject's relations and values, under its normalised name.

    A resource goes by its `rdfs:label`, an English one first, or else by the end of its address.
    """
    from rdflib import RDFS, BNode, Graph, Literal

    graph = Graph()
    for path in files:
        try:
            with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
                data = file.read(MAX_UNPACKED_BYTES + 1)
            require_size(len(data), MAX_UNPACKED_BYTES, "Filter it first")
            graph.parse(data=data.decode("utf-8-sig"), format=FORMATS[inner_suffix(path)])
        except Exception as error:  # Each of rdflib's parsers has errors of its own.
            raise SmartSearchError(f"{path}: {error!s:.400}") from error

    def name(node: object, is_relation: bool = False) -> str:
        if isinstance(node, Literal):
            return str(node)
        if labels := list(graph.objects(node, RDFS.label)):  # type: ignore[arg-type]
            return str(min(labels, key=lambda n: (getattr(n, "language", "") != "en", str(n))))
        end = unquote(re.split("[/#]", str(node))[-1]).replace("_", " ")
        return re.sub("(?<=[a-z])(?=[A-Z])", " ", end).lower() if is_relation else end

    found = defaultdict[str, list[tuple[str, str]]](list)
    for subject, relation, value in graph:
        if relation != RDFS.label and not isinstance(value, BNode):
            found[normalize_words(name(subject))].append((name(relation, True), name(value)))
    return {subject: sorted(facts) for subject, facts in found.items()}


def with_triples(pages: Iterable[Page], triples: Triples) -> Iterator[Page]:
    """A value that names another page is a link to it."""
    for page in pages:
        names = dict.fromkeys(map(normalize_words, (page.title, *page.aliases))) if triples else ()
        facts = [fact for name in names for fact in triples.get(name, ())]
        links = (value for _, value in facts)
        yield replace(page, facts=(*page.facts, *facts), links=(*page.links, *links))
