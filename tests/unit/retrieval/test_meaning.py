"""A document's passages say what its reader sees, in text that can be read."""

import io
import logging
import os
import random
import zipfile
from pathlib import Path

import pytest

from smartsearch import SmartSearchError
from smartsearch.agent import SearchTool
from smartsearch.retrieval._corpus import Corpus
from smartsearch.retrieval._documents import cut_document
from smartsearch.synthesis._folders import read_page_folder

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def cut(tmp_path):
    def passages(name, content, words=100):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return cut_document(tmp_path, name, words).passages

    return passages


@pytest.fixture
def read(cut):
    return lambda name, content: "\n".join(passage.text for passage in cut(name, content))


@pytest.mark.parametrize(
    ("folder", "title", "text"),
    [
        ("merged_cells", "Limits", "| Team | 10 | 40 |\n| Team | 25 | 90 |"),
        ("superscript", "quota", "10^6 objects. The fee is 40 [1] crowns.\n[1] Before tax."),
        ("struck_out", "Notice", "The notice period is 60 days. The deposit is 800 crowns."),
        ("equation", "retry", "The retry limit is n=12 for each job."),
        ("hyphens", "claims", "or your reimbursement will be refused."),
        ("filled_form", "lease", "Tenant: Ilse Varn\nMonthly rent: 840 crowns"),
        ("placeholder_title", "Orvane lease", "The rent is 840 crowns."),
        ("declared_charset", "Menu", "The café charges £4"),
        ("yaml_aliases", "a", "text"),
        ("unclosed_tags", "a", "line 0\nline 1\n"),
    ],
)
def test_hard_documents(folder, title, text):
    first = next(Corpus.from_source(str(FIXTURES / "hard_documents" / folder)).read())
    assert first.title == title
    assert text in first.text


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("10<sup>-6</sup> s, 2<sup>n+1</sup>, 5 m<sup>2</sup>", "10^-6 s, 2^(n+1), 5 m^2"),
        ("2<sup>1</sup><sup>0</sup> or 2<sup>2<sup>n</sup></sup>", "2^10 or 2^(2^n)"),
        ("the 21<sup>st</sup> Acme<sup>®</sup>", "the 21st Acme®"),
        ("40<sup><a href='#n'>3</a></sup> crowns.<sup>4</sup>", "40 [3] crowns. [4]"),
        ("9 m<sup>2</sup> for 40<sup>2</sup><p><sup>2</sup>Net", "9 m^2 for 40 [2]\n[2] Net"),
        ("H<sub>2</sub>O, 101<sub>2</sub>, log<sub>2</sub>8", "H2O, 101_2, log_2 8"),
        ("<style>.c{vertical-align:super}</style>10<span class=c>6</span>", "10^6"),
        ("<s>1</s><del>2</del><b style='text-decoration:underline line-through'>3</b>4", "4"),
        ("<style>.c{text-decoration-line:line-through}</style><p class=c>30<p>60", "60"),
        ("<math><mn>1</mn><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "1 1/2"),
        (
            "<math><semantics><msqrt><msup><mi>a</mi><mn>2</mn></msup><mo>+</mo><mi>b</mi></msqrt>"
            "<annotation>again</annotation></semantics></math>",
            "√(a^2+b)",
        ),
        ("<math><mfrac linethickness=0><mi>n</mi><mi>k</mi></mfrac></math>", "n choose k"),
        ("<script type='math/tex'>n^2</script>", "n^2"),
        (
            "Name:<input value=Ilse><input type=hidden value=k><input type=password value=k>"
            "<input type=checkbox checked>Pets<select><option>1<option selected>2</select>",
            "Name: Ilse [x] Pets 2",
        ),
        ("reim&shy;burse<br># 1. a_b*", "reimburse\n# 1. a_b*"),
        ("<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n   - b\n4. c"),
        ('<p @click=x "odd>a&#1;</p></html>b', "a\nb"),
        ("<table><tr><td><h2>A</h2><p>b<td>c</table>", "b\nc"),
        ("", ""),
    ],
)
def test_html(read, html, text):
    assert read("a.html", html) == text


