"""Has a model word a path of links, one sentence at a time, so that a small one can do it.

Code chooses the path and the sentence behind each link, checks each phrase against its sentence,
and puts the question together.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice

from smartsearch.base import UnreadableError, derive_seed
from smartsearch.base._text import (
    LETTER,
    UNSPACED,
    normalize_words,
    one_line,
    sentences,
    written_words,
)
from smartsearch.llm import CachedChat
from smartsearch.llm._chat import ChatRequest, Reply
from smartsearch.synthesis import _prompts as prompts
from smartsearch.synthesis._chains import Chain, Draft, RejectedError, leaks, require_sound
from smartsearch.synthesis._graph import Fact, Graph, paths

_PATHS_TRIED = 3
_LONGEST_SENTENCE = 60
_LEAST_SUPPORT, _STEM = 0.7, 5
_PRONOUN = re.compile(r"(?:It|Its|He|His|She|Her)\b")
_ENDED = re.compile(r"[.\u3002]\W*$")
_ENGLISH, _CHINESE = "What is {}?", "{}是什么\uff1f"


@dataclass(frozen=True)
class ModelWriter:
    """The entity graph is the path's sentences, among what other pages say: `pages` in all."""

    graph: Graph
    chat: CachedChat
    pages: int
    reply_tokens: int
    seed: int

    def can_start(self, seed: str, hops: int) -> bool:
        return any(paths(seed, hops - 1, lambda title: self.graph.entities[title].links))

    async def write(self, seed: str, hops: int) -> Draft:
        fault = RejectedError("with no path whose links stand in plain sentences")
        for links in islice(paths(seed, hops - 1, self._best_last), _PATHS_TRIED):
            try:
                return await self._word(links)
            except RejectedError as rejection:
                fault = rejection
        raise fault

    def _best_last(self, title: str) -> list[Fact]:
        """A sentence about the subject itself, early on its page, says what sets it apart."""
        links = self.graph.entities[title].links
        shuffled = random.Random(derive_seed(self.seed, title)).sample(links, len(links))
        stated = [link for link in shuffled if self._stating(link) and self._lead(link.value)]

        def merit(link: Fact) -> tuple[bool, int]:
            place = int(link.passage.id.rpartition("#")[2])
            return self._is_about(title, self._stating(link)), -place

        return sorted(stated, key=merit)

    def _stating(self, link: Fact) -> str:
        name = self._pattern(link.value)
        found = [s for s in _prose(link.passage.text) if name.search(s)]
        return max(found, key=lambda sentence: self._is_about(link.subject, sentence), default="")

    def _lead(self, title: str) -> str:
        """The first sentence that is about the page's subject."""
        text = self.graph.entities[title].lead.text
        return next((s for s in _prose(text) if self._is_about(title, s)), "")

    def _is_about(self, title: str, sentence: str) -> bool:
        return bool(_PRONOUN.match(sentence)) or leaks(sentence, self.graph.names(title))

    async def _word(self, links: tuple[Fact, ...]) -> Draft:
        titles = Chain(links, ()).titles
        around, worded = list[tuple[str, str]](), list[Fact]()
        for link in links:
            name = self._pattern(link.value)
            written = next(name.finditer(sentence := self._stating(link)))["name"]
            phrase = await self._describe(link.subject, sentence, written)
            if not (place := name.search(phrase)):
                raise RejectedError("with a description that leaves out its link")
            around.append((phrase[: place.start()], phrase[place.end() :]))
            relation = one_line(name.sub("", phrase)).removeprefix("the ")
            worded.append(Fact(link.subject, relation, link.value, True, link.passage))
        anchor, lead = self.graph.entities[titles[-1]], self._lead(titles[-1])
        text = await self._describe(anchor.title, lead)
        clue = Fact(anchor.title, "", _shared(text, lead), False, anchor.lead)

        # With a letter in place of the brackets, a small model answers with what the letter means.
        for before, after in reversed(around):
            text = f"{before}[{text}]{after}"
        text = (_CHINESE if re.search(f"[{UNSPACED}]", text) else _ENGLISH).format(text)
        draft = Draft(text, Chain(tuple(worded), (clue,)), tuple(self._entity_graph(links)))
        require_sound(draft, self.graph, len(titles))
        return draft

    async def _describe(self, title: str, sentence: str, keeping: str = "") -> str:
        request = ChatRequest(prompts.to_describe(title, sentence, keeping), self.reply_tokens)
        try:
            phrase = await self.chat.ask(request, _read_phrase)
        except UnreadableError as error:
            raise RejectedError("with a malformed reply from the writer") from error
        if leaks(phrase, self.graph.names(title)):
            raise RejectedError("with a description that names its subject")
        said, known = _stems(phrase), _stems(f"{sentence} {self._lead(title)}")
        # Its first noun is the model's own, as "the physicist" is.
        if not said & known or len(said & known) < _LEAST_SUPPORT * (len(said) - 1):
            raise RejectedError("with a description that its sentence does not bear out")
        return phrase

    def _entity_graph(self, links: Sequence[Fact]) -> Iterator[Fact]:
        """In the pages' own words, so that a question which strays from them is not solved."""
        titles = Chain(tuple(links), ()).titles
        yield from (Fact(x.subject, "", self._stating(x), False, x.passage) for x in links)
        near = (link.value for title in titles for link in self.graph.entities[title].links)
        others = (title for title in dict.fromkeys(near) if title not in titles)
        beside = islice(filter(self._lead, others), max(0, self.pages - len(titles)))
        for title in (titles[-1], *beside):
            yield Fact(title, "", self._lead(title), False, self.graph.entities[title].lead)

    def _pattern(self, title: str) -> re.Pattern[str]:
        names = sorted([title, *self.graph.names(title)], key=len, reverse=True)
        either, edge = "|".join(map(re.escape, names)), f"(?:(?<!{LETTER})|(?!{LETTER}))"
        return re.compile(f"{edge}(?:the )?(?P<name>{either}){edge}", re.IGNORECASE)


def _prose(text: str) -> Iterator[str]:
    """Without the tables, captions and lists that a page's text may have kept."""
    for sentence in map(one_line, sentences(text)):
        words = list(written_words(sentence))
        unusual = sum(word[0].isupper() or not word[0].isalpha() for word in words)
        if (
            _ENDED.search(sentence)
            and len(words) <= _LONGEST_SENTENCE
            and unusual <= len(words) * 0.6
        ):
            yield sentence


def _stems(text: str) -> set[str]:
    words = normalize_words(text).split()
    return {word[:_STEM] for word in words if len(word) > 3 or not word.isascii()} - {"that"}


def _shared(phrase: str, sentence: str) -> str:
    """The longest run of the sentence's words that the phrase has too: what a solver searches."""
    ours, theirs = (normalize_words(text).split() for text in (phrase, sentence))
    start, _, size = SequenceMatcher(None, ours, theirs, autojunk=False).find_longest_match()
    return " ".join(ours[start : start + size])


def _read_phrase(reply: Reply) -> str:
    phrase = one_line(reply.text).removeprefix("Description:").strip(' .\u3002"*')
    if not phrase or reply.truncated:
        raise UnreadableError("the description is empty or cut short")
    return re.sub(r"^(?:The|An?) ", lambda article: article[0].lower(), phrase)
