import asyncio
import math

import bm25s
import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from smartsearch.evaluation._gold import ndcg, score_retrieval
from smartsearch.records import Passage
from smartsearch.retrieval import Hit
from smartsearch.retrieval import _bm25 as bm25
from smartsearch.retrieval import _neighbours as neighbours
from smartsearch.retrieval._ranking import Hybrid
from smartsearch.retrieval._store import PassageStore

from support.commands import read_json, refusal, run
from support.records import FILM, PILOT, POET, write_rows
from support.searching import find, search_over, write_corpus

RERANKER = "retriever.reranker=cross-encoder/ms-marco-MiniLM-L6-v2"


@pytest.mark.parametrize(
    "choice",
    [
        ["retriever=e5"],
        ["retriever=e5", "retriever.compress_above=0"],
        ["retriever=bm25"],
        ["retriever=hybrid"],
        ["retriever=bm25", RERANKER],
    ],
)
def test_a_qualifier_tells_namesakes_apart(choice, tmp_path):
    search = search_over(tmp_path, [FILM, PILOT, POET], *choice, "retriever.top_k=9")
    assert find(search, "where was the poet Ada Moss born")[0] == POET
    assert find(search, "where was the pilot Ada Moss born")[0] == PILOT
    assert len(find(search, "Ada Moss")) == 3


def test_the_reranker_prefers_an_answer_to_shared_words(tmp_path):
    echo = Passage("echo", "Quiz", "Capital France? Capital France quiz, capital France questions.")
    answer = Passage("paris", "Paris", "Paris is the capital and the largest city of France.")
    passages, query = [echo, answer, FILM], "what is the capital of France"
    assert find(search_over(tmp_path, passages, "retriever=bm25"), query)[0] == echo
    assert find(search_over(tmp_path, passages, "retriever=bm25", RERANKER), query)[0] == answer


def test_fusion_favours_what_both_retrievers_found():
    class Fixed(list):
        async def search(self, query, k):
            return [Hit(passage, 0.0) for passage in self[:k]]

    hits = asyncio.run(Hybrid([Fixed([FILM, POET]), Fixed([PILOT, POET])], 5).search("q", 1))
    assert hits == [Hit(POET, 2 / 62)]


def test_bm25_finds_nothing_for_unknown_words(tmp_path):
    search = search_over(tmp_path, [FILM, POET], "retriever=bm25")
    assert find(search, "zebra") == find(search, "?") == find(search, " ") == ()


@pytest.mark.parametrize("seed", range(3))
def test_the_streamed_bm25_index_scores_as_the_librarys_own(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(bm25, "_CHUNK", 7)
    random, words = np.random.default_rng(seed), [f"w{n}" for n in range(30)]
    texts = ["the", *(" ".join(random.choice(words, random.integers(1, 20))) for _ in range(40))]
    store = PassageStore.write(tmp_path, (Passage(str(n), "", t) for n, t in enumerate(texts)))
    bm25.write_bm25(tmp_path, store)
    theirs = bm25s.BM25()
    theirs.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)
    for word in words:
        ours = bm25s.BM25.load(tmp_path).get_scores([word])
        np.testing.assert_allclose(ours, theirs.get_scores([word]), rtol=1e-5)


def test_passages_are_cut_as_they_are_shown(tmp_path):
    search = search_over(tmp_path, [FILM, POET], "retriever=bm25", "retriever.passage_words=3")
    assert find(search, "tide")[0].text == "The Iron Tide"


