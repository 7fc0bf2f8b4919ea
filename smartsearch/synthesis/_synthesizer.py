"""The loop of synthesis: start at each page, write a question, check it, and count the faults."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from smartsearch.base import SmartSearchError, digest
from smartsearch.base._settings import Count, Settings, Share
from smartsearch.llm import CachedChat
from smartsearch.records import Question
from smartsearch.runs._funnel import Funnel
from smartsearch.runs._run import Run
from smartsearch.synthesis import _prompts as prompts
from smartsearch.synthesis._chains import RejectedError, Writer, as_question, require_sound
from smartsearch.synthesis._fact_writer import FactWriter
from smartsearch.synthesis._graph import Graph
from smartsearch.synthesis._model_writer import ModelWriter
from smartsearch.synthesis._pages import Page
from smartsearch.synthesis._reference import Reference

MOST_HOPS = 12


class SynthesisConfig(Settings, frozen=True):
    """How questions are made. `conf/common.yaml` explains each key, under `synthesis`."""

    hops: Annotated[int, Meta(ge=2, le=MOST_HOPS)]
    questions: Count | None
    candidates: Count | None
    eval_share: Share
    wave: Count
    pages: Count
    links: Count
    reply_tokens: Count
    passages: Count = 200
    follow_ups: Share = 0.4
    unanswerable: Share = 0.2


class Candidate(Struct, frozen=True):
    """What became of one seed page: a question, or the reason why its `draft` is none."""

    page: str
    question: Question | None = None
    fault: str | None = None
    draft: str = ""


@dataclass(frozen=True)
class Synthesizer:
    """Makes multi-hop questions, each starting from a seed page, which is its answer.

    `read_pages` is called several times. `source` is what error messages call the pages.
    `cut_words` is the most words in a passage of a page.
    Without a `chat`, questions are written from the pages' facts.
    Without a `reference`, no model tries them.
    """

    read_pages: Callable[[], Iterable[Page]]
    source: str
    settings: SynthesisConfig
    cut_words: int
    chat: CachedChat | None = None
    reference: Reference | None = None
    seed: int = 0

    @cached_property
    def cache_key(self) -> object:
        """All that shapes a seed page's candidate."""
        pages = digest([digest(page) for page in self.read_pages()])
        # These three decide how many candidates are made and where they go, but change none.
        settings = replace(self.settings, questions=None, candidates=None, eval_share=0)
        models = [(self.chat, prompts.ALL)] if self.chat else []
        answer_judge = None
        if self.reference:
            models.append((self.reference.chat, prompts.ALL))
            answer_judge = self.reference.answer_judge
        return pages, settings, self.cut_words, self.seed, models, answer_judge

    @cached_property
    def graph(self) -> Graph:
        graph = Graph(self.read_pages, self.cut_words, self.settings.links)
        if not graph.entities:
            raise SmartSearchError(f"{self.source} holds no page with any text.")
        return graph

    @cached_property
    def writer(self) -> Writer:
        if self.chat is None:
            return FactWriter(self.graph, self.seed)
        settings = self.settings
        return ModelWriter(self.graph, self.chat, settings.pages, settings.reply_tokens, self.seed)

    def seed_pages(self) -> list[str]:
        """Return the titles of the pages that start a long enough path, in a seeded order."""
        titles = sorted(self.graph.entities, key=lambda title: digest(title, self.seed))
        return [title for title in titles if self.writer.can_start(title, self.settings.hops)]

    def require_seed_pages(self, run: Run) -> list[str]:
        """Return the seed pages and report their funnel. If there are none, raise with advice."""
        seeds = self.seed_pages()
        pages, hops = self.graph.entities, self.settings.hops
        usable = set(seeds)
        funnel = Funnel("synthesis", "pages")
        for title in pages:
            if title in usable:
                funnel.keep()
            else:
                funnel.drop(f"that start no path of {hops} hops")
        funnel.report(run)
        if not seeds:
            raise SmartSearchError(
                f"The {len(pages)} pages of {self.source} are too thin for {hops} hops. "
                + self._advice_on_thin_pages()
            )
        return seeds

    def candidates(self, run: Run, step: str, seeds: Sequence[str]) -> Iterator[Candidate]:
        """Yield a candidate for each seed page. They are made in waves, as they are asked for."""
        seeds = seeds[: self.settings.candidates]
        size = self.settings.wave
        for number, first in enumerate(range(0, len(seeds), size)):
            wave = {digest(page): page for page in seeds[first : first + size]}
            yield from run.records(
                f"{step}/{number}", inputs=self, kind=Candidate, items=wave, produce=self._attempt
            )

    async def _attempt(self, page: str) -> Candidate:
        text = ""
        try:
            draft = await self.writer.write(page, self.settings.hops)
            text = draft.text
            require_sound(draft, self.graph, self.settings.hops)
            question = as_question(draft, self.graph)
            if self.reference:
                await self.reference.require_hard_and_solvable(question, draft.entity_graph)
        except RejectedError as rejection:
            return Candidate(page, fault=str(rejection), draft=text)
        return Candidate(page, question)

    def _advice_on_thin_pages(self) -> str:
        for hops in range(self.settings.hops - 1, 1, -1):
            if any(self.writer.can_start(title, hops) for title in self.graph.entities):
                return f"Try synthesis.hops={hops}."
        if self.chat:
            return "A link counts where it leads to another page, and the text names that page."
        return (
            "writer=facts needs triples, in the pages' `facts` or in data.facts. For pages that "
            "have links alone, choose writer=local or writer=endpoint. Questions about one passage "
            "need no links: give the pages as data.corpus."
        )
