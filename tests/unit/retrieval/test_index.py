import resource
import shutil
import subprocess
import sys
import tarfile
from types import SimpleNamespace

import faiss
import numpy as np
import pytest
from transformers import BertConfig

from smartsearch.base import SmartSearchError
from smartsearch.records import Passage
from smartsearch.retrieval import _encoder as vectors
from smartsearch.retrieval import _prebuilt as prebuilt
from smartsearch.retrieval._encoder import Encoder
from smartsearch.retrieval._store import PassageStore

from support.commands import run
from support.hub import hub_of
from support.records import FILM, PILOT, POET
from support.searching import ENCODER, find, search_over, search_with, write_corpus

THREE = [FILM, PILOT, POET]


@pytest.fixture(scope="module")
def true_vectors():
    return Encoder(ENCODER).passages([passage.contents for passage in THREE])


@pytest.fixture
def flat(true_vectors):
    index = faiss.IndexFlatIP(true_vectors.shape[1])
    index.add(true_vectors)
    return faiss.serialize_index(index).tobytes()


def parts_of(folder, *pieces):
    for number, piece in enumerate(pieces):
        (folder / f"part{number}").write_bytes(piece)
    return f"retriever.prebuilt=[{','.join(f'{folder}/part{n}' for n in range(len(pieces)))}]"


def test_an_index_is_reused_until_its_corpus_changes(tmp_path):
    def built(passages):
        index = search_over(tmp_path, passages, "retriever=bm25").index()
        index.build()
        return index.folder.path, (index.folder.path / "bm25/step.json").stat().st_mtime_ns

    assert built([FILM, POET]) == built([FILM, POET])
    assert built([FILM, POET])[0] != built([FILM, PILOT])[0]


def test_several_encoders_resume_after_a_torn_write(tmp_path, true_vectors, monkeypatch):
    monkeypatch.setattr(vectors, "_CHUNK", 1)
    store, marked = PassageStore.write(tmp_path, THREE), np.ones_like(true_vectors[:1])
    (tmp_path / "vectors.f32").write_bytes(marked.tobytes() + b"torn")
    vectors.encode_passages(tmp_path, store, [Encoder(ENCODER), Encoder(ENCODER)])
    expected = np.concatenate([marked, true_vectors[1:]])
    np.testing.assert_allclose(vectors.open_vectors(tmp_path, 3), expected, atol=1e-5)


@pytest.mark.parametrize(
    "file",
    ["passages/passages.jsonl", "passages/offsets.i64", "vectors/vectors.f32", "codes/codes.faiss"],
)
def test_a_truncated_index_says_what_to_do(file, flat, tmp_path):
    settings = (parts_of(tmp_path, flat), "retriever.compress_above=0")
    index = search_over(tmp_path, THREE, *settings).index()
    index.build()
    (index.folder.path / file).write_bytes(b"1234")
    with pytest.raises(SmartSearchError, match=r"has 4 bytes.*Delete"):
        search_over(tmp_path, THREE, *settings).prepare_search()


@pytest.mark.parametrize("cuts", [(), (10,), (45, 2001)])
def test_a_flat_index_is_joined_and_imported_without_encoding(
    cuts, flat, true_vectors, tmp_path, monkeypatch
):
    monkeypatch.setattr(prebuilt, "_READ_BYTES", 1000)
    monkeypatch.delattr(Encoder, "passages")
    pieces = (flat[a:b] for a, b in zip((0, *cuts), (*cuts, None), strict=True))
    place = f"retriever.index={tmp_path / 'index'}"
    search_over(tmp_path, THREE, parts_of(tmp_path, *pieces), place).prepare_search()
    np.testing.assert_array_equal(vectors.open_vectors(tmp_path / "index/vectors", 3), true_vectors)
    assert find(search_with(tmp_path, place), "pilot Ada Moss")[0] == PILOT


def test_one_command_fetches_joins_and_imports_wikipedia(flat, true_vectors, tmp_path):
    hub, encoder = tmp_path / "hub", tmp_path / "encoder"
    hub.mkdir()
    (hub / "part_aa").write_bytes(flat[:2001])
    (hub / "part_ab").write_bytes(flat[2001:])
    with tarfile.open(hub / "wiki-18.jsonl.gz", "w:gz") as archive:
        archive.add(write_corpus(tmp_path, THREE), "data/wiki_dump.jsonl")
    BertConfig(hidden_size=true_vectors.shape[1]).save_pretrained(encoder)
    settings = ("retriever=wiki18", f"retriever.encoder={encoder}", f"retriever.index={tmp_path}")
    with hub_of(hub) as url:
        env = {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path / "home"), "NO_PROXY": "127.0.0.1"}
        assert "3 passages" in run("stages.index", *settings, env=env)
    np.testing.assert_array_equal(vectors.open_vectors(tmp_path / "vectors", 3), true_vectors)
    assert PassageStore(tmp_path / "passages")[2] == POET
    assert "Building" not in run("stages.index", *settings, env=env)