@pytest.mark.parametrize(
    ("markdown", "text"),
    [
        (r"A \(b\) c\-d\. **E** [f](http://x/y) ![g](h.png) &amp;", "A (b) c-d. E f &"),
        ("[a [b](http://x)](#c) [d](http://x/e f) [g][h]\n\n[h]: i.md", "a b d g"),
        ("** Name ** is `a\\.b`", "Name is `a\\.b`"),
        ("It is ~~30~~ <del>45</del> 60, or 10<sup>6</sup>.", "It is 60, or 10^6."),
        ("one  \ntwo<br>three\nfour\n\nfive", "one\ntwo\nthree four\nfive"),
        (
            "1. Run:\n   ```sh\n   a \\\n     b\n   ```",
            "1. Run:\n   ```sh\n   a \\\n     b\n   ```",
        ),
        ("<Note>\n[a](b.md)\n</Note>", "a"),
        ("a|b\n-|-\n1|2|3", "| a | b |\n| --- | --- | --- |\n| 1 | 2 | 3 |"),
        *(
            (unchanged, unchanged)
            for unchanged in [
                "Use s3://<your-bucket>, List<String> or a <script> tag here.",
                "2*3*4, x ** 2 or y ** 3, **kwargs and **opts, __init__.py",
                r"$a_1 * \{b\} * c$ costs $5 or $6",
                "[^1]: Untaxed",
            ]
        ),
    ],
)
def test_markdown(read, markdown, text):
    assert read("a.md", markdown) == text


def test_each_part_of_code_has_its_fences(cut):
    passages = cut("a.md", "```py\na = 1\n\n  b = 2\nc = 3\n```", words=7)
    assert [p.text for p in passages] == ["```py\na = 1\n\n  b = 2\n```", "```py\nc = 3\n```"]


def test_an_announcement_stays_with_its_list(cut):
    passages = cut("a.md", "One two three.\n\nThese:\n- a b\n- c d", words=6)
    assert [p.text for p in passages] == ["One two three.", "These:\n- a b\n- c d"]


@pytest.mark.parametrize("seed", range(30))
def test_a_merged_cell_stands_in_every_place_that_it_spans(read, seed):
    draw = random.Random(seed)
    grid = {}
    html = "<tr><th>a<th>b<th>c<th>d<th>e"
    for row in range(4):
        html += "<tr><td>row"
        for column in range(4):
            if (row, column) in grid:
                continue
            height = draw.randint(1, 4 - row)
            width = 1 if column == 3 or (row, column + 1) in grid else draw.randint(1, 2)
            name = f"{row}.{column}"
            grid |= {(row + y, column + x): name for y in range(height) for x in range(width)}
            html += f"<td rowspan={height} colspan={width}>{name}"
    rows = [" | ".join(grid[row, column] for column in range(4)) for row in range(4)]
    lines = read("a.html", f"<table>{html}</table>").split("\n")
    assert lines[2:] == [f"| row | {row} |" for row in rows]


def test_a_table_keeps_its_columns_and_both_rows_of_its_header(cut):
    table = (
        "<table><caption>Fees</caption><tr><th rowspan=2>Plan<th colspan=2>Price<tr><th>M<th>Y"
        "<tr><td>A<td style='text-decoration:line-through'>1<td>2"
        "<tr style='text-decoration:line-through'><td>B<td>3<td>4"
        "<tr><td>Big old plan<td><img alt=Yes><td>5 a b<tr><td colspan=99>Net</table>"
    )
    header = "| Plan | Price | Price |\n| Plan | M | Y |\n| --- | --- | --- |\n"
    assert [passage.text for passage in cut("a.html", table, words=14)] == [
        f"Fees\n{header}| A |  | 2 |",
        f"{header}| Big old plan | Yes | 5 a b |\n| Net |",
    ]


