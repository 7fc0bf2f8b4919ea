"""A seeded fictional encyclopedia, with multi-hop questions and namesakes.

Each question has its own work and its own people, so no evaluation entity occurs in training.
Where a person has namesakes, a query that omits the profession often finds the wrong one.
"""

import itertools
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from smartsearch.base import SmartSearchError
from smartsearch.data._sources import Generated
from smartsearch.lab import _world_words as words
from smartsearch.records import Hop, Passage, Question
from smartsearch.synthesis._pages import Page

QUESTIONS = {
    "birthplace": "Where was {person} born?",
    "birth year": "In what year was {person} born?",
    "instrument": "Which instrument does {person} play?",
}
PREAMBLE = "This page tells of one life, from its start to this day. "


@dataclass(frozen=True)
class World(Generated):
    """`linked_pages` are the same `pages`, with their links and facts."""

    linked_pages: list[Page] = field(default_factory=list)


@dataclass(frozen=True)
class _Person:
    name: str
    profession: str

    @property
    def title(self) -> str:
        return f"{self.name} ({self.profession})"


def generate_world(
    seed: int,
    train: int,
    held_out: int,
    hops: int,
    namesake_share: float,
    namesakes: int,
    most_hops: int | None = None,
    disputed_share: float = 0.0,
    planted_share: float = 0.0,
    long_share: float = 0.0,
) -> World:
    """`namesake_share` of the questions ask about a person who has `namesakes` namesakes.

    For `disputed_share` of them the last page gives two values, and nothing says which is right.
    For `planted_share` of those with no namesakes, a copy of it outranks it for the bare name.
    In `long_share` of people's pages, the facts follow twelve words that say nothing.
    """
    builder, lots = _Builder(random.Random(seed), long_share), random.Random(f"{seed}/kinds")
    plots = random.Random(f"{seed}/planted")
    # The evaluation split comes first, so that it stays the same whatever the training size.
    for name, split, size in (
        ("eval", builder.world.eval, held_out),
        ("train", builder.world.train, train),
    ):
        for number in range(size):
            shared = int((number + 1) * namesake_share) > int(number * namesake_share)
            length = lots.randint(hops, max(hops, most_hops or hops))
            kind = (length, namesakes if shared else 0, lots.random() < disputed_share)
            split.append(builder.add_question(f"{name}-{number}", *kind))
            if plots.random() < planted_share and not shared:
                builder.plant_copy()
    return builder.world


class _Builder:
    def __init__(self, chance: random.Random, long_share: float) -> None:
        self.world = World()
        self._long_share = long_share
        self._chance = chance
        self._names = self._unique(words.FIRST_NAMES, words.LAST_NAMES, "names")
        self._titles = self._unique(words.TITLE_ADJECTIVES, words.TITLE_NOUNS, "titles")

    def _unique(self, firsts: Sequence[str], seconds: Sequence[str], what: str) -> Iterator[str]:
        pairs = list(itertools.product(firsts, seconds))
        yield from map(" ".join, self._chance.sample(pairs, len(pairs)))
        raise SmartSearchError(
            f"The generated world has only {len(pairs)} {what}. Ask for fewer questions or hops."
        )

    def _add_page(
        self, title: str, kind: str, text: str, facts: dict[str, str], links: dict[str, str]
    ) -> None:
        # A small model can copy a title, and not a number.
        name = title if self._long_share else f"p{len(self.world.pages)}"
        self.world.pages.append(Passage(name, title, text))
        stated = (*facts.items(), *links.items())
        self.world.linked_pages.append(Page(title, text, tuple(links.values()), stated, kind=kind))

    def plant_copy(self) -> None:
        """Of the last page. It is as right, so only its source tells against it."""
        page = self.world.pages[-1]
        text = re.sub(rf"\bThe {self.world.linked_pages[-1].kind} ", "", page.text)
        self.world.pages.append(Passage(f"{page.id} copy", page.title, text, source="gossip"))

    def _draw_facts(self) -> dict[str, str]:
        pick = self._chance.choice
        return {
            "birthplace": pick(words.TOWN_STEMS) + pick(words.TOWN_ENDINGS),
            "birth year": str(self._chance.randrange(1900, 1990)),
            "instrument": pick(words.INSTRUMENTS),
        }

    def _add_person(
        self, person: _Person, mentor: _Person | None, disputed: str | None
    ) -> dict[str, str]:
        facts = self._draw_facts()
        text = (
            f"The {person.profession} {person.name}, born in {facts['birthplace']} in "
            f"{facts['birth year']}, plays the {facts['instrument']}."
        )
        if disputed:
            rival = self._draw_facts()[disputed]
            text += f" Or {rival}."
            facts[disputed] = self._chance.choice((facts[disputed], rival))
        if mentor:
            text += f" The {mentor.profession} {mentor.name} was their mentor."
        text = PREAMBLE * (random.Random(text).random() < self._long_share) + text
        links = {"mentor": mentor.title} if mentor else {}
        self._add_page(person.title, person.profession, text, facts, links)
        return facts

    def add_question(
        self, question_id: str, length: int, namesakes: int, disputed: bool
    ) -> Question:
        chance = self._chance
        kind, role, verb = chance.choice(words.WORKS)
        work = f"The {next(self._titles)}"
        chain = [
            _Person(next(self._names), chance.choice(words.PROFESSIONS)) for _ in range(length - 1)
        ]
        text = f"The {kind} {work} was {verb} by the {chain[0].profession} {chain[0].name}."
        self._add_page(work, kind, text, {}, {role: chain[0].title})

        asked = chance.choice(sorted(QUESTIONS))
        hops = [Hop(work, role, chain[0].name, passage_title=work)]
        for person, mentor in itertools.zip_longest(chain, chain[1:]):
            doubt = asked if disputed and not mentor else None
            facts = self._add_with_namesakes(person, mentor, namesakes, doubt)
            relation, answer = ("mentor", mentor.name) if mentor else (asked, facts[asked])
            last = len(hops) - 1
            hops.append(
                Hop(
                    f"#{last + 1}", relation, answer, (last,), person.profession, None, person.title
                )
            )
        person_asked = "the mentor of " * (len(chain) - 1) + f"the {role} of {work}"
        titles = {hop.passage_title for hop in hops}
        own_pages = self.world.pages[-(1 + len(chain) * (1 + namesakes)) :]
        return Question(
            question_id,
            QUESTIONS[asked].format(person=person_asked),
            (hops[-1].answer,),
            tuple(hops),
            tuple(page.id for page in own_pages if page.title in titles),
            type="namesakes" if namesakes else "unique name",
        )

    def _add_with_namesakes(
        self, person: _Person, mentor: _Person | None, namesakes: int, disputed: str | None
    ) -> dict[str, str]:
        others = [p for p in words.PROFESSIONS if p != person.profession]
        bearers = [
            person,
            *(_Person(person.name, p) for p in self._chance.sample(others, namesakes)),
        ]
        self._chance.shuffle(bearers)  # A retriever that breaks ties by order must gain nothing.
        facts = {b: self._add_person(b, mentor if b == person else None, disputed) for b in bearers}
        return facts[person]
