"""Makes multi-hop questions from linked pages."""

# Helpers that the commands share. They may change in any release.
from smartsearch.synthesis._facts import FactFiles
from smartsearch.synthesis._folders import read_page_folder
from smartsearch.synthesis._graph import Graph
from smartsearch.synthesis._pages import Page, read_page_file
from smartsearch.synthesis._reference import Reference
from smartsearch.synthesis._synthesizer import MOST_HOPS, Candidate, SynthesisConfig, Synthesizer
