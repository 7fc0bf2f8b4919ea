"""A verdict that is only a best guess: training takes it, and an audit claims nothing from it."""

import asyncio
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import judge
from judge import Assessment, Grader, RewardRule
from judge._audit.diagnosis import Diagnoser, Diagnosis, Miss
from judge._audit.display import show_audit
from judge._audit.limits import require_within
from judge._audit.report import make_report
from judge._calibration import Calibration
from judge._doubt import UNFITTED
from judge._reader import excerpts_of, may_be_in_a_table
from smartsearch.base import SmartSearchError
from smartsearch.logs import read_logs
from smartsearch.records import Aspect, Observation, Passage
from stages._cli.loading import load_config

from support import logs
from support.commands import Built
from support.endpoints import completion
from support.records import FILM, PILOT, POET, QUESTION, rounds, searched, trajectory, write_rows


def assessment(answered, needed=1.0):
    return Assessment.of(Aspect(answered > 0.5, answered), Aspect(needed > 0.5, needed))


class ByText:
    """Reads the probabilities of "answered" and "needed" from the text of the last passage."""

    cache_key = "by text"

    async def assess(self, question, rounds):
        return assessment(*map(float, rounds[-1].passages[-1].text.split()))

    async def explain(self, question, rounds):
        return "From the first judge."


def page(text):
    return Passage(text, "Page", text)


def write_log(folder, *texts, **fields):
    searches = [(f"query {number}", page(text)) for number, text in enumerate(texts)]
    return read_logs(write_rows(folder / "log.jsonl", logs.chat(searches=searches) | fields))


def test_a_guess_counts_in_no_finding_even_before_a_wrong_answer(tmp_path):
    texts = ("0.95", "0.5", "0.35", "0.002", "0.9 0.4", "0.9 0.1")
    log = write_log(tmp_path, *texts, gold_answer="Oakby")
    report = judge.audit(log, Grader(ByText()), slice_by=["log"])
    statuses = [finding.status for finding in report.findings]
    assert statuses == ["good", "unsure", "unsure", "unanswered", "unsure", "needless"]
    assert (report.unsure, report.wasted, report.slices[0].queries) == (3, 3, 3)
    assert {c.name: c.searches for c in report.causes} == dict.fromkeys(
        ["reading", "unanswered", "needless"], 1
    )
    for finding in report.findings:
        if finding.status == "unsure":
            assert (finding.useful, finding.causes) == (None, ())
            assert finding.explanation.startswith("Unsure")


@pytest.mark.parametrize("gold", [{}, {"gold_answer": "Elmford"}, {"gold_answer": "Oakby"}])
def test_a_wrong_answer_is_spoken_of_only_if_one_was_found(tmp_path, caplog, gold):
    report = judge.audit(write_log(tmp_path, "0.01", **gold), Grader(ByText()))
    with caplog.at_level("INFO", "smartsearch"):
        show_audit(report)
    assert ("wrong answer" in caplog.text) == ("Oakby" in gold.values())


def test_training_takes_the_guess():
    steps = trajectory(searched("a", page("0.9")), searched("b", page("0.45")))
    graded = asyncio.run(Grader(ByText()).grade(QUESTION, steps))
    assert [(v.unsure, v.useful) for v in graded.verdicts] == [(False, True), (True, False)]
    sure = replace(graded, verdicts=tuple(replace(v, unsure=False) for v in graded.verdicts))
    assert graded.fully_judged
    assert RewardRule()(graded) == RewardRule()(sure)


def test_a_limit_on_bad_queries_rests_on_the_sure_ones(tmp_path):
    log = write_log(tmp_path, "0.95", "0.01", "0.45")
    report = judge.audit(log, Grader(ByText()))
    with pytest.raises(SmartSearchError, match=r"bad is 0.500(.|\n)*unsure is 0.333"):
        require_within({"bad": 0.4, "unsure": 0.3}, report, log)

    log = write_log(tmp_path, "0.95", "0.44", "0.45")
    report = judge.audit(log, Grader(ByText()))
    require_within({"repeated": 0}, report, log)
    with pytest.raises(SmartSearchError, match="could not be measured"):
        require_within({"bad": 0.9}, report, log)


@pytest.mark.parametrize(
    ("same_query", "other_query", "fault"),
    [
        ("0.02", "0.03", "corpus"),
        ("0.02", "0.45", None),
        ("0.45", "0.03", None),
        ("0.45", "0.9", "query"),
        ("0.9", "0.03", "retriever"),
    ],
)
def test_a_fault_is_named_only_where_the_judge_is_sure(tmp_path, same_query, other_query, fault):
    async def search(call):
        text = same_query if call.arguments["query"] == "query 0" else other_query
        return Observation(passages=(page(text),))

    (trace,) = write_log(tmp_path, "0.01").traces
    diagnoser = Diagnoser(Grader(ByText()), search, None, lambda *_: None)
    diagnosis = asyncio.run(diagnoser._diagnose((Miss("m", 0, 1, ""), trace)))
    assert (diagnosis.fault, diagnosis.judged) == (fault, True)


