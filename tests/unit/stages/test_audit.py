"""`judge.grade` on a log with known faults, in the terminal and in a browser."""

import json
import random

import msgspec
import pytest

from judge._audit.slices import Slices
from smartsearch.records import ContextReset, Passage

from support import endpoints, logs
from support.commands import attempt, read_json, read_json_lines, refusal, run
from support.records import FILM, PILOT, POET, searched, trajectory, write_rows

LONG = Passage("long", "Long", "word " * 200 + "the very end")


def judge(body):
    """A search is useful if its own results hold the last word of its query."""
    asked = next(m["content"] for m in body["messages"] if m["role"] == "user")
    if body["messages"][-1]["content"] == "Go on from there.":
        return endpoints.completion("Unanswered: it is not there.")
    if "Write a better query" in asked:
        return endpoints.completion("poet")
    query, _, results = (
        asked.rpartition("\nSearch ")[2].partition("\nCorrect answer")[0].partition("\n")
    )
    return endpoints.completion("Yes" if query.split(" ")[-1] in results else "No")


def row(name, model, *searches, **fields):
    return logs.chat(searches=searches) | {
        "id": name,
        "question": f"Question {name}?",
        "metadata": {"Model": model},
        **fields,
    }


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder, good = tmp_path_factory.mktemp("audit"), ("who directed", FILM)
    rows = [row(f"fine{n}", "new", good, latency=1.0) for n in range(12)]
    rows[0]["messages"][3]["content"] = json.dumps(
        [{"text": "directed in Elmford", "url": "https://a.example/1", "date": "May 2019"}]
    )
    rows += [
        row("loop", "old", good, *[(f"again {n}", FILM) for n in range(11)], latency=24.0),
        row("fixable", "old", ("the pilot of Oakby and Elmford", LONG)),
        row("lost", "old", ("tallest mountain", PILOT)),
        row("misread", "old", good, golden_answers=["Oakby"]),
        row("down", "old", ("anything", FILM), good),
    ]
    rows[-1]["messages"][3]["content"] = '{"error": "quota <b>spent</b>"}'
    corpus = write_rows(
        folder / "corpus.jsonl",
        *({"id": p.id, "contents": p.contents} for p in (FILM, POET, PILOT)),
    )
    settings = (
        f"traces={write_rows(folder / 'log.jsonl', *rows)}",
        f"run_dir={folder / 'run'}",
        f"data.corpus={corpus}",
        "retriever=bm25",
        "retriever.top_k=1",
        "judge.max_repeated=0",
    )
    with endpoints.scripted_server(judge) as server:
        limits = ("audit.at_most.repeated=0.1", "audit.at_most.unanswered=0.5")
        return folder / "run", attempt("judge.grade", *settings, *server.settings("judge"), *limits)


def test_causes_are_ranked_and_a_threshold_sets_the_exit_code(audited):
    folder, done = audited
    assert (done.returncode, "repeated is 0.393" in done.stderr, "unanswered" in done.stderr) == (
        1,
        True,
        False,
    ), done.stderr
    summary = read_json(folder / "summary.json")
    causes = {cause["name"]: cause for cause in summary["causes"]}
    assert {name: cause["searches"] for name, cause in causes.items()} == {
        "heavy": 11,
        "repeated": 11,
        "corpus": 1,
        "failed": 1,
        "query": 1,
        "reading": 1,
    }
    assert list(causes)[:2] == ["heavy", "repeated"]
    assert (causes["repeated"]["share"], causes["repeated"]["seconds"]) == (11 / 15, 22)
    assert causes["heavy"]["examples"][0]["trajectory"] == "loop"
    assert summary["unanswerable"] == ["Question lost?"]
    assert (summary["sources"], summary["years"]) == ({"a.example": 1}, {"2019": 1})
    new, old = summary["slices"]
    assert (new["field"], new["bad"], old["bad"]) == ("metadata.model", 0, 13 / 16)
    assert 0 < old["difference"][1] < 13 / 16
    assert [
        r["better_query"]
        for r in read_json_lines(folder / "verdicts.jsonl")
        if r["fault"] == "query"
    ] == ["poet"]
    assert done.stdout.index("What to fix first") < done.stdout.index("28 queries in 17")
    assert "not compared this judge with people" in done.stdout


