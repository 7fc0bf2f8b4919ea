"""Refusals, and the questions to which only a refusal is right."""

import pytest

from smartsearch.base import NOT_FOUND, is_refusal
from smartsearch.data import as_row, read_questions
from smartsearch.records import Question

from support.records import write_rows

REFUSALS = [
    NOT_FOUND,
    "i couldn\u2019t find it",
    "I Could Not Find It.",
    "I'm sorry, but I can't find any information about refunds in the documents.",
    "Unfortunately, I was unable to locate that. Could you rephrase your question?",
    "I searched the documentation but could not find the answer.",
    "I don't know.",
    "I do not have enough information to answer this.",
    "Based on the search results, I cannot determine the limit.",
    "The provided documents do not mention a price.",
    "The documentation doesn't contain any information on quotas.",
    "There is no information about parking in the documents.",
    "No relevant information was found.",
    "It is not mentioned in the passages.",
    "Not in the docs",
    "The office wifi password at Tern Ltd is not provided in the search results.",
    "Prices are not explicitly stated in the provided documents.",
    "UNANSWERABLE",
]
ANSWERS = [
    "",
    "No",
    "Not Found",
    "unknown",
    "I Don't Know",
    "Sorry",
    "No, you can not find a deleted bucket.",
    "It is not supported in that Region.",
    "The search results do not include deleted files.",
    "Could not find the module",
    "Deleted files are not available in search results.",
    "The port is 443, but the host is not given in the documents.",
    "No information is lost in a restart.",
    "I could not find it, but it is probably 30 days.",
    "I don't know, maybe 30.",
    "I could not find the quota. The timeout is 30 seconds.",
    "The documents do not say; the usual port is 443.",
]


@pytest.mark.parametrize("answer", REFUSALS)
def test_close_wordings_are_refusals(answer):
    assert is_refusal(answer)


@pytest.mark.parametrize("answer", ANSWERS)
def test_an_answer_that_claims_something_is_no_refusal(answer):
    assert not is_refusal(answer)


def test_a_sheet_marks_a_question_by_its_answer_or_by_a_column(tmp_path):
    sheet = tmp_path / "q.csv"
    sheet.write_text(
        "Question,Answer,Answerable\n"
        "Port?,9201,TRUE\n"
        "Price?,,FALSE\n"
        "Owner?,n/a, No \n"
        "Size?,The documents do not say.,\n"
        "What is 404?,Not Found,partly\n"
    )
    questions = read_questions(sheet)
    assert [q.is_unanswerable for q in questions] == [False, True, True, True, False]
    assert questions[1].answers == questions[2].answers == (NOT_FOUND,)


def test_an_unanswerable_question_is_written_and_read_back(tmp_path):
    rows = as_row(Question("a", "Price?", (NOT_FOUND,))), {"question": "Q?", "is_impossible": True}
    assert all(q.is_unanswerable for q in read_questions(write_rows(tmp_path / "q.jsonl", *rows)))
    assert not Question("b", "A query with no gold answer").is_unanswerable