def word(body):
    names = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    names += ' xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
    styles = (
        '<w:style w:type="character" w:styleId="Old"><w:rPr><w:strike/></w:rPr></w:style>'
        '<w:style w:type="character" w:styleId="Up">'
        '<w:rPr><w:vertAlign w:val="superscript"/></w:rPr></w:style>'
    )
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        document = f"<w:document {names}><w:body>{body}</w:body></w:document>"
        archive.writestr("word/document.xml", document)
        archive.writestr("word/styles.xml", f"<w:styles {names}>{styles}</w:styles>")
    return data.getvalue()


def run(text, formats=""):
    return f"<w:r><w:rPr>{formats}</w:rPr><w:t>{text}</w:t></w:r>"


def math(layout, **parts):
    inner = (f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>" for name, text in parts.items())
    return f"<m:oMath><m:{layout}>{''.join(inner)}</m:{layout}></m:oMath>"


@pytest.mark.parametrize(
    ("paragraph", "text"),
    [
        (run("1", "<w:strike/>") + run("2", "<w:dstrike/>") + run("3"), "3"),
        (run("1", '<w:rStyle w:val="Old"/>') + run("2", '<w:strike w:val="0"/>'), "2"),
        (f"<w:del><w:r><w:delText>1</w:delText></w:r></w:del><w:ins>{run('2')}</w:ins>", "2"),
        (run("10") + run("6", '<w:rStyle w:val="Up"/>'), "10^6"),
        (f"<w:fldSimple>{run('Ilse')}</w:fldSimple>", "Ilse"),
        (
            '<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:ddList><w:result w:val="1"/>'
            '<w:listEntry w:val="No"/><w:listEntry w:val="Yes"/></w:ddList></w:ffData></w:fldChar>'
            '</w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>',
            "Yes",
        ),
        (math("f", num="a+b", den="2"), "(a+b)/2"),
        (f"<m:oMathPara>{math('sSup', e='10', sup='6')}</m:oMathPara>", "10^6"),
        (math("rad", deg="3", e="x"), "x^(1/3)"),
        (math("nary", sub="0", sup="n", e="x"), "∫_0^n x"),
    ],
)
def test_word(read, paragraph, text):
    assert read("a.docx", word(f"<w:p>{paragraph}</w:p>")) == text


def test_words_merged_cells(read):
    def cell(text, settings=""):
        return f"<w:tc><w:tcPr>{settings}</w:tcPr><w:p>{run(text)}</w:p></w:tc>"

    rows = [
        cell("a") + cell("b") + cell("c"),
        cell("Team", '<w:vMerge w:val="restart"/>') + cell("1", '<w:gridSpan w:val="2"/>'),
        cell("", "<w:vMerge/>")
        + cell("2", '<w:hMerge w:val="restart"/>')
        + cell("", "<w:hMerge/>"),
        '<w:trPr><w:gridBefore w:val="2"/></w:trPr>' + cell("3"),
    ]
    table = '<w:bookmarkStart w:name="x"/>'.join(f"<w:tr>{row}</w:tr>" for row in rows)
    lines = read("a.docx", word(f"<w:tbl>{table}</w:tbl>")).split("\n")
    assert lines[2:] == ["| Team | 1 | 1 |", "| Team | 2 | 2 |", "|  |  | 3 |"]


def pdf(content, *fields):
    """A page with this content, from (30, 260) down by 20 a line. PDFium needs no xref table."""
    references = " ".join(f"{5 + number} 0 R" for number in range(len(fields)))
    stream = f"BT /F1 11 Tf 20 TL 30 260 Td {content} ET"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{references}]>>>>",
        "<</Type/Pages/Count 1/Kids[3 0 R]>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 300]/Contents 4 0 R/Annots[{references}]"
        "/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
        f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        *(f"<</Type/Annot/Subtype/Widget{field}>>" for field in fields),
    ]
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF"


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (["a well-", "known x86-", "64 PDF-", "based tool"], "a well-known x86-64 PDF-based tool"),
        (["on-call or on-", "call"], "on-call or on-call"),
        (["pre-", "and post-tax in-", "come"], "pre- and post-tax income"),
        (["Rent", "It is", "due."], "Rent\nIt is due."),
    ],
)
def test_a_pdfs_broken_lines(read, lines, text):
    assert read("a.pdf", pdf(" T* ".join(f"({line}) Tj" for line in lines))) == text


