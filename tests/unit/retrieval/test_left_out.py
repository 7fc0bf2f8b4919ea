"""What a folder holds beside its documents is neither indexed nor read as a page, and is named."""

import logging
import subprocess
import zipfile

import msgspec
import pytest

from smartsearch import SmartSearchError
from smartsearch.base import digest
from smartsearch.base._hashing import file_digest
from smartsearch.records import Passage
from smartsearch.retrieval import open_index
from smartsearch.retrieval._corpus import Corpus
from smartsearch.retrieval._index import Index
from smartsearch.retrieval._retriever import IndexSettings
from smartsearch.synthesis._folders import read_page_folder

from support.records import write_rows

BASE64 = "sesame" + "QUJD" * 18


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def git(folder, *arguments):
    subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


def documents(folder):
    return sorted({passage.document for passage in Corpus.from_source(str(folder)).read()})


def texts(folder):
    """As the index has it, and as synthesis does."""
    passages = Corpus.from_source(str(folder)).read()
    return [
        " ".join(f"{p.title} {p.text}" for p in found)
        for found in (passages, read_page_folder(folder))
    ]


def key_of_whole_files(folder, *names):
    return digest({name: digest(3, 100, name, file_digest(folder / name)) for name in names})


def test_only_documents_are_read_and_all_else_is_named(tmp_path, caplog):
    secrets = [
        ".env",
        "keys.yaml",
        "draft.md",
        "sub/private/a.md",
        "sub/node_modules/x/README.md",
        "python/LICENSE.txt",
        "runs/audit/notes.txt",
        "../outside/a.txt",
    ]
    folder = write(tmp_path / "docs", dict.fromkeys(secrets, "sesame"))
    write(folder, {"a.md": "Open.", ".gitignore": "!\n/draft.md\n", "sub/.gitignore": "private/"})
    write(
        folder, dict.fromkeys(["python/pyvenv.cfg", "runs/audit/run.log", "runs/audit/.lock"], "")
    )
    write(folder, {"report.html": "<title>run · SmartSearch</title>sesame"})
    links = {
        "env.txt": ".env",
        "keys.txt": "keys.yaml",
        "ignored.md": "draft.md",
        "out.txt": "../outside/a.txt",
        "chain.txt": "out.txt",
        "loop.txt": "loop.txt",
        "more": "../outside",
    }
    for name, target in {**links, "same.md": "a.md"}.items():
        (folder / name).symlink_to(target)
    open_index(folder / "index", str(folder), kind="bm25")
    with caplog.at_level(logging.INFO, "smartsearch"):
        caplog.clear()
        open_index(folder / "index", str(folder))
        named = caplog.text
    folders = ["sub/private/", "sub/node_modules/", "python/", "runs/audit/", "index/"]
    assert [name for name in [*links, *secrets[:3], *folders] if name not in named] == []
    assert texts(folder) == ["a Open. same Open."] * 2
    assert Corpus.from_source(str(folder)).cache_key == key_of_whole_files(
        folder, "a.md", "same.md"
    )


def test_the_checkout_around_a_folder_decides_as_git_does(tmp_path):
    names = ["a.md", "a.tmp.md", "kept.tmp.md", "committed.tmp.md", "mine.md"]
    write(tmp_path / "docs", dict.fromkeys(names, "Text."))
    git(tmp_path, "init")
    ignored = {".gitignore": "*.tmp.md\n!kept*\ndata/*\n", ".git/info/exclude": "mine.md"}
    write(tmp_path, {**ignored, "data/b.md": "Text."})
    git(tmp_path, "add", "-f", "docs/committed.tmp.md")
    assert documents(tmp_path / "docs") == ["a.md", "committed.tmp.md", "kept.tmp.md"]
    assert documents(tmp_path / "data") == ["b.md"]


