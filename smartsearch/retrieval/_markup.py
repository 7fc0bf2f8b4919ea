"""Reads a folder's documents, of any kind that we know, as text, Markdown or HTML."""

from pathlib import Path
from typing import Any, NamedTuple

from smartsearch.base import _files as files
from smartsearch.base._files import read_document, reading
from smartsearch.retrieval._hidden import drop_hidden

MARKDOWN = (".md", ".markdown")
PLAIN = (".txt", ".pdf")
AS_HTML = (".html", ".htm", ".docx", ".rst")
KINDS = (*MARKDOWN, *PLAIN, *AS_HTML)
_NO_CONTENT = "//head | //script | //style | //nav | //footer | //template"
# Nothing that a document says may read another file.
_RST = {
    "file_insertion_enabled": False,
    "raw_enabled": False,
    "_disable_config": True,
    "halt_level": 5,
    "warning_stream": False,
    "syntax_highlight": "none",
    "embed_stylesheet": False,
}


class Html(NamedTuple):
    """A page's `<title>`, where it refreshes to, and its tree with nothing but what it shows."""

    title: str
    moved_to: str
    root: Any
    hid_text: bool


def kind(name: str | Path) -> str:
    return Path(name).suffix.lower()


def is_document(name: str) -> bool:
    return kind(name) in KINDS


def plain_text(path: Path) -> tuple[str, str]:
    """Return the stated title, if any, and the text of a PDF or a text file."""
    if kind(path) != ".pdf":
        return "", read_document(path)
    import pypdf

    with reading(path):
        files.require_size(path.stat().st_size, files.MAX_UNPACKED_BYTES)
        try:
            document = pypdf.PdfReader(path)
            text = "\n\n".join(page.extract_text() for page in document.pages)
            title = str(document.metadata.title or "") if document.metadata else ""
        except (pypdf.errors.PyPdfError, pypdf.errors.DependencyError) as error:
            raise ValueError(f"this PDF cannot be read ({error})") from error
    return title, text.encode(errors="replace").decode()


def html_source(path: Path) -> str:
    """Return an HTML, Word or reStructuredText document as HTML."""
    with reading(path):
        if kind(path) == ".docx":
            from smartsearch.retrieval._word import word_as_html

            return word_as_html(path)
        if kind(path) == ".rst":
            from docutils.core import publish_parts

            settings = {**_RST, "initial_header_level": 2}
            parts = publish_parts(read_document(path), writer="html5", settings_overrides=settings)
            return str(parts["html_body"])
        return read_document(path)


def html_body(source: str) -> Html:
    """Parse a page, and remove its navigation and all that it does not show."""
    import lxml.html

    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    root = lxml.html.document_fromstring(f"{source}<p></p>".encode(), parser)
    title = str(root.xpath("normalize-space(//title)"))
    refresh = root.xpath("string(//meta[@http-equiv='refresh' or @http-equiv='Refresh']/@content)")
    styles = "\n".join(root.xpath("//style[not(@media='print')]/text()"))
    # docutils complains of Sphinx's directives, and quotes them. The quotes are content.
    for element in root.xpath(f"{_NO_CONTENT} | //*[@class='system-message']/p"):
        element.drop_tree()
    hid_text = drop_hidden(root, styles)
    moved_to = refresh.partition("=")[2].strip("'\" ")
    return Html(title, moved_to, root, hid_text)


def as_markdown(path: Path) -> tuple[str, str, bool]:
    """Return a document's stated title, its Markdown, and whether it had hidden text too."""
    import lxml.html
    from markdownify import markdownify

    with reading(path):
        page = html_body(html_source(path))
        text = markdownify(
            lxml.html.tostring(page.root, encoding="unicode"),
            heading_style="ATX",
            bullets="-",
            strip=["a", "img", "b", "strong", "i", "em"],
            escape_asterisks=False,
            escape_underscores=False,
            table_infer_header=True,
        )
    return page.title, text, page.hid_text