def test_compressed_search_finds_the_exact_neighbours_with_their_exact_scores(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(neighbours, "_LEAST_SCANNED", 0)
    random = np.random.default_rng(0)
    centres = random.normal(size=(50, 128))
    points = centres[random.integers(50, size=5100)] + 0.7 * random.normal(size=(5100, 128))
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    queries, vectors = points[:100], points[100:]
    neighbours.write_codes(tmp_path, vectors)
    scores, rows = neighbours.CompressedNeighbours(tmp_path, vectors, 0.25, 100).search(queries, 5)
    truth = np.argsort(-queries @ vectors.T)[:, :5]
    assert np.mean(rows == truth) > 0.98
    np.testing.assert_allclose(scores, np.take_along_axis(queries @ vectors.T, rows, 1), atol=1e-5)
    np.testing.assert_array_equal(neighbours.ExactNeighbours(vectors).search(queries, 5)[1], truth)
    assert (tmp_path / "codes.faiss").stat().st_size < vectors.nbytes / 8


@pytest.mark.parametrize("seed", range(10))
def test_ndcg_is_scikit_learns(seed):
    random = np.random.default_rng(seed)
    order = [str(n) for n in random.permutation(12)]
    gold, k = [str(n) for n in range(random.integers(1, 8))], int(random.integers(1, 10))
    expected = ndcg_score([[name in gold for name in order]], [range(12, 0, -1)], k=k)
    assert ndcg(gold, order[:k], k) == pytest.approx(expected)


def test_a_passage_found_twice_counts_once():
    scores = score_retrieval([(["a", "b"], ["a", "a"]), (["c"], ["x", "c"])], 2)
    assert (scores.recall, scores.all_found) == (0.75, 0.5)


def test_a_retriever_is_scored_alone(tmp_path):
    rows = [
        {"question": "Iron Tide", "answer": "x", "gold_passage_ids": ["film", "poet"]},
        {"question": "Oakby", "answer": "x", "gold_passage_ids": ["pilot"]},
        {"question": "No gold", "answer": "x"},
    ]
    corpus = write_corpus(tmp_path, [FILM, PILOT, POET])
    settings = ["retriever_only=true", "retriever=bm25", f"data.corpus={corpus}"]
    settings += [f"data.eval={tmp_path / 'q.jsonl'}", f"run_dir={tmp_path}"]
    write_rows(tmp_path / "q.jsonl", *rows)
    assert "above the corpus's 3 passages" in run("stages.evaluate", *settings)
    scores = read_json(tmp_path / "retrieval.json")["bm25"]
    assert (scores["n"], scores["recall"]) == (2, 0.75)
    assert scores["ndcg"] == pytest.approx((1 + 1 / (1 + 1 / math.log2(3))) / 2)
    write_rows(tmp_path / "q.jsonl", rows[2])
    assert "No question has gold passages" in refusal("stages.evaluate", *settings)


@pytest.mark.parametrize(
    ("query", "other", "wanted"),
    [
        ("shelf D", "Maps are on shelf C.", "Globes are on shelf D."),
        ("bay 7", "Nails are in bay 3.", "Bolts are in bay 7."),
        ("किला", "केला पीला है।", "किला लाल है।"),
    ],
)
def test_bm25_keeps_short_words_and_vowel_signs(query, other, wanted, tmp_path):
    passages = [Passage(str(n), "", text) for n, text in enumerate((other, wanted, other))]
    assert find(search_over(tmp_path, passages, "retriever=bm25"), query)[0].text == wanted


def test_a_retriever_is_scored_by_title_and_on_pages_that_the_context_lacks(tmp_path):
    row = {
        "_id": "h",
        "question": "Where was the poet who directed The Iron Tide born?",
        "answer": "Elmford",
        "supporting_facts": [[FILM.title, 0], [POET.title, 0]],
        "context": [[FILM.title, [FILM.text]], [PILOT.title, [PILOT.text]]],
    }
    questions = write_rows(tmp_path / "q.jsonl", row)
    settings = (f"data.eval={questions}", "retriever_only=true", "retriever=bm25")
    whole = [f"data.corpus={write_corpus(tmp_path, [FILM, PILOT, POET])}"]
    for corpus, recall in (([], 0.5), (whole, 1)):
        run("stages.evaluate", *settings, *corpus, f"run_dir={tmp_path}")
        assert read_json(tmp_path / "retrieval.json")["bm25"]["recall"] == recall
