"""From two logs to the page, by way of Python."""

import json

import pytest

import judge
import reporting
from judge import Assessment, Grader

from support import logs
from support.pages import check_widths
from support.records import FILM, PILOT, POET, write_rows

pytestmark = pytest.mark.slow
OLD, NEW = "old.jsonl", "<b>new&.jsonl"


class Judge:
    async def assess(self, question, rounds):
        query = rounds[-1].query
        return Assessment(useful="director" in query, probability=0.4, unsure="maybe" in query)

    async def explain(self, question, rounds):
        return "Unanswered: it is not there."


def row(name, model, *searches, **fields):
    asked = {"id": name, "question": f"Question {name}?", "metadata": {"model": model}}
    return logs.chat(searches=searches) | asked | fields


def audit_in(folder):
    good = ("the director", FILM)
    old = [row(f"alpha{n}", "small", good, ("birthplace", PILOT)) for n in range(20)]
    new = [row(f"beta{n}", "large", good, ("birthplace", PILOT)) for n in range(7)]
    new += [row("doubt", "large", ("maybe a poet", POET)), row("cut", "large", good)]
    del new[-1]["messages"][3:]
    new += [row(f"idle{n}", "large", gold_answer="Elmford") for n in range(11)]
    files = [write_rows(folder / OLD, *old), write_rows(folder / NEW, *new)]
    judge.audit(files, Grader(Judge()), folder / "audit")
    return folder / "audit"


def test_every_trajectory_is_shown_and_the_logs_are_compared(tmp_path, browser):
    with browser.opening(reporting.write_report(audit_in(tmp_path))) as page:
        assert page.inner_text("#count") == "40 of 40 trajectories"
        assert "wrong answer" not in page.inner_text("#causes p")
        assert page.locator(".comparison .finding").all_inner_texts() == [
            f"{NEW} has more trajectories with no graded search: 60% against 0%."
        ]
        bad = page.locator(".comparison tr", has_text="bad queries").inner_text()
        assert all(part in bad for part in ("20 of 40", "7 of 14", "no clear difference"))
        assert page.inner_text("#ungraded").startswith("12 of the 40")
        check_widths(page)

        page.click(".comparison a:text-is('12 of 20')")
        page.wait_for_selector("#count:text-is('12 of 40 trajectories')")
        assert page.input_value("#log") == NEW
        assert page.inner_text(".origin") == f"cut · log: {NEW} · model: large"
        assert page.locator("#case .badge").all_inner_texts() == ["no results logged"]
        assert "Nothing was found" not in page.inner_text("#case")
        page.click("#list button:has-text('idle0')")
        assert "No search was read" in page.inner_text("#case")
        assert page.inner_text("#case .answer") == "Answer: Elmford not checked"

        page.select_option("#verdict", "unsure")
        assert page.inner_text("#case h3") == "Question doubt?"
        page.select_option("#view", "queries")
        page.select_option("#verdict", "bad")
        assert page.inner_text("#count") == "7 of 56 queries"
        page.select_option("#log", OLD)
        assert page.inner_text("#count") == "20 of 56 queries"
        check_widths(page)

        check_back(page)


def check_back(page):
    def place():
        return page.input_value("#text"), page.inner_text("#case h3")

    page.click("a:text('Clear')")
    page.wait_for_selector("#list button")
    page.locator("#text").press_sequentially("alpha1")
    page.click("#list button:has-text('alpha13')")
    page.fill("#text", "beta3")
    for key in [*["Backspace"] * 5, *"doubt"]:
        page.keyboard.press(key)
    assert place() == ("doubt", "Question doubt?")
    for text, name in [("beta3", "beta3"), ("alpha1", "alpha13"), ("alpha1", "alpha1")]:
        page.go_back()
        assert place() == (text, f"Question {name}?")
    page.go_back()
    assert place() == ("", "Question alpha0?")


def test_an_earlier_audit_says_how_many_trajectories_it_lacks(tmp_path):
    folder = audit_in(tmp_path)
    (folder / "trajectories.jsonl").unlink()
    assert "12 of the 40 trajectories are not listed" in reporting.write_report(folder).read_text()


def test_a_log_that_is_named_like_our_file_is_kept(tmp_path):
    log = write_rows(
        tmp_path / "trajectories.jsonl", row("a", "m", ("director", FILM)), row("b", "m")
    )
    judge.audit(log, Grader(Judge()), tmp_path)
    assert [json.loads(line)["id"] for line in log.read_text().splitlines()] == ["a", "b"]
    assert "Question b?" in reporting.write_report(tmp_path).read_text()


@pytest.mark.parametrize(("idle", "verdict"), [(0, "more wrong answers"), (10, "too few were")])
def test_answers_are_compared_only_where_nearly_all_were_checked(tmp_path, idle, verdict):
    search = ("director", FILM)
    old = [row(f"a{n}", "m", search, gold_answer="Elmford") for n in range(20)]
    old += [row(f"idle{n}", "m", gold_answer="Oakby") for n in range(idle)]
    new = [row(f"b{n}", "m", search, gold_answer="Oakby") for n in range(20)]
    files = [write_rows(tmp_path / OLD, *old), write_rows(tmp_path / "new.jsonl", *new)]
    judge.audit(files, Grader(Judge()), tmp_path)
    assert verdict in reporting.write_report(tmp_path).read_text()