HIDDEN_HTML = [
    "<!-- sesame -->",
    "<div hidden><div>sesame</div>\n\nsesame</div>",
    "<span style='color:red; DISPLAY : none'>sesame</span>",
    '<p style="visibility:hidden">sesame</p>',
    '<b aria-hidden="true">sesame</b>',
    '<i style="font-size:0px">sesame</i>',
    "<noscript>sesame</noscript>",
    "<script>sesame</script>",
]
COMMENTS = [
    "\n\n<!--\n# sesame\n\n```\nsesame\n```\n-->\n\n",
    "\n\n- item <!-- sesame\n  sesame -->\n\n",
    "\n[//]: # (sesame)\n",
    "\n\n- item\n\n  <!-- sesame -->\n\n",
    "%% sesame %%",
    "{/* sesame */}",
    "{% comment %}sesame{% endcomment %}",
]
DATA = [
    f"![chart](data:image/png;base64,{BASE64})",
    f"data:image/png;base64,{BASE64}\n{BASE64}\nsesame==\n\n",
    "data:image/svg+xml,%3Csvg%20sesame",
    "data:text/plain," + "sesame%20" * 20,
    BASE64 * 30_000,
]


@pytest.mark.parametrize(
    ("name", "unseen"),
    [
        *(("a.md", unseen) for unseen in [*HIDDEN_HTML, *COMMENTS]),
        *(("a.html", unseen) for unseen in HIDDEN_HTML),
        ("a.html", "<style>a, .note {display: none}</style><p class='x note'>sesame</p>"),
        *((name, unseen) for name in ("a.md", "a.html", "a.txt") for unseen in DATA),
        ("a.rst", DATA[0]),
    ],
    ids=lambda value: value[:30],
)
def test_what_no_reader_sees_is_dropped(name, unseen, tmp_path):
    for text in texts(write(tmp_path, {name: f"Before {unseen} after."})):
        assert ("sesame" in text, "Before" in text, "after." in text) == (False, True, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "```html\n<!-- shown -->\n<p hidden>x</p>\n```"),
        ("a.md", "Code:\n\n    <!-- shown -->"),
        ("a.md", "- Write `<!-- shown -->`.\n\n[//]: # (This never reached a passage.)"),
        ("a.md", "A <b title='hidden'>shown</b> tag, data:1,2 and 5%% of <input hidden> it."),
        ("a.txt", "<!-- shown --> import 'data:text/javascript,run()'"),
        ("a.html", "<style>@media print {.a {display:none}}</style><p class=a>shown<p hidden>"),
        ("a.html", "<body hidden><p style='opacity:0.5'>shown<img src='data:image/png;base64,A'>"),
    ],
)
def test_a_document_that_hides_nothing_keeps_its_text_and_its_key(name, text, tmp_path):
    assert "shown" in texts(write(tmp_path, {name: text}))[0]
    assert Corpus.from_source(str(tmp_path)).cache_key == key_of_whole_files(tmp_path, name)


WORD_STYLES = (
    '<w:style w:type="character" w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:type="paragraph" w:styleId="Note"><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:type="paragraph" w:styleId="Aside"><w:basedOn w:val="Note"/></w:style>'
    '<w:style w:type="paragraph" w:styleId="Loop"><w:basedOn w:val="Loop"/></w:style>'
)


def word_paragraph(text, run="", paragraph=""):
    return f"<w:p><w:pPr>{paragraph}</w:pPr><w:r><w:rPr>{run}</w:rPr><w:t>{text}</w:t></w:r></w:p>"


def write_word(folder, *paragraphs):
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    body = f"<w:body>{''.join(paragraphs)}</w:body>"
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / "a.docx", "w") as archive:
        archive.writestr("word/document.xml", f"<w:document {namespace}>{body}</w:document>")
        archive.writestr("word/styles.xml", f"<w:styles {namespace}>{WORD_STYLES}</w:styles>")
    return folder