def test_the_report_is_one_to_work_in(audited, browser):
    with browser.opening(audited[0] / "report.html") as page:

        def column(number):
            return page.locator(f"#queries td:nth-child({number})").all_inner_texts()

        assert page.inner_text("h2") == "What to fix first"
        page.click("#causes ul a:text-is('loop')")
        assert page.inner_text(".chosen").startswith("2. ")
        page.click("a:text('11 repeated')")
        page.wait_for_selector("#queries td")
        assert page.inner_text("#count") == "11 of 29 queries"
        assert (set(column(1)), set(column(5))) == ({"loop"}, {"1. who directed"})
        for arrow in ("↑", "↓"):
            page.click("#queries th a:has-text('round')")
            page.wait_for_selector(f"#queries th:has-text('{arrow}')")
        assert column(2) == [str(n) for n in range(12, 1, -1)]

        page.click("#queries a:text('again 3')")
        page.reload()
        assert "5. again 3" in page.inner_text(".chosen")
        page.go_back()
        page.wait_for_selector("#queries td")
        assert [page.input_value(f"#{name}") for name in ("view", "verdict")] == [
            "queries",
            "repeated",
        ]

        page.click("a:text('Clear')")
        page.wait_for_selector("#list button")
        page.fill("#text", "question  fine1 ")
        assert page.inner_text("#count") == "3 of 17 trajectories"
        page.focus("#list button")
        for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"):
            page.keyboard.press(key)
        assert page.inner_text("#case h3") == "Question fine10?"

        page.fill("#text", "anything")
        assert "quota <b>spent</b>" in page.inner_text("#case .failed .reason")
        assert "Nothing was found" not in page.inner_text("#case")
        page.fill("#text", "very end")
        page.click("text=the rest")
        assert page.inner_text(".passage").endswith("the very end")


def test_a_slices_interval_covers_though_a_trajectorys_queries_go_together():
    draw, covered = random.Random(0), 0
    for _ in range(400):
        slices = Slices(["model"])
        for _ in range(60):
            size, odds = draw.randint(1, 8), draw.betavariate(0.3, 0.7)
            slices.add({"model": "a"}, sum(draw.random() < odds for _ in range(size)), size)
        low, high = next(slices.rows()).interval
        covered += low <= 0.3 <= high
    assert 0.92 < covered / 400 < 0.98