@pytest.mark.parametrize(
    ("query", "fault"),
    [
        ("When did Ada Moss's team last beat the 1894 FA Cup winner?", None),
        ("When did Ben Roe's team last beat the FA Cup winner?", "corpus"),
        ("who won the cup in 1894", "corpus"),
    ],
)
def test_the_corpus_is_not_blamed_if_it_has_each_name_in_the_query(query, fault):
    pages = [Passage(title, title, "0.01") for title in ("Ada Moss", "1894 FA Cup")]

    async def search(_call):
        return Observation(passages=tuple(pages))

    (trace,) = read_logs(
        {"question": "Q?", "output": f"<search>{query}</search><result>0.01</result>"}
    ).traces
    diagnoser = Diagnoser(Grader(ByText()), search, None, lambda *_: None)
    assert asyncio.run(diagnoser._diagnose((Miss("m", 0, 1, ""), trace))).fault == fault


def test_a_limit_on_wrong_answers_fails_if_most_could_not_be_marked():
    searching = "<search>owner</search><result>0.9</result>"
    answers = ["Tern", *["It is owned by some team that the documents that I read do not name"] * 2]
    rows = [
        {"question": "Who?", "answers": "Tern", "output": f"{searching}<answer>{answer}</answer>"}
        for answer in answers
    ]
    log = read_logs(rows)
    report = judge.audit(log, Grader(ByText()))
    assert (report.checked, report.wrong) == (1, 0)
    with pytest.raises(SmartSearchError, match="half of the 3 answers"):
        require_within({"wrong": 0.3}, report, log)
    log = read_logs(rows[:2])
    require_within({"wrong": 0.3}, judge.audit(log, Grader(ByText())), log)


@pytest.mark.parametrize(("first", "is_claimed"), [("0.02", True), ("0.45", False), ("0.9", False)])
def test_no_gap_is_claimed_if_a_search_may_have_shown_the_answer(tmp_path, first, is_claimed):
    log, grader = write_log(tmp_path, first, "0.01"), Grader(ByText())
    findings = judge.audit(log, grader).findings
    gap = Diagnosis(0, 2, "corpus", judged=True)
    report = make_report(log, [findings], grader, "by text", diagnoses=[gap])
    assert bool(report.unanswerable) is is_claimed


def test_a_named_model_takes_the_unsure_rounds_and_no_others(server, tmp_path, monkeypatch):
    def respond(body):
        if body["messages"][-1]["content"] == "Go on from there.":
            return completion("Unanswered: from the model.")
        last_search = body["messages"][1]["content"].rpartition("- Page: ")[2]
        yes = {"0.41": 0.99, "0.42": 0.01, "0.43": 0.5}[last_search[:4]]
        return completion("Yes", odds={"Yes": math.log(yes), "No": math.log(1 - yes)})

    server.respond = respond
    _, *address = server.settings("judge")
    monkeypatch.setattr("stages._build.judges.ReaderJudge", lambda *_: ByText())
    settings = [*address, "judge.second_opinion=endpoint", "judge.cache=false"]
    grader = Built(load_config("grade", settings)).grader()
    report = judge.audit(write_log(tmp_path, "0.95", "0.01", "0.41", "0.42", "0.43"), grader)
    assert [(finding.status, finding.explanation[:16]) for finding in report.findings] == [
        ("good", ""),
        ("unanswered", "From the first j"),
        ("good", ""),
        ("unanswered", "Unanswered: from"),
        ("unsure", "Unsure: the judg"),
    ]
    assert len(server.bodies) == 4


def test_a_guided_model_settles_only_whether_a_round_is_answered(server, tmp_path, monkeypatch):
    def respond(body):
        yes = 0.99 if "Page: 0.41" in body["messages"][1]["content"] else 0.01
        return completion("Yes", odds={"Yes": math.log(yes), "No": math.log(1 - yes)})

    server.respond = respond
    _, *address = server.settings("judge")
    monkeypatch.setattr("stages._build.judges.ReaderJudge", lambda *_: ByText())
    settings = [*address, "judge.second_opinion=endpoint", "judge.guided=true", "judge.cache=false"]
    grader = Built(load_config("grade", settings)).grader()
    report = judge.audit(write_log(tmp_path, "0.41", "0.42", "0.41 0.4"), grader)
    assert [finding.status for finding in report.findings] == ["good", "unanswered", "unsure"]
    assert report.findings[1].explanation.startswith("Unanswered")


