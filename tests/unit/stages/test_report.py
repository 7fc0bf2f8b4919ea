import pytest
from msgspec.structs import replace

from judge import RewardRule
from judge._decisions import Decisions
from smartsearch.evaluation._outcomes import search_outcome
from smartsearch.evaluation._scoreboard import Scoreboard
from smartsearch.evaluation._summary import summarise
from smartsearch.records import Graded, Group, Passage, Question
from smartsearch.records._verdict import EvaluationResult
from smartsearch.runs._record_file import RecordFile
from smartsearch.runs._step import CachedStep
from smartsearch.train import _jobs as jobs

from support import endpoints, logs
from support.commands import refusal, run
from support.records import GOOD, REPEATED, graded, searched, trajectory, write_rows

pytestmark = pytest.mark.slow
MARKUP = "</script><!--<img src=x onerror=alert(1)><b>$\\frac$ &amp;"


def write_scores(folder, name, right):
    """Forty questions, of which the first `right` are answered, and the others repeat a query."""
    (step := CachedStep(folder / "eval" / name, "inputs")).mark(step.folder)
    records, outcomes = RecordFile(folder / "eval" / name / "records.jsonl", EvaluationResult), []
    for n in range(40):
        question = Question(f"q{n:02}", f"Question {n} {MARKUP}", ("so",), type=MARKUP)
        search = searched(f"query {MARKUP}", Passage("p", MARKUP, f"passage-{n}. {MARKUP}"))
        correct = n < right
        done = trajectory(search, answer="so" if correct else MARKUP, question=question)
        records.append(
            question.id, result := EvaluationResult(done, correct, (GOOD if correct else REPEATED,))
        )
        outcomes.append(search_outcome(question, result))
    scores = replace(summarise(outcomes, ["type"]), questions="the same")
    Scoreboard(folder).save(name, scores, outcomes)


@pytest.fixture
def scored(tmp_path):
    for name, right in {"base": 2, "sft": 30, "dpo": 31}.items():
        write_scores(tmp_path / "first", name, right)
    return tmp_path / "first"


def test_gains_filters_and_markup(scored, browser):
    run("stages.report", f"run_dir={scored}")
    with browser.opening(scored / "report.html") as page:
        verdicts = page.locator(".gains .badge").all_inner_texts()
        assert verdicts == ["better", "no clear difference"]
        assert page.inner_text("#case").count(MARKUP) == 4
        assert (page.locator("img").count(), page.locator(".sample").count()) == (1, 0)

        def matching():
            return int(page.inner_text("#count").split()[0])

        assert (matching(), page.locator("#list button").count()) == (120, 101)
        page.click("text=Show more")
        assert page.locator("#list button").count() == 120
        page.select_option("#stage", "eval: sft")
        assert matching() == 40
        page.select_option("#verdict", "repeated")
        assert matching() == 10
        assert "had already returned 2" in page.inner_text(".reason")
        page.fill("#text", "PASSAGE-33.")
        assert (matching(), "Question 33" in page.inner_text("#case")) == (1, True)
        page.select_option("#outcome", "correct")
        assert matching() == 0


def test_runs_are_compared_and_a_sample_is_called_one(scored, tmp_path, browser):
    write_scores(tmp_path / "second", "dpo", 10)
    settings = (f"run_dir={scored}", f"runs=[{tmp_path / 'second'}]", "report_size=15")
    assert "+0.525" in run("stages.report", *settings)
    with browser.opening(scored / "report.html") as page:
        last = page.locator(".gains tr").last.inner_text()
        assert all(part in last for part in ("first: dpo against second: dpo", "better", "+0.525"))
        assert "shows a sample: 15 of 40" in page.locator(".sample").first.inner_text()
        assert page.inner_text("#count") == "45 of 45 trajectories"
        page.click("#disputes a:text('21 questions')")
        page.wait_for_selector("#count:not(:has-text('45 of'))")
        shown = [int(text.split()[1]) for text in page.locator("#list button").all_inner_texts()]
        assert shown
        assert all(10 <= number < 31 for number in shown)