def test_the_gate_fails_where_too_little_was_read(server, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    good = [row(n, "new", ("who directed", FILM)) for n in range(30)]
    settings = (f"traces={folder}", f"run_dir={folder / 'audit'}", *server.settings("judge"))
    gated = ("judge.grade", *settings, "audit.at_most.bad=0.3")
    write_rows(folder / "log.jsonl", *good[:2], *[{"x": 1}] * 58)
    assert "58 of 60 rows are unreadable" in refusal(*gated)
    run(*gated, "audit.at_most.malformed=1")

    write_rows(folder / "log.jsonl", *good, {"x": 1})
    assert "not read as logs" in run(*gated)
    summary = read_json(folder / "audit/summary.json")
    assert (summary["trajectories"], len(summary["malformed"])) == (30, 1)
    assert str(folder / "audit/verdicts.jsonl") in summary["left_out"]
    (folder / "log.jsonl.1.gz").write_text("not packed")
    assert "log.jsonl.1.gz" in refusal(*gated)


def with_corpus(folder, server, *rows):
    passages = ({"id": p.id, "contents": p.contents} for p in (FILM, POET, PILOT))
    return (
        f"traces={write_rows(folder / 'log.jsonl', *rows)}",
        f"data.corpus={write_rows(folder / 'corpus.jsonl', *passages)}",
        f"run_dir={folder / 'run'}",
        "retriever=bm25",
        *server.settings("judge"),
    )


def test_an_outage_is_no_diagnosis_nor_is_one_that_was_stored(server, tmp_path):
    def is_down_for_retries(body):
        return judge(body) if "Long" in str(body) else endpoints.completion("Hm.")

    def diagnosis():
        run("judge.grade", *settings)
        (verdict,) = read_json_lines(tmp_path / "run/verdicts.jsonl")
        return verdict["fault"], read_json(tmp_path / "run/summary.json")["unanswerable"]

    settings = with_corpus(tmp_path, server, row("a", "old", ("who directed", LONG)))
    server.respond = is_down_for_retries
    assert diagnosis() == (None, [])
    server.respond = judge
    assert diagnosis() == ("retriever", [])

    path = tmp_path / "run/rescues/records.jsonl"
    stored = {"place": 0, "round": 1, "fault": "corpus", "query": ""}
    write_rows(path, read_json_lines(path)[-1] | {"record": stored})
    assert diagnosis() == ("retriever", [])


def test_a_right_answer_is_not_unanswerable_for_a_failed_call(server, tmp_path):
    searches = (("anything", FILM), ("tallest mountain", PILOT))
    rows = [row(gold, "old", *searches, gold_answer=gold) for gold in ("Elmford", "Oakby")]
    for each in rows:
        each["messages"][3]["content"] = '{"error": "quota"}'
    server.respond = judge
    run("judge.grade", *with_corpus(tmp_path, server, *rows))
    assert read_json(tmp_path / "run/summary.json")["unanswerable"] == ["Question Oakby?"]


def test_a_rewriter_is_not_shown_what_a_reset_took_away(server, tmp_path):
    prompts = []

    def respond(body):
        prompts.append(str(body["messages"]))
        return judge(body)

    steps = (searched("who directed", FILM), ContextReset(), searched("tallest mountain", PILOT))
    server.respond = respond
    run("judge.grade", *with_corpus(tmp_path, server, msgspec.to_builtins(trajectory(*steps))))
    (asked,) = [prompt for prompt in prompts if "Write a better query" in prompt]
    assert "tallest mountain" in asked
    assert FILM.text not in asked


def test_what_a_reset_took_away_may_be_sought_again(server, tmp_path):
    search = searched("who directed", FILM)
    logged = trajectory(search, ContextReset(), search, search, ContextReset(carries=True), search)
    log = write_rows(tmp_path / "log.jsonl", msgspec.to_builtins(logged))
    settings = (f"traces={log}", f"run_dir={tmp_path}", *server.settings("judge"))
    run("judge.grade", *settings)
    verdicts = read_json_lines(tmp_path / "verdicts.jsonl")
    expected = [("good", None), ("good", None), ("repeated", 2), ("repeated", 2)]
    assert [(verdict["status"], verdict["repeats"]) for verdict in verdicts] == expected

    run("judge.agreement", *settings, f"sheets=[{tmp_path / 'verdicts.jsonl'}]", "min_kappa=1")


def test_an_answer_in_a_sentence_is_not_called_wrong(tmp_path):
    answers = ("Oakby", "Port Essel", "She was born in Port Essel.", "Essel", "well, " * 13)
    text = "<search>q</search><result>Born there.</result><answer>{}</answer>"
    asked = {"question": "Where was she born?", "gold_answer": "Port Essel"}
    rows = (asked | {"transcript": text.format(answer)} for answer in answers)
    log = write_rows(tmp_path / "log.jsonl", *rows)
    run("judge.grade", f"traces={log}", "judge.rounds=false", f"run_dir={tmp_path}")
    verdicts = read_json_lines(tmp_path / "verdicts.jsonl")
    assert [row.get("correct") for row in verdicts] == [False, True, None, None, None]