def test_a_guided_judge_reads_one_round_and_no_gold_answer(server):
    server.respond = lambda _: completion("Yes", odds={"Yes": math.log(0.6), "No": math.log(0.4)})
    settings = [*server.settings("judge"), "judge.guided=true", "judge.cache=false"]
    steps = rounds(searched("tide", FILM), searched("Ada Moss", POET), searched("nothing"))

    def verdict(count, *overrides):
        grader = Built(load_config("grade", [*settings, *overrides])).grader()
        return asyncio.run(grader.verdict(QUESTION, steps[:count]))

    assert verdict(2).answered == Aspect(True, pytest.approx(0.6))
    asked = server.bodies[-1]["messages"][1]["content"]
    assert POET.text in asked
    assert [text for text in (FILM.text, QUESTION.text, "Correct answer") if text in asked] == []
    assert not verdict(2, "judge.threshold=0.7").useful
    assert verdict(2, "judge.max_tokens=20").unjudged
    server.bodies.clear()
    assert (verdict(3).useful, server.bodies) == (False, [])


@pytest.mark.parametrize("guided", [False, True])
def test_a_guided_teacher_is_guided_as_the_judge_too(server, guided):
    settings = [*server.settings("teacher"), f"teacher.guided={guided}", "judge=teacher"]
    grader = Built(load_config("grade", settings)).grader()
    assert isinstance(grader.usefulness, judge.GuidedJudge) == guided


def test_a_model_is_no_second_opinion_on_itself(server):
    with pytest.raises(SmartSearchError, match="second_opinion"):
        load_config("grade", [*server.settings("judge"), "judge.second_opinion=endpoint"])


def test_a_calibration_moves_the_doubt():
    shifted = Calibration("j", {"answered": (1, 2), "useful": (1, 2)})
    assert [shifted.apply(assessment(p)).unsure for p in (0.1, 0.45)] == [True, False]
    assert [shifted.apply(Assessment.at(p, 0.5)).unsure for p in (0.1, 0.45)] == [True, False]


@given(st.floats(0.01, 0.99))
def test_doubt_lies_around_any_threshold_and_never_at_certainty(threshold):
    doubted = [UNFITTED.covers(probability, threshold) for probability in (0, threshold, 1)]
    assert doubted == [False, True, False]


@given(st.integers(0, 2000), st.integers(0, 2000))
def test_the_sentence_that_fits_a_query_is_read_wherever_it_stands(before, after):
    sentence = "Lake Orra is 41 metres deep."
    text = "lake " * before + sentence + " lake" * after
    excerpts = excerpts_of(Passage("p", "", text), "how many metres deep is lake Orra")
    assert any(sentence in excerpt.text for excerpt in excerpts)
    assert sum(len(excerpt.text.split()) for excerpt in excerpts) <= 300


def test_the_default_judge_finds_an_answer_far_down_a_page():
    filler = f"{FILM.text} {POET.text} {PILOT.text} " * 60
    long_page = Passage("p", "Notes", f"{filler}Lake Orra is 41 metres deep. It freezes.")
    steps = rounds(searched("How deep is Lake Orra?", long_page))
    said = asyncio.run(judge._reader.default_judge().assess(QUESTION, steps))
    assert said.useful or said.unsure


QUOTAS = """Service quotas
| Resource | Default limit |
| --- | --- |
| Maximum parallel import jobs | 3 |
| Maximum number of dataset groups | 500 |
| Maximum number of predictors | 40 |"""


@pytest.mark.parametrize(
    "table", [QUOTAS, " ".join(QUOTAS.split()), QUOTAS.partition("--- |\n")[2]]
)
@pytest.mark.parametrize(
    ("query", "may_be"),
    [
        ("maximum dataset groups Ferrow Forecast", True),
        ("What is the number of predictors?", True),
        ("parallel dataset predictors", False),
        ("Ferrow Forecast support phone number", False),
        ("predictors", False),
    ],
)
def test_a_row_of_a_table_may_hold_the_answer_only_if_it_is_like_the_query(table, query, may_be):
    assert may_be_in_a_table(query, [POET, page(table)]) == may_be
    assert not may_be_in_a_table(query, [page(table.replace("|", ""))])


def test_the_default_judge_is_never_sure_that_such_a_row_does_not_answer():
    steps = rounds(searched("maximum dataset groups Ferrow Forecast", page(QUOTAS)))
    said = asyncio.run(judge._reader.default_judge().assess(QUESTION, steps))
    assert said.useful or said.unsure