@pytest.mark.parametrize(
    "hidden",
    [
        word_paragraph("sesame", run="<w:vanish/>"),
        word_paragraph("sesame", run='<w:rStyle w:val="Secret"/>'),
        word_paragraph("sesame", paragraph='<w:pStyle w:val="Aside"/>'),
    ],
    ids=["mark", "style", "inherited"],
)
def test_what_word_hides_is_dropped_and_named(hidden, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "smartsearch"):
        assert texts(write_word(tmp_path, word_paragraph("Open."), hidden)) == ["a Open."] * 2
    assert caplog.text.count("a.docx") == 2


@pytest.mark.parametrize(
    "shown",
    [
        word_paragraph("Open.", '<w:vanish w:val="0"/>', '<w:pStyle w:val="Note"/>'),
        word_paragraph("Open.", paragraph="<w:rPr><w:vanish/></w:rPr>"),
        word_paragraph("Open.", paragraph='<w:pStyle w:val="Loop"/>'),
    ],
    ids=["switched off", "paragraph mark", "circle of styles"],
)
def test_a_word_document_that_hides_no_text_keeps_its_key(shown, tmp_path):
    assert texts(write_word(tmp_path, shown)) == ["a Open."] * 2
    assert Corpus.from_source(str(tmp_path)).cache_key == key_of_whole_files(tmp_path, "a.docx")


def test_words_hidden_text_leaves_a_cache_and_an_index_that_hold_it(tmp_path):
    hidden = word_paragraph("sesame", run="<w:vanish/>")
    folder = write_word(tmp_path / "docs", word_paragraph(DATA[0]), hidden)
    content = file_digest(folder / "a.docx")
    leaky = tmp_path / "cuts" / digest(bytes(folder)) / f"{digest(3, 'a.docx', content)}.100.json"
    leaky.parent.mkdir(parents=True)
    cut = {"passages": [Passage("a.docx#0", "a", "sesame")], "is_screened": True}
    leaky.write_bytes(msgspec.json.encode(cut))
    corpus = Corpus.from_source(str(folder), cache=tmp_path)
    assert "sesame" not in str(list(corpus.read()))
    assert not leaky.exists()
    leaky_key = digest({"a.docx": digest(digest(3, 100, "a.docx", content), "screened")})
    assert corpus.cache_key != leaky_key


def test_an_index_with_leaked_text_is_not_served_until_it_is_updated(tmp_path):
    files = {"a.md": "Open. <!-- sesame -->"}
    files |= {f"node_modules/{number}.md": "sesame" for number in range(3)}
    folder, index = write(tmp_path / "docs", files), tmp_path / "index"
    passages = [Passage(f"{name}#0", "", text) for name, text in files.items()]
    leaky = Corpus(key_of_whole_files(folder, "a.md"), lambda: iter(passages))
    Index(IndexSettings(kind="bm25", index=str(index)), tmp_path, lambda: leaky, True).update()
    manifest = index / "passages/step.json"
    manifest.write_text(manifest.read_text().replace("is_screened", "has_provenance"))
    with pytest.raises(SmartSearchError, match=r"a\.md that is not for searching"):
        open_index(index)
    assert open_index(index, str(folder)).store.contents(0, 9) == ['"a"\nOpen.']


def test_a_row_that_is_cut_loses_its_embedded_data(tmp_path):
    path = write_rows(tmp_path / "c.jsonl", {"text": f"A {DATA[0]}."})
    (passage,) = Corpus.from_source(str(path)).cut(100).read()
    assert passage.text == "A ![chart]([data])."


@pytest.mark.parametrize("text", [["One.\n", "", "Two.\n"], {"paragraph": ["One.", "Two."]}])
def test_a_passage_may_be_a_list_of_paragraphs(text, tmp_path):
    row = {"wikipedia_id": "290", "wikipedia_title": "A", "text": text}
    corpus = Corpus.from_source(str(write_rows(tmp_path / "kilt.jsonl", row)))
    assert list(corpus.read()) == [Passage("290", "A", "One.\nTwo.")]
