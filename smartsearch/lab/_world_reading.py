"""Plain text from generated worlds, on which a model learns to read. None of it is a search."""

import random
from collections.abc import Iterable, Iterator
from itertools import pairwise

from smartsearch.agent import _tags as tags
from smartsearch.base._text import bare_title
from smartsearch.lab import _world_words as words
from smartsearch.lab._world import QUESTIONS, generate_world
from smartsearch.records import Question, Turn

# The words that vary between pages. As tokens of their own, they are the same wherever they stand.
# A town or a year is two, so that each token is seen often.
_ENDING = "(?:{})\\b".format("|".join(words.TOWN_ENDINGS))
VARYING_WORDS = "|".join(
    (
        r"\b(?:{}) ".format("|".join(("The", *words.FIRST_NAMES, *words.TITLE_ADJECTIVES))),
        r"\b(?:{})\b ?".format("|".join(words.PROFESSIONS + words.INSTRUMENTS)),
        rf"[A-Z][a-z]+?(?={_ENDING})|(?<=[a-z]){_ENDING}|[A-Z][a-z]+|\d{{1,3}}",
    )
)
_QUESTIONS_A_WORLD, _FURTHER_QUESTIONS = 200, 3


def readings(seed: int, hops: int) -> Iterator[str]:
    """A question and its pages in any order, its answer, and further questions, without end.

    The worlds are not those of any run, and the same name has other facts in each of them. So a
    model gains nothing by remembering a fact or its place, and must find it on the page.
    """
    chance = random.Random(seed)
    while True:
        world_seed = chance.randrange(2**32, 2**33)  # Above every seed that a run can have.
        world = generate_world(world_seed, _QUESTIONS_A_WORLD, 0, hops, 0, 0)
        pages = {page.title: page for page in world.pages}
        facts = {page.title: page.facts for page in world.linked_pages}
        for question in world.train:
            read = [pages[str(hop.passage_title)] for hop in question.hops]
            person = read[-1]
            # A word that never comes twice is one that the model does not learn to copy.
            read += [person] * chance.randrange(2)
            lines = [question.text, *(chance.choice((page.contents, page.text)) for page in read)]
            chance.shuffle(lines)
            lines.append(_answer(question.answers[0]))
            quiz = list(_further_questions(question, facts[person.title]))
            for asked, answer in chance.sample(quiz, _FURTHER_QUESTIONS):
                lines += [asked, _answer(answer)]
            yield "\n".join(lines)


def _further_questions(
    question: Question, facts: Iterable[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """Between them, their answers hold every kind of word that a query must copy."""
    for link, following in pairwise(question.hops):
        subject = bare_title(str(link.passage_title))
        yield f"Who is the {link.relation} of {subject}?", link.answer
        yield f"Whose {link.relation} is {link.answer}?", subject
        yield f"Describe the {link.relation} of {subject}.", f"{following.qualifier} {link.answer}"
    for relation, value in facts:
        if relation != question.hops[-1].relation:
            yield QUESTIONS[relation].format(person=question.hops[-2].answer), value


def _answer(text: str) -> str:
    return tags.write_turn(Turn("I have the answer.", answer=text))
