"""Folders of documents: how each kind is cut, and how an index follows them."""

import asyncio
import logging
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from smartsearch import SmartSearchError
from smartsearch.retrieval import open_index
from smartsearch.retrieval._corpus import Corpus
from smartsearch.retrieval._documents import cut_document
from smartsearch.retrieval._encoder import Encoder
from smartsearch.synthesis._folders import read_page_folder
from stages._cli.loading import load_config

from support.commands import Built

DOCUMENTS = Path(__file__).parents[2] / "fixtures/documents"
E5 = "intfloat/e5-small-v2"


def cut(folder, name, text=None, words=100):
    if text is not None:
        (folder / name).write_text(text)
    return [(p.title, p.text) for p in cut_document(folder, name, words).passages]


def write_pdf(path, text):
    with PdfPages(path) as pages:
        (figure := Figure()).text(0, 0.5, text)
        pages.savefig(figure)


def test_each_kind():
    policy = "An on-call engineer must acknowledge a page within 15 minutes."
    policy += " The rotation changes every Tuesday."
    assert cut(DOCUMENTS, "oncall.docx") == [("On-call policy", policy)]
    assert cut(DOCUMENTS, "vpn.html") == [("vpn", "The VPN uses port 1194.")]
    assert cut(DOCUMENTS, "backups.rst") == [("Backups", "Backups are kept for 30 days.")]
    limits, restart, staging, production = (text for _, text in cut(DOCUMENTS, "runbook.md"))
    assert limits.startswith("Limits per tier\n| tier |")
    assert "\n| team | 50 | 120 | 5 s | 50 |\n" in limits
    assert "\n# drain it\n" in restart
    assert "\n  cache:\n    ttl: 600\n" in restart
    assert (staging.split("\n")[0], "9443" in staging) == ("Staging", False)
    assert production.startswith("Production\nIt listens on port 9443.")


def test_html_keeps_its_headings_tables_and_code(tmp_path):
    rows = "".join(f"<tr><td>row {n}</td><td>{n}</td></tr>" for n in range(4))
    page = (
        "<title>Ops</title><nav>Menu</nav><script>x()</script><h2>A</h2><h3>B</h3>"
        f"<table><tr><th>name</th><th>n</th></tr>{rows}</table><h2>C</h2><pre># a_b\n  c</pre>"
    )
    header = "A > B\n| name | n |\n| --- | --- |\n"
    assert cut(tmp_path, "a.HTM", page, words=8) == [
        ("Ops", f"{header}| row 0 | 0 |\n| row 1 | 1 |"),
        ("Ops", f"{header}| row 2 | 2 |\n| row 3 | 3 |"),
        ("Ops", "C\n```\n# a_b\n  c\n```"),
    ]


def test_rst_reads_no_other_file_and_loses_no_unknown_directive(tmp_path):
    (tmp_path / "secret").write_text("sesame")
    text = f"T\n=\n\n.. include:: {tmp_path / 'secret'}\n\n.. function:: ping()\n\n   It pings.\n"
    ((_, found),) = cut(tmp_path, "a.rst", text)
    assert ("sesame" in found, "It pings." in found, "ERROR" in found) == (False, True, False)


@settings(max_examples=60)
@given(
    st.lists(
        st.sampled_from(
            ["# ", "## ", "```\n", "| ", "|---|\n", "\n", "\n\n", "- ", "    ", "w ", "w. "]
        )
    ),
    st.integers(1, 9),
)
def test_no_word_is_lost(tmp_path_factory, pieces, words):
    text = "".join(piece.replace("w", f"w{n}x") for n, piece in enumerate(["w\n\n", *pieces]))
    found = "".join(text for _, text in cut(tmp_path_factory.getbasetemp(), "a.md", text, words))
    assert all(word.strip(".") in found for word in text.split() if word[0] == "w")


def test_what_is_left_out_is_named_and_synthesis_reads_the_rest(tmp_path, caplog):
    folder = shutil.copytree(DOCUMENTS, tmp_path / "docs")
    write_pdf(folder / "Lease.PDF", "Ada signed the lease.")
    write_pdf(folder / "scan.pdf", "")
    (folder / "slides.pptx").touch()
    (folder / "titled.html").write_text("<title>Wiki</title><a href='oncall.docx'>On call</a>")
    with caplog.at_level(logging.INFO, "smartsearch"):
        passages = list(Corpus.from_source(str(folder)).read())
    assert (passages[0].title, passages[0].text) == ("Lease", "Ada signed the lease.")
    assert ("slides.pptx" in caplog.text, "scan.pdf" in caplog.text) == (True, True)
    pages = {page.title: page for page in read_page_folder(folder)}
    assert pages["Wiki"].links == (pages["On-call policy"].address,)
    assert all(type(title) is str for title in pages)
    for name in ("broken.pdf", "broken.docx"):
        (folder / name).write_text("Not one.")
        with pytest.raises(SmartSearchError, match=name):
            cut(folder, name)


@pytest.fixture
def indexed(tmp_path):
    folder = shutil.copytree(DOCUMENTS, tmp_path / "docs")
    open_index(tmp_path / "index", str(folder), kind="hybrid", encoder=E5)
    (folder / "vpn.html").write_text("<p>The VPN moved to port 443.</p>")
    (folder / "backups.rst").unlink()
    return tmp_path / "index", str(folder)


def found(index, k=9):
    built = Built(load_config("index", [f"retriever.index={index}"]))
    assert (built.config.retriever.kind, built.config.retriever.encoder) == ("hybrid", E5)
    return [
        (hit.passage, hit.score) for hit in asyncio.run(built.retriever().search("VPN port", k))
    ]


def test_an_update_encodes_only_what_changed_and_equals_a_new_index(indexed, tmp_path, monkeypatch):
    (index, folder), encoded, encode = indexed, [], Encoder.passages
    (index / "passages/notes.txt").write_text("Mine.")
    with monkeypatch.context() as patch:
        patch.setattr(
            Encoder, "passages", lambda self, texts: encoded.extend(texts) or encode(self, texts)
        )
        open_index(index, folder)
    assert encoded == ['"vpn"\nThe VPN moved to port 443.']
    open_index(tmp_path / "new", folder, kind="hybrid", encoder=E5)
    assert found(index) == found(tmp_path / "new")
    assert [path.read_text() for path in index.rglob("notes.txt")] == ["Mine."]


def test_a_kill_at_any_rename_leaves_the_old_index_or_the_new(indexed, tmp_path, monkeypatch):
    (index, folder), rename, seen = indexed, Path.rename, set()
    for moves in range(9):
        copy, left = shutil.copytree(index, tmp_path / str(moves)), iter(range(moves))

        def dying(path, target, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", dying)
            with pytest.raises(KeyboardInterrupt):
                open_index(copy, folder)
        hits = asyncio.run(open_index(copy, kind="bm25").search("VPN", 1))
        seen.add(hits[0].passage.text)
    assert seen == {"The VPN uses port 1194.", "The VPN moved to port 443."}
    open_index(tmp_path / "1", folder)
    assert found(tmp_path / "1") == found(tmp_path / "4")


def test_another_folder_does_not_replace_an_index(tmp_path):
    open_index(tmp_path / "index", str(DOCUMENTS), kind="bm25")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/a.txt").write_text("Other.")
    with pytest.raises(SmartSearchError, match="not updated"):
        open_index(tmp_path / "index", str(tmp_path / "other"))