def test_an_import_resumes_from_its_last_whole_row(flat, true_vectors, tmp_path):
    (tmp_path / "flat").write_bytes(flat)
    (tmp_path / "vectors.f32").write_bytes(bytes(true_vectors[0].nbytes + 3))
    prebuilt.FlatIndex([str(tmp_path / "flat")]).copy_vectors(tmp_path)
    expected = true_vectors * [[0], [1], [1]]
    np.testing.assert_array_equal(vectors.open_vectors(tmp_path, 3), expected)


@pytest.mark.parametrize(
    ("spoil", "passages", "message"),
    [
        (lambda flat: [flat[:-1]], THREE, "truncated"),
        (lambda flat: [flat[99:], flat[:99]], THREE, "list them in order"),
        (lambda flat: [b""], THREE, "flat inner-product"),
        (lambda flat: [flat], THREE[:2], "3 vectors, and the corpus has 2 passages"),
    ],
)
def test_a_bad_import_is_refused_and_leaves_no_index(spoil, passages, message, flat, tmp_path):
    place = f"retriever.index={tmp_path / 'index'}"
    with pytest.raises(SmartSearchError, match=message):
        search_over(tmp_path, passages, parts_of(tmp_path, *spoil(flat)), place).prepare_search()
    with pytest.raises(SmartSearchError, match="holds no index"):
        search_with(tmp_path, place).prepare_search()


def test_an_import_for_another_width_is_refused(tmp_path):
    index = faiss.IndexFlatIP(8)
    index.add(np.ones((3, 8), np.float32))
    with pytest.raises(SmartSearchError, match="has 8 dimensions"):
        search_over(
            tmp_path, THREE, parts_of(tmp_path, faiss.serialize_index(index))
        ).prepare_search()


def test_the_disk_is_checked_before_an_import_reads_its_corpus(flat, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=len(flat)))
    (tmp_path / "unread.jsonl").write_text("not JSON")
    search = search_with(tmp_path, f"data.corpus={tmp_path}/unread.jsonl", parts_of(tmp_path, flat))
    with pytest.raises(SmartSearchError, match="GB free"):
        search.prepare_search()


@pytest.mark.parametrize(
    ("passages", "override", "named"),
    [
        (THREE, "retriever.encoder=intfloat/e5-base-v2", "encoder"),
        (THREE, "retriever.query_prefix=q", "query_prefix"),
        (THREE, "retriever.passage_prefix=''", "passage_prefix"),
        (THREE[::-1], "seed=0", "corpus"),
    ],
)
def test_an_index_refuses_what_it_was_not_built_with(passages, override, named, flat, tmp_path):
    place = f"retriever.index={tmp_path / 'index'}"
    search_over(tmp_path, THREE, parts_of(tmp_path, flat), place).prepare_search()
    with pytest.raises(SmartSearchError, match=f"was built with the {named}"):
        search_over(tmp_path, passages, place, override).prepare_search()


def test_a_folder_of_the_users_own_is_never_replaced(tmp_path):
    (tmp_path / "passages").mkdir()
    with pytest.raises(SmartSearchError, match="not part of an index"):
        search_over(tmp_path, THREE, f"retriever.index={tmp_path}").prepare_search()


def test_a_failed_write_leaves_no_index_and_a_rerun_finishes(tmp_path):
    corpus = write_corpus(tmp_path, (Passage(str(n), "", f"word{n} " * 99) for n in range(999)))
    settings = ["retriever=bm25", f"retriever.index={tmp_path / 'index'}", f"data.corpus={corpus}"]
    failed = subprocess.run(
        [sys.executable, "-m", "stages.index", *settings],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**18, 2**18)),
        capture_output=True,
        text=True,
    )
    assert failed.returncode == 1
    assert "the same command resumes" in failed.stderr
    assert not (tmp_path / "index/passages").exists()
    assert "999 passages" in run("stages.index", *settings)
