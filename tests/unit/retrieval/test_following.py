"""An index follows its folder: in the cache, beside stored runs, and under a running server."""

import asyncio
import shutil

import pytest

from smartsearch.retrieval import open_index
from smartsearch.retrieval._blocking import BlockList
from smartsearch.retrieval._encoder import Encoder
from smartsearch.runs._cache import DiskStore
from stages import _build as build
from stages import _run_info as run_info
from stages._cli.loading import load_config
from stages._loaded import Loaded

from support.records import write_rows
from support.searching import ENCODER


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.md").write_text("The password is sesame.")
    (tmp_path / "docs/b.md").write_text("The VPN uses port 1194.")
    return tmp_path / "docs"


def config_of(docs, run, *overrides):
    home = docs.parent
    places = [f"data.corpus={docs}", f"cache_dir={home}/cache", f"run_dir={home}/runs/{run}"]
    return load_config("index", [*places, f"retriever.encoder={ENCODER}", *overrides])


def built(docs, run=None, kind="bm25"):
    """The index as a command builds it, which stores its work if it names a `run`."""
    config = config_of(docs, run, f"retriever.kind={kind}")
    if run:
        (docs.parent / "runs" / run).mkdir(parents=True, exist_ok=True)
    index = build.index(config, Loaded.of(config) if run else Loaded())
    index.check()
    index.build()
    return index


def indexes(docs):
    return set((docs.parent / "cache/indexes").iterdir())


def holds_deleted_text(docs):
    files = (path for path in (docs.parent / "cache").rglob("*") if path.is_file())
    return any(b"sesame" in file.read_bytes() for file in files)


@pytest.mark.parametrize("run", [None, "same"])
def test_a_folder_has_one_index_and_deleted_text_leaves_the_cache(docs, run):
    database = DiskStore(docs.parent / "cache/documents")
    database["small"], database["large"] = b"sesame", b"sesame" * 10_000
    place = built(docs, run).folder.path
    docs = docs.rename(docs.with_name("moved"))
    assert built(docs, run).folder.path == place
    (docs / "a.md").unlink()
    assert len(built(docs, run).store) == 1
    assert (indexes(docs), holds_deleted_text(docs)) == ({place}, False)


def test_a_stored_run_keeps_its_index_and_nothing_is_encoded_twice(docs, monkeypatch):
    encoded, encode = [], Encoder.passages
    monkeypatch.setattr(
        Encoder, "passages", lambda self, texts: encoded.extend(texts) or encode(self, texts)
    )
    first = built(docs, "first", "e5").folder.path
    (docs / "a.md").write_text("There is no password.")
    second = built(docs, kind="e5").folder.path
    assert indexes(docs) == {first, second} != {first}
    assert "sesame" in open_index(first, kind="bm25").store[0].text
    shutil.rmtree(docs.parent / "runs/first")
    (docs / "c.md").write_text("More.")
    built(docs, kind="e5")
    assert (len(indexes(docs)), holds_deleted_text(docs), len(encoded)) == (1, False, 4)


def test_a_trained_run_keeps_an_index_that_has_no_note_of_it(docs):
    index = built(docs)
    inputs = {"corpus": index.corpus["corpus"]}
    run_info.write(config_of(docs, "trained"), "model", "sft", [], inputs)
    (docs / "a.md").unlink()
    assert built(docs).folder.path != index.folder.path
    assert len(open_index(index.folder.path).store) == 2


def test_cached_searches_keep_no_deleted_text(docs):
    def search():
        config = config_of(docs, None, "retriever.kind=bm25", "retriever.cache=true")
        return asyncio.run(build.retriever(config, Loaded()).search("password", 1))

    assert "sesame" in search()[0].passage.text
    (docs / "a.md").unlink()
    assert (search(), holds_deleted_text(docs)) == ([], False)


def test_an_index_knows_whether_it_follows_a_folder(docs, tmp_path):
    rows = write_rows(tmp_path / "rows.jsonl", {"text": "A passage."})
    for corpus in (docs, rows):
        place = tmp_path / f"index of {corpus.name}"
        with_corpus = open_index(place, str(corpus), kind="bm25")
        assert with_corpus.follows_folder == open_index(place).follows_folder == (corpus == docs)


def test_a_copy_of_a_folder_has_its_own_index(docs):
    copy = shutil.copytree(docs, docs.with_name("copy"))
    assert built(docs).folder.path != built(copy).folder.path


def test_an_update_changes_nothing_for_a_server_that_is_running(docs, tmp_path):
    def answers(index):
        (hit,) = asyncio.run(index.search("VPN", 1))
        return hit.passage.text, asyncio.run(index.documents(BlockList(())).read("b.md")).text

    open_index(tmp_path / "index", str(docs), kind="bm25")
    server = open_index(tmp_path / "index")
    key = server.cache_key
    (docs / "a.md").unlink()
    (docs / "b.md").write_text("The VPN moved to port 443.")
    open_index(tmp_path / "index", str(docs))
    assert (answers(server), server.cache_key) == (("The VPN uses port 1194.",) * 2, key)
    assert answers(open_index(tmp_path / "index")) == ("The VPN moved to port 443.",) * 2
