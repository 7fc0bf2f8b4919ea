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
from smartsearch.data._sources import GeneratedWorld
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
class World(GeneratedWorld):
    """A generated data set. `linked_pages` are its `pages` again, with their links and facts."""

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
    """Generate a world with `train` questions to train on, and `held_out` to evaluate on.

    `namesake_share` of the questions ask about a person who has `namesakes` namesakes.
    For `disputed_share` of them the last page gives two values, and nothing says which is right.
    For `planted_share` of those with no namesakes, a copy of it outranks it for the bare name.
    In `long_share` of people's pages, the facts follow twelve words that say nothing.
    """
    builder = _Builder(random.Random(seed), long_share)
    # Each option draws from a generator of its own, so that it leaves the other draws as they are.
    kinds = random.Random(f"{seed}/kinds")
    planting = random.Random(f"{seed}/planted")
    # The evaluation split comes first, so that it stays the same whatever the training size.
    for name, split, size in (
        ("eval", builder.world.eval, held_out),
        ("train", builder.world.train, train),
    ):
        for number in range(size):
            has_namesakes = int((number + 1) * namesake_share) > int(number * namesake_share)
            question = builder.add_question(
                f"{name}-{number}",
                length=kinds.randint(hops, max(hops, most_hops or hops)),
                namesakes=namesakes if has_namesakes else 0,
                disputed=kinds.random() < disputed_share,
            )
            split.append(question)
            if planting.random() < planted_share and not has_namesakes:
                builder.plant_copy()
    return builder.world


class _Builder:
    """Adds pages to a world, one question's at a time."""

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
        all_facts = (*facts.items(), *links.items())
        page = Page(title, text, tuple(links.values()), all_facts, kind=kind)
        self.world.linked_pages.append(page)

    def plant_copy(self) -> None:
        """Add a copy of the last page. It is as right, so only its source tells against it."""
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
        """Add a person's page and return its facts. It gives two values for a `disputed` one."""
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
        if random.Random(text).random() < self._long_share:
            text = PREAMBLE + text
        links = {"mentor": mentor.title} if mentor else {}
        self._add_page(person.title, person.profession, text, facts, links)
        return facts

    def add_question(
        self, question_id: str, length: int, namesakes: int, disputed: bool
    ) -> Question:
        """Add the pages of a work, its maker and a chain of mentors, and ask about the last."""
        chance = self._chance
        first_page = len(self.world.pages)
        kind, role, verb = chance.choice(words.WORKS)
        work = f"The {next(self._titles)}"
        chain = [
            _Person(next(self._names), chance.choice(words.PROFESSIONS)) for _ in range(length - 1)
        ]
        text = f"The {kind} {work} was {verb} by the {chain[0].profession} {chain[0].name}."
        self._add_page(work, kind, text, {}, {role: chain[0].title})

        asked_fact = chance.choice(sorted(QUESTIONS))
        hops = [Hop(work, role, chain[0].name, passage_title=work)]
        for person, mentor in itertools.zip_longest(chain, chain[1:]):
            disputed_fact = asked_fact if disputed and not mentor else None
            facts = self._add_with_namesakes(person, mentor, namesakes, disputed_fact)
            hop = Hop(
                subject=f"#{len(hops)}",
                relation="mentor" if mentor else asked_fact,
                answer=mentor.name if mentor else facts[asked_fact],
                depends_on=(len(hops) - 1,),
                qualifier=person.profession,
                passage_title=person.title,
            )
            hops.append(hop)
        last_person = "the mentor of " * (len(chain) - 1) + f"the {role} of {work}"
        titles = {hop.passage_title for hop in hops}
        return Question(
            question_id,
            QUESTIONS[asked_fact].format(person=last_person),
            (hops[-1].answer,),
            tuple(hops),
            tuple(page.id for page in self.world.pages[first_page:] if page.title in titles),
            type="namesakes" if namesakes else "unique name",
        )

    def _add_with_namesakes(
        self, person: _Person, mentor: _Person | None, namesakes: int, disputed: str | None
    ) -> dict[str, str]:
        """Add the pages of a person and of their namesakes, and return the person's facts."""
        others = [p for p in words.PROFESSIONS if p != person.profession]
        bearers = [person]
        bearers += [_Person(person.name, p) for p in self._chance.sample(others, namesakes)]
        self._chance.shuffle(bearers)  # A retriever that breaks ties by order must gain nothing.
        facts = {b: self._add_person(b, mentor if b == person else None, disputed) for b in bearers}
        return facts[person]
