"""Has a model distil an entity graph from a subgraph, write a question on it, and hide the names.

The model words things. Code chooses the path, and finds the passage that each relation cites.
"""

import random
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from smartsearch._base import UnreadableError, derive_seed
from smartsearch._base.text import LETTER, bare_title, mentions, normalize_words, one_line
from smartsearch._synthesis import prompts
from smartsearch._synthesis.chains import Chain, Draft, RejectedError, require_sound
from smartsearch._synthesis.graph import Fact, Graph, paths
from smartsearch.llm import CachedChat
from smartsearch.llm._chat import ChatRequest, Messages, Reply

Answer = TypeVar("Answer")
PageFacts = dict[str, list[Fact]]
_FACT_LINE = re.compile(r"^[\W\d]*(\w[^|\n]{0,60})\|([^|\n]{1,120})\|?$", re.MULTILINE)
_QUESTION = re.compile(r"^.*[?\uff1f]", re.MULTILINE)
_MOST_CLUES = 3


@dataclass(frozen=True)
class ModelWriter:
    """A subgraph has up to `pages` pages: a path from the seed, and pages that it links to."""

    graph: Graph
    chat: CachedChat
    pages: int
    reply_tokens: int
    seed: int

    def can_start(self, seed: str, hops: int) -> bool:
        return any(paths(seed, hops - 1, lambda title: self.graph.entities[title].links))

    async def write(self, seed: str, hops: int) -> Draft:
        subgraph = self._grow(seed, hops)
        chain, facts = await self._read_to_a_chain(seed, hops, subgraph)
        draft = await self._word(chain, facts)
        # Most candidates fail by here, and the other pages matter only to one that has not.
        require_sound(draft, self.graph, hops)
        for title in subgraph:
            if title not in facts:
                facts[title] = await self._distil(title, subgraph)
        return replace(draft, entity_graph=tuple(f for page in facts.values() for f in page))

    async def _read_to_a_chain(
        self, seed: str, hops: int, subgraph: PageFacts
    ) -> tuple[Chain, PageFacts]:
        """Follows the links that the model confirms, and reads no page more than it must."""
        facts, reached = PageFacts(), [seed]
        while reached:
            if (title := reached.pop()) not in facts:
                facts[title] = await self._distil(title, subgraph)
                if chain := self._choose_chain(seed, hops, facts):
                    return chain, facts
                reached += (fact.value for fact in reversed(facts[title]) if fact.is_link)
        raise RejectedError("whose entity graph has no long enough path that passages state")

    async def _word(self, chain: Chain, facts: PageFacts) -> Draft:
        text = await self._ask(prompts.to_ask(chain), _read_question)
        anchor = chain.titles[-1]
        if not any(mentions(text, name) for name in self.graph.names(anchor)):
            raise RejectedError("that do not start from their path")
        for title in chain.titles[1:]:
            if (name := self._pattern(title)).search(text):
                known = chain.clues if title == anchor else facts[title]
                description = await self._ask(prompts.to_describe(title, known), _read_phrase)
                text = _join_by(description, name.split(text))
        if not any(mentions(text, clue.value) for clue in chain.clues):
            raise RejectedError("whose description holds none of its facts")
        used = tuple(clue for clue in chain.clues if mentions(text, clue.value))
        return Draft(text, Chain(chain.links, used), chain.facts)

    def _grow(self, seed: str, hops: int) -> PageFacts:
        """Each page of the subgraph, with the links along which it grew from there."""
        chance = random.Random(derive_seed(self.seed, seed))

        def shuffled(title: str) -> list[Fact]:
            links = self.graph.entities[title].links
            return chance.sample(links, len(links))

        path = next(paths(seed, hops - 1, shuffled), None)
        if path is None:
            raise RejectedError("whose links lead to no long enough path")
        subgraph = {link.subject: [link] for link in path} | {path[-1].value: list[Fact]()}
        beside = [link for step in path for link in shuffled(step.subject)]
        for link in chance.sample(beside, len(beside)):
            if len(subgraph) < self.pages and link.value not in subgraph:
                subgraph[link.subject].append(link)
                subgraph[link.value] = []
        return subgraph

    async def _distil(self, title: str, subgraph: PageFacts) -> list[Fact]:
        """The relations that the model reads from one page, less those that it does not state."""
        links = subgraph[title]
        passages = list(dict.fromkeys(link.passage for link in links))
        passages = passages or [self.graph.entities[title].lead]
        asked = prompts.to_distil(title, passages, [link.value for link in links])
        linked = {normalize_words(n): x.value for x in links for n in self.graph.names(x.value)}
        cite = self.graph.citer(title, passages)
        facts = (
            cite(relation, value, linked.get(normalize_words(bare_title(value))))
            for relation, value in await self._ask(asked, _read_facts)
            if normalize_words(relation) != normalize_words(value)  # That would state nothing.
        )
        return list(dict.fromkeys(filter(None, facts)))

    def _choose_chain(self, seed: str, hops: int, facts: PageFacts) -> Chain | None:
        def to_read_pages(title: str) -> Iterator[Fact]:
            return (fact for fact in facts[title] if fact.is_link and fact.value in facts)

        for links in paths(seed, hops - 1, to_read_pages):
            if clues := list(self._clues(Chain(links, ()).titles, facts[links[-1].value])):
                return Chain(links, tuple(clues[:_MOST_CLUES]))
        return None

    def _clues(self, titles: Sequence[str], facts: Iterable[Fact]) -> Iterator[Fact]:
        for fact in facts:
            if not fact.is_link and not any(self._pattern(t).search(fact.value) for t in titles):
                yield fact

    def _pattern(self, title: str) -> re.Pattern[str]:
        names = sorted([title, *self.graph.names(title)], key=len, reverse=True)
        either, edge = "|".join(map(re.escape, names)), f"(?:(?<!{LETTER})|(?!{LETTER}))"
        return re.compile(f"{edge}(?:the )?(?:{either}){edge}", re.IGNORECASE)

    async def _ask(self, messages: Messages, read: Callable[[Reply], Answer]) -> Answer:
        try:
            return await self.chat.ask(ChatRequest(messages, self.reply_tokens), read)
        except UnreadableError as error:
            raise RejectedError("with a malformed reply from the writer") from error


def _join_by(description: str, pieces: Sequence[str]) -> str:
    """After "the poet", the description "the poet from Elmford" does not repeat its noun."""
    noun, _, rest = re.sub(r"^(?:the|an?) ", "", description).partition(" ")
    has_noun = re.compile(rf"\b{re.escape(noun)} $", re.IGNORECASE).search
    leading = (piece + (rest if rest and has_noun(piece) else description) for piece in pieces[:-1])
    return "".join(leading) + pieces[-1]


def _read_facts(reply: Reply) -> list[tuple[str, str]]:
    whole = reply.text.rpartition("\n")[0] if reply.truncated else reply.text
    lines = _FACT_LINE.findall(whole)
    if not lines:
        raise UnreadableError("no line is of the form `relation | value`")
    return [(one_line(relation), one_line(value).strip(" .*")) for relation, value in lines]


def _read_question(reply: Reply) -> str:
    if not (asked := _QUESTION.search(reply.text)):
        raise UnreadableError("the reply asks nothing")
    return one_line(asked[0].removeprefix("Question:")).lstrip('"*')


def _read_phrase(reply: Reply) -> str:
    phrase = one_line(reply.text).removeprefix("Description:").strip(' ."*')
    if not phrase or reply.truncated:
        raise UnreadableError("the description is empty or cut short")
    return re.sub(r"^(?:The|An?) ", lambda article: article[0].lower(), phrase)