def test_a_pdfs_superscript(read):
    content = "(At most 10) Tj /F1 7 Tf 4 Ts (6) Tj /F1 11 Tf 0 Ts ( objects) Tj"
    assert read("a.pdf", pdf(content)) == "At most 10^6 objects"


def test_a_pdfs_form(read):
    form = pdf(
        "(Name:) Tj 200 0 Td (Town:) Tj -180 -20 Td (Pets) Tj T* (Key:) Tj",
        "/FT/Tx/T(b)/V(Essel)/Rect[280 256 400 272]",
        "/FT/Tx/T(a)/V(Ilse <b>)/Rect[80 256 200 272]",
        "/FT/Btn/T(c)/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>/Rect[30 238 42 250]",
        "/FT/Tx/T(d)/V(sesame)/F 2/Rect[90 216 200 232]",
        "/FT/Tx/T(e)/V(sesame)/Ff 8192/Rect[90 216 200 232]",
        "/FT/Ch/T(f)/TU(Term)/V(y)/Ff 131072/Opt[[(m)(Month)][(y)(Year)]]/Rect[30 100 200 116]",
    )
    assert read("a.pdf", form) == "Name: Ilse <b> Town: Essel\n[x] Pets\nKey:\nTerm: Year"


@pytest.mark.parametrize(
    ("stated", "title"),
    [
        *((stated, "a") for stated in ["Untitled-1", "Document", "Microsoft Word - x", "x.dvi"]),
        *((stated, stated) for stated in ["Document retention", "Node.js", "2024"]),
    ],
)
def test_a_placeholder_is_no_title(cut, stated, title):
    assert cut("a.html", f"<title>{stated}</title>Text")[0].title == title


@pytest.mark.parametrize(
    ("name", "head", "encoding", "text"),
    [
        ("a.html", "<meta charset=iso-8859-1>", "cp1252", "café €4"),
        ("a.html", "<meta charset=windows-1252>", "utf-8", "café €4"),
        ("a.htm", "<meta http-equiv=Content-Type content='a; charset=Shift_JIS'>", "cp932", "料金"),
        ("a.html", '<?xml version="1.0" encoding="koi8-r"?>', "koi8-r", "цена"),
        *((name, "", "utf-16", "café €4") for name in ("a.html", "a.md", "a.txt")),
    ],
)
def test_a_declared_encoding(read, name, head, encoding, text):
    assert read(name, (head + text).encode(encoding)) == text


@pytest.mark.parametrize("tag", ["<font size=2>", "<div>", "<blockquote><b>", "<ul><li>"])
def test_deep_nesting_loses_no_text_and_shows_none_that_is_hidden(read, tag):
    page = "".join(f"{tag}w{number} " for number in range(2500))
    text = read("a.html", f"{page}<p hidden>sesame</p><table><tr><td>a<td>b</table>")
    assert [word for word in text.split() if word[0] in "ws"] == [f"w{n}" for n in range(2500)]
    assert text.endswith("| a | b |")


def test_deep_markdown_loses_no_text(read):
    assert read("a.md", "- " * 200 + "deep\n\nafter").endswith("deep\nafter")


def test_aliases_that_merge_are_not_expanded(cut):
    levels = "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(99))
    head = f"a0: &a0 {{k: v}}\n{levels}authors: [Ada, {{name: Bo}}]\ndate: 2024-01-02\nurl: ~"
    (passage,) = cut("a.md", f"---\n{head}\n---\nText")
    assert (passage.author, passage.date, passage.source) == ("Ada, Bo", "2024-01-02", "")


@pytest.mark.parametrize(
    ("name", "text", "anchors"),
    [
        ("a.md", '# T<a name="Top.1"></a>\nx\n## A {#own}\nx', ["Top.1", "own"]),
        ("a.md", "## C++ & `é_f`!\nx\n## B\nx\n## B\nx", ["c--é_f", "b", "b-1"]),
        ("a.md", 'x\n\n<a id="before"></a>\n## A\nx', ["", "before"]),
        ("a.html", "<h2 id=a>A</h2>x<section id=b><h2>B<a href=#b>¶</a></h2>x", ["a", "b"]),
    ],
)
def test_a_passage_has_its_headings_anchor(cut, name, text, anchors):
    passages = cut(name, text)
    assert [passage.anchor for passage in passages] == anchors
    assert not set("<{¶") & set("".join(passage.contents for passage in passages))


