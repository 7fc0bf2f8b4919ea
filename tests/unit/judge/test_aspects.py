import asyncio

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from judge import Assessment, EvidenceJudge, Grader, NoveltyRule
from judge._audit.findings import examine
from judge._distillation.negatives import _without_answers
from judge._distillation.parts import Case
from judge._grader import namesakes
from smartsearch.base import digest
from smartsearch.base._text import sentences
from smartsearch.records import Aspect, Passage, Verdict

from support.records import FILM, GOOD, PILOT, POET, QUESTION, rounds, searched, trajectory

YES, NO = Aspect(True), Aspect(False)


class OneWordJudge:
    def __init__(self, reason):
        self.reason = reason

    async def assess(self, question, rounds):
        return Assessment(not self.reason, 0.25 if self.reason else 0.75)

    async def explain(self, question, rounds):
        return self.reason


def audited(judge, *steps):
    return asyncio.run(examine(Grader(judge, NoveltyRule(0)), QUESTION, trajectory(*steps)))


def test_the_evidence_judge_tells_the_faults_apart_and_names_a_namesake():
    extra = Passage("x", "Elmford", "A town.")
    steps = [("film", FILM), ("Ada Moss", PILOT), ("poet", POET), ("town", extra), ("again", POET)]
    found = audited(EvidenceJudge(), *(searched(*step) for step in steps))
    assert [(f.status, f.answered, f.needed, f.ambiguous) for f in found] == [
        ("good", YES, YES, NO),
        ("unanswered", NO, YES, YES),
        ("good", YES, YES, NO),
        ("needless", None, NO, NO),
        ("repeated", None, None, NO),
    ]
    assert found[1].explanation.endswith("ambiguous, and found: Ada Moss (pilot).")


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("", ("good", YES, YES)),
        ("Needless: known.", ("needless", None, NO)),
        ("Unanswered: absent.", ("unanswered", NO, None)),
    ],
)
def test_a_judge_of_usefulness_alone_tells_the_rest_by_its_reason(reason, expected):
    (found,) = audited(OneWordJudge(reason), searched("Ada Moss", POET, PILOT))
    assert (found.status, found.answered, found.needed) == expected
    assert found.namesakes == (POET.title, PILOT.title)
    assert found.explanation.startswith(reason)


@pytest.mark.parametrize(
    ("query", "titles", "mixed"),
    [
        ("ada moss's birthplace", [POET.title, PILOT.title, "Oakby"], 2),
        ("Ada Moss", ["Ada Moss", PILOT.title], 2),
        ("Ada Moss poet or pilot", [POET.title, PILOT.title], 2),
        ("poet Ada Moss", [POET.title, PILOT.title], 0),
        ("Ada Moss", [POET.title, POET.title.upper()], 0),
        ("people of Oakby", [POET.title, PILOT.title], 0),
        ("anything", ["", ""], 0),
    ],
)
def test_a_query_is_ambiguous_when_it_singles_out_none_of_its_names_bearers(query, titles, mixed):
    (search,) = rounds(searched(query, *(replace(POET, title=title) for title in titles)))
    assert namesakes(search) == tuple(titles[:mixed])


def test_a_verdict_with_no_aspects_keeps_its_place_in_stored_keys():
    released = msgspec.defstruct("Verdict", ["novel", "repeated", "useful", "probability"])
    assert digest(Verdict(False, 2)) == digest(released(False, 2, None, None))


def test_initials_end_no_sentence():
    text = "J. R. Moss met Dr. Vale in St. Ives. Was it 1950? It was. 她笑了。他没有"
    expected = ["J. R. Moss met Dr. Vale in St. Ives. ", "Was it 1950? ", "It was. ", "她笑了。"]
    assert sentences(text) == [*expected, "他没有"]


@given(st.text("aB.?! \n。"))
def test_sentences_lose_nothing(text):
    assert "".join(sentences(text)) == text


def test_a_hard_negative_loses_the_answers_sentence_and_keeps_the_rest():
    page = replace(POET, text="Ada Moss is a poet. She was born in Elmford. She plays the harp.")
    found = trajectory(searched("The Iron Tide", FILM), searched("Ada Moss birthplace", page))
    (spoiled,) = _without_answers(Case(QUESTION, found, 1, GOOD))
    assert spoiled.text == "Ada Moss is a poet. She plays the harp."
