"""Has a model word a path of links, one sentence at a time, so that a small one can do it.

Code chooses the path and the sentence behind each link, checks each phrase against its sentence,
and puts the question together.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from smartsearch.base import UnreadableError, derive_seed
from smartsearch.base._text import LETTER, UNSPACED, one_line
from smartsearch.llm import CachedChat
from smartsearch.llm._chat import ChatRequest, Reply
from smartsearch.synthesis import _prompts as prompts
from smartsearch.synthesis._chains import (
    Chain,
    Draft,
    RejectedError,
    leaks,
    require_sound,
    titles_along,
)
from smartsearch.synthesis._graph import Fact, Graph, paths
from smartsearch.synthesis._wording import longest_shared_run, prose, stems

_PATHS_TRIED = 3
_LEAST_SUPPORT = 0.7  # This share of a description's words must be in its sentence.
_PRONOUN = re.compile(r"(?:It|Its|He|His|She|Her)\b")
_ENGLISH = "What is {}?"
_CHINESE = "{}是什么\uff1f"


@dataclass(frozen=True)
class ModelWriter:
    """A writer that asks a chat model. A draft's entity graph has sentences of `pages` pages."""

    graph: Graph
    chat: CachedChat
    pages: int
    reply_tokens: int
    seed: int

    def can_start(self, title: str, hops: int) -> bool:
        return any(paths(title, hops - 1, lambda page: self.graph.entities[page].links))

    async def write(self, title: str, hops: int) -> Draft:
        fault = RejectedError("with no path whose links stand in plain sentences")
        for links in islice(paths(title, hops - 1, self._ranked_links), _PATHS_TRIED):
            try:
                return await self._word(links)
            except RejectedError as rejection:
                fault = rejection
        raise fault

    def _ranked_links(self, title: str) -> list[Fact]:
        """Return the links that stand in plain sentences. The best is last, and so is tried first.

        A sentence about the subject itself, early on its page, says what sets it apart.
        """
        links = self.graph.entities[title].links
        shuffled = random.Random(derive_seed(self.seed, title)).sample(links, len(links))
        usable = [link for link in shuffled if self._sentence_of(link) and self._lead(link.value)]

        def merit(link: Fact) -> tuple[bool, int]:
            passage_number = int(link.passage.id.rpartition("#")[2])
            return self._is_about(title, self._sentence_of(link)), -passage_number

        return sorted(usable, key=merit)

    def _sentence_of(self, link: Fact) -> str:
        """Return a sentence that names the link's target, if possible one about its subject."""
        name = self._name_pattern(link.value)
        found = [s for s in prose(link.passage.text) if name.search(s)]
        return max(found, key=lambda sentence: self._is_about(link.subject, sentence), default="")

    def _lead(self, title: str) -> str:
        """Return the first sentence that is about the page's subject."""
        text = self.graph.entities[title].lead.text
        return next((s for s in prose(text) if self._is_about(title, s)), "")

    def _is_about(self, title: str, sentence: str) -> bool:
        return bool(_PRONOUN.match(sentence)) or leaks(sentence, self.graph.names(title))

    async def _word(self, links: tuple[Fact, ...]) -> Draft:
        """Describe each page of the path, and put each description in place of its page's name."""
        around_names = []
        worded_links = []
        for link in links:
            name = self._name_pattern(link.value)
            sentence = self._sentence_of(link)
            spelling = next(name.finditer(sentence))["name"]
            phrase = await self._describe(link.subject, sentence, keeping=spelling)
            place = name.search(phrase)
            if not place:
                raise RejectedError("with a description that leaves out its link")
            around_names.append((phrase[: place.start()], phrase[place.end() :]))
            relation = one_line(name.sub("", phrase)).removeprefix("the ")
            worded_links.append(Fact(link.subject, relation, link.value, True, link.passage))
        anchor = self.graph.entities[links[-1].value]
        lead = self._lead(anchor.title)
        text = await self._describe(anchor.title, lead)
        clue = Fact(anchor.title, "", longest_shared_run(text, lead), False, anchor.lead)

        # With a letter in place of the brackets, a small model answers with what the letter means.
        for before, after in reversed(around_names):
            text = f"{before}[{text}]{after}"
        template = _CHINESE if re.search(f"[{UNSPACED}]", text) else _ENGLISH
        chain = Chain(tuple(worded_links), (clue,))
        draft = Draft(template.format(text), chain, tuple(self._entity_graph(links)))
        require_sound(draft, self.graph, len(chain.titles))
        return draft

    async def _describe(self, title: str, sentence: str, keeping: str = "") -> str:
        """Have the model describe a page's subject from one sentence, and check what it wrote."""
        request = ChatRequest(prompts.to_describe(title, sentence, keeping), self.reply_tokens)
        try:
            phrase = await self.chat.ask(request, _read_phrase)
        except UnreadableError as error:
            raise RejectedError("with a malformed reply from the writer") from error
        if leaks(phrase, self.graph.names(title)):
            raise RejectedError("with a description that names its subject")
        claimed = stems(phrase)
        supported = claimed & stems(f"{sentence} {self._lead(title)}")
        # One word needs no support, since the model chooses the first noun, as in "the physicist".
        if not supported or len(supported) < _LEAST_SUPPORT * (len(claimed) - 1):
            raise RejectedError("with a description that its sentence does not bear out")
        return phrase

    def _entity_graph(self, links: Sequence[Fact]) -> Iterator[Fact]:
        """Yield the path's sentences, and the leads of some neighbouring pages as distractors.

        They are the pages' own words, so that a question which strays from them is not solved.
        """
        for link in links:
            yield Fact(link.subject, "", self._sentence_of(link), False, link.passage)
        titles = titles_along(links)
        neighbours = []
        for title in titles:
            neighbours += [link.value for link in self.graph.entities[title].links]
        usable = (t for t in dict.fromkeys(neighbours) if t not in titles and self._lead(t))
        distractors = islice(usable, max(0, self.pages - len(titles)))
        for title in (titles[-1], *distractors):
            yield Fact(title, "", self._lead(title), False, self.graph.entities[title].lead)

    def _name_pattern(self, title: str) -> re.Pattern[str]:
        """Return a pattern for any of the page's names as whole words, with an optional "the"."""
        names = sorted([title, *self.graph.names(title)], key=len, reverse=True)
        any_name = "|".join(map(re.escape, names))
        edge = f"(?:(?<!{LETTER})|(?!{LETTER}))"
        return re.compile(f"{edge}(?:the )?(?P<name>{any_name}){edge}", re.IGNORECASE)


def _read_phrase(reply: Reply) -> str:
    phrase = one_line(reply.text).removeprefix("Description:").strip(' .\u3002"*')
    if not phrase or reply.truncated:
        raise UnreadableError("the description is empty or cut short")
    return re.sub(r"^(?:The|An?) ", lambda article: article[0].lower(), phrase)