def test_an_unreadable_file_is_named_and_the_rest_are_read(tmp_path, caplog):
    files = {
        "a.pdf": b"%PDF-",
        "b.docx": b"PK",
        "c.md": b"\n\xe9",
        "d.txt": b"\0",
        "e.docx": word("<"),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(SmartSearchError, match=r"no document(.|\n)*c\.md \(line 2: .*UTF-8"):
        list(Corpus.from_source(str(tmp_path)).read())
    (tmp_path / os.fsdecode(b"caf\xe9.md")).write_text("Text.")
    (tmp_path / "good.md").write_text("~~Old.~~ New.")
    for reader in (Corpus.from_source(str(tmp_path)).read, lambda: read_page_folder(tmp_path)):
        caplog.clear()
        with caplog.at_level(logging.INFO, "smartsearch"):
            assert [found.text for found in reader()] == ["New."]
        assert [name for name in [*files, "caf", "good.md"] if name not in caplog.text] == []


def test_each_part_of_a_definition_begins_with_its_term(cut):
    generator = random.Random(0)
    for _ in range(30):
        sizes = [generator.randint(0, 12) for _ in range(4)]
        definitions = {
            f"setting_{n}": [f"Fact {n}.{k} is so." for k in range(size)]
            for n, size in enumerate(sizes)
        }
        entry = generator.choice(["<dt>{}</dt><dd>{}</dd>", "<div><dt>{}</dt><dd>{}</dd></div>"])
        joint = generator.choice([" ", "<p>"])
        entries = (entry.format(term, joint.join(facts)) for term, facts in definitions.items())
        passages = cut("a.html", f"<dl>{''.join(entries)}</dl><p>The end.</p>", words=20)
        assert all(len(passage.text.split()) <= 20 for passage in passages)
        for term, facts in definitions.items():
            named = "\n".join(passage.text for passage in passages if term in passage.text)
            assert term in named
            assert [named.count(fact) for fact in facts] == [1] * len(facts)
        assert passages[-1].text.endswith("The end.")


def test_a_term_within_a_definition_keeps_the_outer_one(read):
    inner = "<dl><dt>Returns</dt><dd>A socket.</dd></dl>"
    page = f"<dl><dt>connect()</dt><dd>Opens it.{inner}</dd><dt>is_on</dt><dd>on</dd></dl>"
    assert read("a.html", page) == "connect()\nOpens it.\nconnect() > Returns\nA socket.\nis_on\non"


def test_a_manual_keeps_its_sections_ids_and_loses_its_menus(cut):
    page = """
        <div class="navheader"><table><tr><td>Prev</td><td>Up</td></tr></table></div>
        <div id="LIMITS" class="page toc"><div><div><h2>9. Limits</h2></div></div>
        <div class="toc"><a href="#SIZE">9.1. Size</a></div><div role="navigation">Home</div>
        <div id="SIZE"><div><h3>9.1. Size</h3></div><p>It is small.</p>
        <div class="note"><h3>Note</h3><p>It grows.</p></div><p>It shrinks.</p></div></div>"""
    (passage,) = cut("a.html", page)
    assert (passage.title, passage.anchor) == ("9. Limits", "SIZE")
    assert passage.text == "9.1. Size\nIt is small.\nNote\nIt grows.\nIt shrinks."


def test_a_tables_bars_take_no_room_from_its_words(cut):
    rows = "".join(f"<tr><td>limit {n}</td><td>{n}00</td></tr>" for n in range(30))
    (passage,) = cut("a.html", f"<table><tr><th>Item</th><th>Most</th></tr>{rows}</table>")
    shown = SearchTool(None, passage_words=100, extracts=True).cut(passage, "anything")
    assert shown.text.split() == passage.text.split()
