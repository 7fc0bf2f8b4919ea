"""Makes questions: about single passages, or of several hops along the links between pages."""

# Helpers that the commands share. They may change in any release.
from smartsearch.synthesis._data_set import (
    suggest_overrides,
    synthesize_from_links,
    synthesize_from_passages,
    synthesized_file,
)
from smartsearch.synthesis._facts import FactFiles
from smartsearch.synthesis._folders import read_page_folder
from smartsearch.synthesis._graph import Graph
from smartsearch.synthesis._pages import Page, read_page_file
from smartsearch.synthesis._passage_writer import PassageWriter
from smartsearch.synthesis._reference import Reference
from smartsearch.synthesis._synthesizer import MOST_HOPS, Candidate, SynthesisConfig, Synthesizer