def test_an_audit_opens(server, tmp_path, browser):
    server.respond = lambda body: endpoints.completion("No. Needless: it was known.")
    log = write_rows(tmp_path / "log.jsonl", logs.chat())
    run("judge.grade", f"traces={log}", *server.settings("judge"), f"run_dir={tmp_path}")
    run("stages.report", f"run_dir={tmp_path}")
    with browser.opening(tmp_path / "report.html") as page:
        assert "3 queries in 1 trajectories" in page.inner_text("#audit h2")
        assert page.locator("#case .badge").all_inner_texts() == [
            "needless",
            "repeated",
            "needless",
        ]
        assert "directed by" in page.inner_text(".passage")


def test_a_sweep_shows_its_jobs_side_by_side(tmp_path, browser):
    rows = [{"id": n, "question": f"{n}?", "answer": "so"} for n in range(20)]
    write_rows(tmp_path / "q.jsonl", *rows)
    for name, right in (("a", 18), ("b", 2)):
        answers = ({"id": n, "prediction": "so" if n < right else "no"} for n in range(20))
        write_rows(tmp_path / f"{name}.jsonl", *answers)
    sweep = ("-m", "data.eval=q.jsonl", "predictions=a.jsonl,b.jsonl", "run_dir=sweep")
    run("stages.evaluate", *sweep, cwd=tmp_path)
    run("stages.report", "run_dir=sweep", cwd=tmp_path)
    with browser.opening(tmp_path / "sweep/report.html") as page:
        gain = page.locator(".gains tr").last.inner_text()
        assert all(part in gain for part in ("predictions=a.jsonl", "b.jsonl", "better", "+0.800"))


def test_a_run_that_is_in_the_middle_of_rl_opens(tmp_path, browser):
    (training := tmp_path / "rl/training.partial").mkdir(parents=True)
    members = (graded(True, GOOD), graded(False, REPEATED))
    group = Group(1, members, tuple(map(RewardRule(), members)), ())
    RecordFile(training / jobs.GROUPS, Group).append("1/q", group)
    jobs.add_to_history(training, 1, {"reward/total": 0.6, "critic/score/mean": 0.6})
    for name in (jobs.GROUPS, jobs.HISTORY):
        with (training / name).open("a") as file:
            file.write('{"step": 2, "da')
    run("stages.report", f"run_dir={tmp_path}")
    with browser.opening(tmp_path / "report.html") as page:
        assert "training groups of rl" in page.inner_text("#stage")
        assert "1.10" in page.inner_text("#case table")
        assert "bad query is never paid for" in page.inner_text("#case")
        assert page.locator("figure img").count()


@pytest.mark.parametrize("decisions", ["missing", "out of date", "current"])
def test_only_a_finished_screening_says_what_was_kept(tmp_path, decisions):
    folder = tmp_path / "sft/demonstrations"
    CachedStep(folder, None).mark(folder)
    demonstrations = RecordFile(folder / "records.jsonl", Graded)
    demonstrations.append("t", graded(True, GOOD))
    if decisions != "missing":
        Decisions().save(tmp_path)
    if decisions != "current":
        demonstrations.append("t", graded(False, REPEATED))
    run("stages.report", f"run_dir={tmp_path}")
    page = (tmp_path / "report.html").read_text()
    assert ("Kept for SFT" in page) == (decisions == "current")
    assert ("Not screened yet" in page) == (decisions != "current")


def test_agreement_opens(tmp_path, browser):
    for name, labels in (("a", "yyyynnnn"), ("b", "yyynnnnn")):
        rows = (f"t{n},1,{'yes' if label == 'y' else 'no'}\n" for n, label in enumerate(labels))
        (tmp_path / f"{name}.csv").write_text("trajectory,round,useful\n" + "".join(rows))
    run("judge.agreement", "sheets=[a.csv,b.csv]", "run_dir=out", cwd=tmp_path)
    run("stages.report", "run_dir=out", cwd=tmp_path)
    with browser.opening(tmp_path / "out/report.html") as page:
        assert all(figure in page.inner_text("section table") for figure in ("0.875", "0.750"))


def test_a_folder_with_no_run_is_refused(tmp_path):
    assert "nothing to report" in refusal("stages.report", f"run_dir={tmp_path}")
