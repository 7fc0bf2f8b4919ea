import asyncio
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartsearch.agent._extracts import best_extract
from smartsearch.base._answers import exact_match, token_f1
from smartsearch.base._text import first_words, last_words, mentions, normalize_answer
from smartsearch.records import Passage
from smartsearch.retrieval._documents import cut_row
from smartsearch.synthesis._chains import leaks
from stages._cli.loading import load_config

from support.commands import Built, read_json, run

RIVER = "青河发源于北山。它流经石桥镇，全长九十公里！镇上有一座BOT工厂。"  # noqa: RUF001


def test_f1_counts_characters_and_passes_over_punctuation():
    assert token_f1("北京市", ["北京"]) == pytest.approx(0.8)
    assert token_f1("上海", ["北京"]) == 0
    assert exact_match("《红楼梦》。", ["红楼梦"]) == exact_match("\uff11990 年", ["1990年"]) == 1
    assert token_f1("1991年", ["1990年"]) == 0.5


@given(st.text(string.printable + "é\u2019\u2013"), st.integers(1, 5))
def test_text_with_spaces_is_treated_as_before(text, count):
    assert first_words(text, count) == " ".join(text.split()[:count])
    assert last_words(text, count) == " ".join(text.split()[-count:])
    assert normalize_answer("The O\u2019Neil\u2013Moss Act!") == "o\u2019neil\u2013moss act"


def test_passages_are_cut_at_sentences_and_lose_nothing():
    passages = [passage.text for passage in cut_row(Passage("r", "青河", RIVER), 12)]
    assert passages == [RIVER[:8], RIVER[8:22], RIVER[22:]]
    assert first_words(RIVER, 3) == "青河发"
    assert "工厂" in (extract := best_extract(RIVER * 3, "工厂", 6))
    assert len(extract) < 20


def test_a_name_is_found_with_no_space_around_it():
    assert mentions(RIVER, "石桥镇")
    assert mentions(RIVER, "bot")
    assert not mentions(RIVER, "石镇")
    assert leaks("哪条河流经石桥镇", ["石桥镇"])


def test_from_the_files_to_the_score(tmp_path):
    (notes := tmp_path / "笔记").mkdir()
    (notes / "河.md").write_text(f"# 青河\n{RIVER}", encoding="utf-8")
    (notes / "桥.md").write_text("# 木桥\n镇外的桥用石头砌成。", encoding="utf-8")
    (tmp_path / "q.csv").write_text("编号,问题,答案\n1,青河发源于哪里,北山\n", encoding="utf-8")
    (tmp_path / "p.csv").write_text("id,prediction\n1,在北山。\n", encoding="utf-8")
    settings = (f"data.corpus='{notes}'", f"data.eval={tmp_path / 'q.csv'}", "retriever=bm25")
    retriever = Built(load_config("evaluate", settings)).retriever()
    assert [hit.passage.title for hit in asyncio.run(retriever.search("石桥镇在哪", 1))] == ["青河"]
    run("stages.evaluate", *settings, f"predictions={tmp_path / 'p.csv'}", f"run_dir={tmp_path}")
    assert read_json(tmp_path / "metrics.json")["predictions"]["f1"] == pytest.approx(0.8)
