"""What the lab's model is pretrained on: texts for its tokenizer, and texts to learn reading."""

import random
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Annotated, cast

from msgspec import Meta
from msgspec.structs import replace

from smartsearch.agent import Tool
from smartsearch.agent import _tags as tags
from smartsearch.agent.harness._context import CARRIED_NOTE_PREFIX, WRITE_NOTE, note
from smartsearch.agent.harness._reading import Reader
from smartsearch.base._settings import Count, Natural, Settings
from smartsearch.base._text import bare_title
from smartsearch.lab import _world_words as words
from smartsearch.lab._world import PREAMBLE, QUESTIONS, generate_world
from smartsearch.records import Observation, Question, Round, ToolCall, Turn
from smartsearch.retrieval._document_store import DocumentStore
from smartsearch.train import TrainSettings

# The words that vary between pages. As tokens of their own, they are the same wherever they stand.
# A town or a year is two tokens, so that each token is seen often.
_ENDING = "(?:{})\\b".format("|".join(words.TOWN_ENDINGS))
_VARYING_WORDS = "|".join(
    (
        r"\b(?:{}) ".format("|".join(("The", *words.FIRST_NAMES, *words.TITLE_ADJECTIVES))),
        r"\b(?:{})\b ?".format("|".join(words.PROFESSIONS + words.INSTRUMENTS)),
        rf"[A-Z][a-z]+?(?={_ENDING})|(?<=[a-z]){_ENDING}|[A-Z][a-z]+|\d{{1,3}}",
    )
)
_QUESTIONS_A_WORLD = 200
_FURTHER_QUESTIONS = 3
_TOKENIZER_READINGS = 6000
_VOCABULARY_SIZE = 4096


class PretrainConfig(Settings, frozen=True):
    """The shape of the lab's model, and how many readings it is pretrained on."""

    seed: Natural
    width: Annotated[int, Meta(ge=8, multiple_of=8)]
    layers: Count
    hops: Annotated[int, Meta(ge=2)]
    readings: Count
    train: TrainSettings
    tools: bool = False


def save_untrained_model(
    folder: Path, settings: PretrainConfig, instructions: str, phrases: Iterable[str]
) -> None:
    """Save random weights, with a tokenizer for the world, for agents and for these `phrases`."""
    # That module imports torch, which would slow the start of every command.
    from smartsearch.lab._small_model import save_small_model, train_tokenizer

    texts = list(islice(readings(settings.seed, settings.hops), _TOKENIZER_READINGS))
    texts += _agent_phrases(instructions, settings.hops)
    texts += phrases
    if settings.tools:
        texts += _tool_phrases(instructions)
    save_small_model(
        folder,
        width=settings.width,
        layers=settings.layers,
        seed=settings.seed,
        spread=settings.width**-0.5,  # From the usual 0.02, so narrow a model learns to copy late.
        tokenizer=train_tokenizer(texts, _VOCABULARY_SIZE, f"</?[a-z]+>|{_VARYING_WORDS}"),
    )


def readings(seed: int, hops: int) -> Iterator[str]:
    """Yield texts without end: a question and its pages, its answer, and further questions.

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
            shown = [pages[str(hop.passage_title)] for hop in question.hops]
            person = shown[-1]
            # A word that never comes twice is one that the model does not learn to copy.
            if chance.randrange(2):
                shown.append(person)
            lines = [question.text, *(chance.choice((page.contents, page.text)) for page in shown)]
            chance.shuffle(lines)
            lines.append(_answer(question.answers[0]))
            quiz = list(_further_questions(question, facts[person.title]))
            for text, answer in chance.sample(quiz, _FURTHER_QUESTIONS):
                lines += [text, _answer(answer)]
            yield "\n".join(lines)


def _further_questions(
    question: Question, facts: Iterable[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """Yield questions and their answers, which hold every kind of word that a query must copy."""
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


def sample_searches(hops: int) -> Iterator[tuple[Question, list[Round]]]:
    """Yield each question of a fixed world, with a search for each hop that finds its page."""
    world = generate_world(0, 100, 0, hops, 0, 0)
    pages = {page.title: page for page in world.pages}
    for question in world.train:
        rounds = []
        for hop in question.hops:
            found = (pages[str(hop.passage_title)],)
            rounds.append(Round(0, f"I need the {hop.relation}.", f"A {hop.relation}", found))
        yield question, rounds


def _agent_phrases(instructions: str, hops: int) -> Iterator[str]:
    """Yield what an agent reads and writes. Only the tokenizer sees it, and never the model."""
    for question, rounds in sample_searches(hops):
        for search in rounds:
            yield tags.write_turn(Turn(search.thought, (ToolCall.search(search.query),)))
            yield tags.write_results(Observation(search.passages))
        yield _answer(question.answers[0])
        yield from (f"system\n{instructions}", f"user\n{question.text}", "assistant\n")


def _tool_phrases(instructions: str) -> Iterator[str]:
    """Yield what an agent reads and writes when it opens a page or takes a note."""
    reader = Reader(cast(DocumentStore, None), 0)  # Only its tool's description is used.
    specs = {"open": Tool(reader.open).spec, "note": Tool(note).spec}
    for page in generate_world(0, 100, 0, 2, 0, 0, long_share=1).pages:
        calls = (
            ToolCall("open", {"document": page.id}),
            ToolCall("note", {"text": f"The mentor is {page.title}."}),
        )
        for call in calls:
            yield tags.write_turn(Turn("", (call,)), tools=[specs[call.name]])
            yield f"system\n{instructions}{tags.describe_tools([specs[call.name]])}"
        yield tags.write_results(Observation((page,), labels=(page.id,)))
        yield tags.write_results(Observation((replace(page, text=PREAMBLE.strip()),)))
        yield f"user\n{WRITE_NOTE.text}"
        yield f"?\n\n{CARRIED_NOTE_PREFIX}The mentor is {page.title}."
