import asyncio
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from judge import RewardRule
from judge._penalties import freshness, trust
from smartsearch.base import SmartSearchError
from smartsearch.records import Graded, Passage, Tokens, ToolCall
from stages._cli.loading import load_config

from support.commands import Built, pickled
from support.records import GOOD, POET, USELESS, graded, searched, trajectory, write_rows

TODAY = date(2026, 1, 1)
GOSSIP, ALMANAC = (replace(POET, id=s, source=s) for s in ("gossip", "almanac"))
SHARES = st.floats(0, 1)


def found(*passages, answer="Elmford", correct=True, verdict=GOOD):
    return Graded(trajectory(searched("q", *passages), answer=answer), correct, (verdict,))


@given(SHARES, SHARES, st.floats(0.01, 1), SHARES, st.booleans(), st.integers(0, 9))
def test_no_aim_lets_a_wrong_answer_beat_a_right_one(call, tokens, untrusted, old, process, n):
    aims = {"per_call": call, "per_1000_tokens": tokens, "trust": untrusted, "freshness": old}
    rule = RewardRule(process=process, sources={"*": 0}, **aims)
    worst_right = rule(graded(True, *[USELESS] * n, valid_format=False)).total
    wrong = rule(graded(False, *[GOOD] * n)).total
    assert worst_right >= 0.7 - 1e-9
    assert 0.1 - 1e-9 <= wrong <= 0.4 + 1e-9


def test_each_aim_is_off_by_default_and_takes_what_it_says():
    assert RewardRule()(found(GOSSIP)).aims == 0
    assert RewardRule(per_call=0.05)(graded(True, GOOD, GOOD)).total == pytest.approx(1.0)
    wordy = replace(searched("q"), tokens=Tokens("t", (0,) * 500, ()))
    long = Graded(trajectory(wordy, answer="x"), True, (GOOD,))
    assert RewardRule(per_1000_tokens=0.2)(long).aims == pytest.approx(-0.1)
    old = replace(POET, date="2025-01-01")
    assert RewardRule(freshness=0.2, today=TODAY)(found(old)).aims == pytest.approx(-0.1)


def test_an_answer_rests_on_the_best_passage_that_holds_it():
    rule, silent = RewardRule(trust=0.2, sources={"gossip": 0.0}), replace(ALMANAC, text="No.")
    cases = (found(GOSSIP), found(GOSSIP, ALMANAC), found(GOSSIP, silent), found())
    assert [rule(case).aims for case in cases] == pytest.approx([-0.2, 0, -0.2, -0.2])
    assert rule(found(GOSSIP, ALMANAC, answer="yes")).aims == pytest.approx(-0.1)


@pytest.mark.parametrize(
    ("passage", "weight"),
    [
        (Passage("https://www.Blog.org/a", "", ""), 0.2),
        (Passage("7", "", "", source="https://blog.org/staff/a"), 0.9),
        (Passage("7", "", "", source="www.blog.org"), 0.2),
        (Passage("drafts/a.md#2", "", ""), 0),
        (Passage("7", "blog.org", "", source="notblog.org"), 1),
    ],
)
def test_a_source_is_known_by_site_folder_or_collection(passage, weight):
    assert trust({"blog.org": 0.2, "blog.org/staff": 0.9, "drafts/*": 0}, passage) == weight


@pytest.mark.parametrize(
    ("written", "days"),
    [
        *((text, 30) for text in ("2025-12-02", "2 Dec 2025", "Dec 2, 2025", "2025年12月2日")),
        ("2025-12-02T10:00:00+09:00", 30),
        ("13/12/2025", 19),
        ("2025", 365),
        ("3 weeks ago", 21),
        ("2030-01-01", 0),
        *((text, 100) for text in ("", "soon", "March", "9" * 30)),
    ],
)
def test_dates_as_they_are_written(written, days):
    assert freshness(100, TODAY, replace(POET, date=written)) == pytest.approx(0.5 ** (days / 100))


@pytest.fixture
def corpus(tmp_path):
    row = {
        "text": "Tea is hot.",
        "URL": "https://a.org/t",
        "Published": "2020",
        "authors": ["A", "B"],
    }
    path = write_rows(tmp_path / "corpus.jsonl", row, {"text": "Ice is cold."})
    return [f"data.corpus={path}", "retriever=bm25", f"retriever.index={tmp_path / 'index'}"]


def shown(*overrides):
    built = Built(load_config("ask", [*overrides, "retriever.top_k=1"]))
    built.prepare_search()
    return asyncio.run(built.search_tool()(ToolCall.search("tea"))).texts


def test_the_agent_is_shown_what_the_corpus_knows_of_a_passage(corpus):
    labelled = ["[source: https://a.org/t | date: 2020 | author: A, B] Tea is hot."]
    assert shown(*corpus) == ["Tea is hot."]
    assert shown(*corpus, "retriever.shows=[source,date,author]") == labelled
    built = Built(load_config("rl", [*corpus, "retriever.shows=[source,date,author]"]))
    in_the_trainer = pickled(built.search_tool())
    assert asyncio.run(in_the_trainer(ToolCall.search("tea"))).texts == labelled


def test_an_index_from_before_passages_had_sources_is_given_them(corpus, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("smartsearch.retrieval._corpus.with_provenance", lambda passage, _: passage)
        earlier.setattr("smartsearch.retrieval._index._PROVENANCE", "offsets.i64")
        shown(*corpus)
    with pytest.raises(SmartSearchError, match="has no sources"):
        shown(*corpus[1:], "retriever.shows=[date]")
    assert shown(*corpus, "retriever.shows=[date]") == ["[date: 2020] Tea is hot."]
    assert shown(*corpus[1:], "retriever.shows=[date]") == ["[date: 2020] Tea is hot."]


def test_front_matter_gives_a_documents_date(tmp_path):
    (tmp_path / "tea.md").write_text("---\ndate: 2021-03-04\nauthor: Ada\n---\nTea is hot.")
    (text,) = shown(f"data.corpus={tmp_path}", "retriever=bm25", "retriever.shows=[date,author]")
    assert text.startswith("[date: 2021-03-04 | author: Ada] ")
