import csv
import gzip
import io
import json
import tarfile

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smartsearch.base import SmartSearchError
from smartsearch.records import Passage
from smartsearch.retrieval._corpus import Corpus
from smartsearch.retrieval._documents import _pack_sentences

PASSAGES = [Passage("007", "Zoë", 'She said "no",\tand left.'), Passage("2", "NA", "Two\nlines")]
ROWS = [{"id": p.id, "text": p.text, "title": p.title} for p in PASSAGES]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


def as_tsv():
    text = io.StringIO()
    writer = csv.DictWriter(text, ["id", "text", "title"], delimiter="\t")
    writer.writeheader()
    writer.writerows(ROWS)
    return text.getvalue().encode()


def as_tar():
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        members = {
            "deep/._dump.jsonl": b"\0\5",
            ".git/config": b"[core]",
            "./deep/dump.jsonl": LINES,
        }
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def as_parquet():
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), data)
    return data.getvalue()


FILES = {
    "plain.jsonl": LINES,
    "zipped.jsonl.gz": gzip.compress(LINES),
    "tarred.jsonl.gz": as_tar(),
    "c.parquet": as_parquet(),
    "c.TSV": b"\xef\xbb\xbfPassages\t\t\n\n " + as_tsv() + b"\t \t\r\n",
    "c.tsv.gz": gzip.compress(as_tsv()),
}


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content)
    return list(Corpus.from_source(str(path), **options).read())


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_passages(name, tmp_path):
    assert read(tmp_path / name, FILES[name]) == PASSAGES


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_named(name, tmp_path):
    cut = FILES[name].index(b"lines") if name == "c.TSV" else len(FILES[name]) * 4 // 5
    with pytest.raises(SmartSearchError, match=name):
        read(tmp_path / name, FILES[name][:cut])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", LINES + LINES, "c.jsonl:3: the id '007' is doubled"),
        ("c.tsv", b"id\twords\n1\ta\n", "no header with the columns text"),
        ("c.tsv", b"id\ttext\n1\ta\n2\tb\tc\n", "c.tsv, row 3: the row has more fields"),
        ("c.jsonl.gz", gzip.compress(b"", mtime=0), "holds no passages"),
    ],
)
def test_a_bad_corpus_is_refused(name, content, message, tmp_path):
    with pytest.raises(SmartSearchError, match=message):
        read(tmp_path / name, content)


@pytest.mark.parametrize("front", ["---\nx: 1\n---\n", ""])
def test_a_rule_in_markdown_costs_no_text(front, tmp_path):
    (tmp_path / "a.md").write_text(
        f"{front}# Tides\nThey rise.\n\n---\n\nThey fall.\n\n---\nEnd.\n"
    )
    (passage,) = read(tmp_path)
    assert passage.text == "They rise.\nThey fall.\nEnd."


def test_documents_are_cut_at_sentences_and_titled(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.MD").write_text("---\nx: 1\n---\n# Tides\nThey rise. They fall again.\n")
    (tmp_path / "my notes.txt").write_text("Short.")
    for ignored in (".hidden.md", "picture.png"):
        (tmp_path / ignored).write_text("Unseen.")
    assert read(tmp_path, words=4) == [
        Passage("my notes.txt#0", "my notes", "Short."),
        Passage("sub/a.MD#0", "Tides", "They rise.", anchor="tides"),
        Passage("sub/a.MD#1", "Tides", "They fall again.", anchor="tides"),
    ]
    before = Corpus.from_source(str(tmp_path)).cache_key
    (tmp_path / "my notes.txt").write_text("Other.")
    assert Corpus.from_source(str(tmp_path)).cache_key != before


@given(st.text("ab .?\n"), st.integers(1, 6))
def test_cutting_keeps_every_word_in_order(text, most):
    passages = [passage.split() for passage in _pack_sentences(text, most)]
    assert [word for passage in passages for word in passage] == text.split()
    assert all(0 < len(passage) <= most for passage in passages)


@given(st.text('a"\n '))
def test_a_rows_contents_come_back_as_they_were(contents):
    passage = Passage.from_contents("1", contents)
    assert passage.contents == contents or contents.startswith('""\n')
