"""What the scripted teacher says, what a search shows it, and the harder world."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartsearch.agent._extracts import lead_and_extract
from smartsearch.data._reasoning import thought
from smartsearch.lab._scripted_teacher import ScriptedTeacher
from smartsearch.lab._world import generate_world
from smartsearch.records import Hop, Passage, Question

from support.records import FILM, PILOT, QUESTION, rounds, searched, trajectory


def comparing(answer, *sides):
    """Each side is a name and its values. Returns the question, and a search for each value."""
    hops = [Hop(name, "fact", v, passage_title=name) for name, *values in sides for v in values]
    steps = [searched(h.subject, Passage("p", h.subject, h.answer)) for h in hops]
    return Question("q", "Which?", (answer,), tuple(hops)), steps


@pytest.mark.parametrize(
    ("answer", "sides", "ending"),
    [
        (
            "B",
            [("A", "4 May 1904"), ("B", "1882")],
            "1904 for A, 1882 for B. The earlier is 1882 for B.",
        ),
        ("a", [("A (film)", "1904"), ("B", "987")], "The later is 1904 for A (film)."),
        ("A", [("A", "1800", "1890"), ("B", "1850", "1920")], "The longer is 90 for A."),
        ("A", [("A", "May 1904"), ("B", "June 1904")], "May 1904 for A, June 1904 for B."),
        ("yes", [("A", "American"), ("B", "U.S.")], "U.S. for B. They are the same."),
        ("no", [("A", "Irish"), ("B", "French")], "Irish for A, French for B. They differ."),
    ],
)
def test_the_teacher_compares_what_it_has_found_and_no_sooner(answer, sides, ending):
    question, steps = comparing(answer, *sides)
    assert thought(question, rounds(*steps), reasons=True).endswith(ending)
    assert thought(question, rounds(*steps), reasons=False) == "I have the answer."
    assert sides[1][-1] not in thought(question, rounds(*steps[:-1]), reasons=True)


def test_hops_that_end_in_different_relations_are_not_compared():
    song = Hop("Oh My (Ada song)", "performer", "Ada", passage_title="Oh My")
    hops = (song, Hop("Ada", "place of birth", "Oakby", passage_title="Ada"))
    steps = [searched(h.subject, Passage("p", h.passage_title, h.answer)) for h in hops]
    said = thought(Question("q", "Where?", ("Oakby",), hops), rounds(*steps), reasons=True)
    assert said == "The place of birth is Oakby. I have the answer."


def test_the_teacher_states_a_fact_once_and_follows_its_chain_first():
    other = Hop("The Last Bell", "author", "Leo Fox", passage_title="The Last Bell")
    first, second = QUESTION.hops
    question = Question("tide", "?", ("yes",), (first, other, second))
    found = searched("The Iron Tide", FILM)

    def turn(*steps, **manner):
        teacher = ScriptedTeacher({"tide": question}, **manner)
        said = asyncio.run(teacher.next_turn(trajectory(*steps)))
        return said.thought, said.calls[0].arguments["query"]

    assert turn(found) == ("I need the author.", "The Last Bell author")
    stated = "The director is Ada Moss. I need the birthplace."
    assert turn(found, reasons=True) == (stated, "poet Ada Moss birthplace")
    missed = searched("Ada Moss birthplace", PILOT)
    assert turn(found, missed, reasons=True, unskilled_rate=1) == (
        "I need the birthplace.",
        "Ada Moss",
    )


def test_the_harder_world_has_chains_of_each_length_and_answers_that_no_page_settles():
    world = generate_world(0, 300, 0, 2, 0.5, 3, most_hops=4, disputed_share=0.5)
    assert {len(question.hops) for question in world.train} == {2, 3, 4}
    pages = {page.title: page.text for page in world.pages}
    ends = [(pages[q.hops[-1].passage_title], q.answers[0]) for q in world.train]
    assert all(answer in text for text, answer in ends)
    is_second = [text.endswith(f" Or {answer}.") for text, answer in ends if " Or " in text]
    assert 120 < len(is_second) < 180
    assert 0.4 < sum(is_second) / len(is_second) < 0.65


@given(st.integers(0, 80), st.integers(0, 80), st.integers(10, 60))
def test_an_extract_keeps_the_start_and_shows_what_follows_the_word_asked_for(before, after, size):
    words = ["Start", *["filler"] * before, "directed", "by", "Ada", *["more"] * after]
    passage = Passage("p", "Tide", " ".join(words))
    shown = lead_and_extract(passage, "Tide director", size).replace("... ", "").split()
    assert len(shown) == min(size, len(words))
    assert shown[0] == "Start"
    assert "directed by Ada" in " ".join(shown)
    assert lead_and_extract(passage, "Tide spouse", size) == " ".join(words[:size])
