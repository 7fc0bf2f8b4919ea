import asyncio

import numpy as np
import pytest

from smartsearch.errors import SmartSearchError
from smartsearch.records.trajectory import ToolCall
from smartsearch.retrieval.dense import write_vectors
from smartsearch.retrieval.encoder import Encoder
from smartsearch.retrieval.store import PassageStore
from stages.wiring.loading import load_config
from stages.wiring.parts import Parts

from support.records import FILM, PILOT, POET, write_rows

ENCODER = "intfloat/e5-small-v2"


def search_over(folder, passages, *overrides):
    corpus = write_rows(
        folder / "c.jsonl", *({"id": p.id, "contents": p.contents} for p in passages)
    )
    settings = ["+exp=quickstart", f"data.corpus={corpus}", f"cache_dir={folder}", *overrides]
    return Parts(load_config("index", settings)).search


def find(search, query):
    return asyncio.run(search.tool(ToolCall.search(query))).passages


@pytest.mark.parametrize("kind", ["e5", "bm25"])
def test_a_qualifier_tells_namesakes_apart(kind, tmp_path):
    search = search_over(tmp_path, [FILM, PILOT, POET], f"retriever={kind}", "retriever.top_k=9")
    assert find(search, "poet Ada Moss born")[0] == POET
    assert find(search, "pilot Ada Moss born")[0] == PILOT
    assert len(find(search, "Ada Moss")) == 3


def test_bm25_finds_nothing_for_unknown_words(tmp_path):
    search = search_over(tmp_path, [FILM, POET], "retriever=bm25")
    assert find(search, "zebra") == find(search, "?") == ()


def test_passages_are_cut_as_they_are_shown(tmp_path):
    search = search_over(tmp_path, [FILM, POET], "retriever=bm25", "retriever.passage_words=3")
    assert find(search, "tide")[0].text == "The Iron Tide"


def test_an_index_is_reused_until_its_corpus_changes(tmp_path):
    first = search_over(tmp_path, [FILM, POET], "retriever=bm25").index
    built = (first / "step.json").stat().st_mtime_ns
    assert search_over(tmp_path, [FILM, POET], "retriever=bm25").index == first
    assert (first / "step.json").stat().st_mtime_ns == built
    assert search_over(tmp_path, [FILM, PILOT], "retriever=bm25").index != first


def test_encoding_resumes_after_a_torn_write(tmp_path):
    store, encoder = PassageStore.write(tmp_path, [FILM, PILOT, POET]), Encoder(ENCODER)
    vectors = tmp_path / "vectors.f32"
    write_vectors(tmp_path, store, encoder)
    whole = np.fromfile(vectors, np.float32)
    vectors.write_bytes(vectors.read_bytes()[: 4 * encoder.dimensions + 10])
    write_vectors(tmp_path, store, encoder)
    np.testing.assert_allclose(np.fromfile(vectors, np.float32), whole, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(whole.reshape(3, -1), axis=1), 1, atol=1e-5)


def test_a_damaged_index_says_what_to_do(tmp_path):
    search = search_over(tmp_path, [FILM, POET])
    (search.index / "vectors.f32").write_bytes(b"1234")
    with pytest.raises(SmartSearchError, match="Delete"):
        find(search, "tide")
