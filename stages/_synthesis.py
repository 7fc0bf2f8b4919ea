"""Builds the graph of pages, the writer and the reference model that a config names."""

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from smartsearch.base import SmartSearchError, digest
from smartsearch.base._files import inner_suffix, locate
from smartsearch.data._questions import read_questions
from smartsearch.lab._world import World
from smartsearch.llm import CachedChat
from smartsearch.retrieval._corpus import PASSAGE_COLUMNS
from smartsearch.synthesis import _prompts as prompts
from smartsearch.synthesis import _rdf as rdf
from smartsearch.synthesis._chains import Writer
from smartsearch.synthesis._fact_writer import FactWriter
from smartsearch.synthesis._folders import read_page_folder
from smartsearch.synthesis._graph import Graph
from smartsearch.synthesis._model_writer import ModelWriter
from smartsearch.synthesis._pages import Page, read_page_file, with_evidence
from smartsearch.synthesis._reference import Reference
from stages import _build as build
from stages._config import Config
from stages._loaded import Loaded


class Synthesis:
    def __init__(self, config: Config, loaded: Loaded) -> None:
        self._config, self._loaded = config, loaded
        self.settings = config.synthesis
        files = list(map(locate, config.data.facts))
        rdf_files = [file for file in files if inner_suffix(file) in rdf.FORMATS]
        self._triples = rdf.read_triples(rdf_files) if rdf_files else {}
        self._evidence = [q for f in files if f not in rdf_files for q in read_questions(f)]

    async def prepare(self) -> None:
        """Finds a wrong model name or key before any page is read."""
        _ = self._writers_chat, self.reference
        await build.greet_endpoints(self._loaded)

    @cached_property
    def graph(self) -> Graph:
        graph = Graph(self._read_pages, self._config.data.cut_words, self.settings.links)
        if not graph.entities:
            raise SmartSearchError(f"{self._config.data.pages} holds no page with any text.")
        return graph

    @cached_property
    def writer(self) -> Writer:
        settings, seed = self.settings, self._config.seed
        if self._writers_chat is None:
            return FactWriter(self.graph, seed)
        chat = self._writers_chat
        return ModelWriter(self.graph, chat, settings.pages, settings.reply_tokens, seed)

    @property
    def what_a_path_needs(self) -> str:
        if self._writers_chat:
            return "A link counts where it leads to another page, and the text names that page."
        return (
            "writer=facts needs triples, in the pages' `facts` or in data.facts. For pages that "
            "have links alone, choose writer=local or writer=endpoint."
        )

    @cached_property
    def reference(self) -> Reference | None:
        kind = self._config.reference.kind
        chat = (
            self._writers_chat
            if kind == "writer"
            else build.chat(self._config, self._loaded, "reference", kind)
        )
        if chat is None:
            return None
        return Reference(
            chat,
            build.answer_judge(self._config, self._loaded, falls_back=False),
            self.settings.reply_tokens,
        )

    @cached_property
    def cache_key(self) -> object:
        """All that shapes a seed page's candidate."""
        pages = digest([digest(page) for page in self._read_pages()])
        shaping = replace(self.settings, questions=None, candidates=None, eval_share=0)
        chats = (self._writers_chat, self.reference and self.reference.chat)
        models = [(chat.cache_key, prompts.ALL) for chat in chats if chat]
        matcher = self.reference and build.answer_judge(self._config, self._loaded).cache_key
        return (
            pages,
            shaping.cache_key,
            self._config.data.cut_words,
            self._config.seed,
            models,
            matcher,
        )

    @cached_property
    def _writers_chat(self) -> CachedChat | None:
        kind = self._config.writer.kind
        return None if kind == "facts" else build.chat(self._config, self._loaded, "writer", kind)

    def _read_pages(self) -> Iterable[Page]:
        pages: Iterable[Page]
        if source := self._config.data.pages:
            path, columns = locate(source), PASSAGE_COLUMNS.called(self._config.data.columns)
            pages = read_page_folder(path) if path.is_dir() else read_page_file(path, columns)
        elif isinstance(world := build.data(self._config, self._loaded).world, World):
            pages = world.linked_pages
        else:
            raise SmartSearchError("There are no pages. Set data.pages=, or data=world.")
        return rdf.with_triples(with_evidence(pages, self._evidence), self._triples)
