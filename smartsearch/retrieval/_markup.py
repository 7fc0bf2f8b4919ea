"""Reads a document of any kind that we know. Each kind becomes HTML, which is read in one way."""

import re
from html import escape
from pathlib import Path

from smartsearch.base import _files as files
from smartsearch.base._files import reading
from smartsearch.base._text import one_line
from smartsearch.retrieval._front_matter import split_front_matter
from smartsearch.retrieval._hidden import without_data
from smartsearch.retrieval._html import Html, read_html

MARKDOWN = (".md", ".markdown")
_HTML = (".html", ".htm")
KINDS = (*MARKDOWN, *_HTML, ".txt", ".pdf", ".docx", ".rst")
# Nothing that a document says may read another file.
_RST = {
    "file_insertion_enabled": False,
    "raw_enabled": False,
    "_disable_config": True,
    "halt_level": 5,
    "warning_stream": False,
    "syntax_highlight": "none",
    "embed_stylesheet": False,
    "initial_header_level": 2,
}
# What programs write where the author gave no title.
_PLACEHOLDER_TITLE = re.compile(
    r"""[(\[<]?(?:
        anonymous | unknown | unspecified | none | null | (?:no\ |insert\ |page\ |document\ )?title
      | (?:untitled|unnamed|new|blank)(?:\ (?:document|page|presentation|spreadsheet))?
      | (?:word\ )?document | doc | book | sheet | slide | (?:powerpoint\ )?presentation
      | about:blank | sans\ titre | sin\ título | unbenannt | ohne\ titel | dokument | 无标题 | 無題
    )(?:\ here)?[\ _-]?\d*[)\]>]?
    | Microsoft\ (?:Office\ )?(?:Word|PowerPoint|Excel)\ -\ .*
    | .*\.(?:docx?|rtf|odt|pptx?|xlsx?|pdf|dvi|tex|ps|indd|qx[dp]|tmp|html?)
    | \W*""",
    re.IGNORECASE | re.VERBOSE,
)
_TITLE_LINE = re.compile(r"\s*#+ +([^\n]+)")


def kind(name: str | Path) -> str:
    return Path(name).suffix.lower()


def is_document(name: str) -> bool:
    return kind(name) in KINDS


def read_page(path: Path) -> tuple[Html, dict[str, str]]:
    """Return a document as a page, and the fields of any front matter."""
    front_matter: dict[str, str] = {}
    hid_text = False
    with reading(path):
        if kind(path) in (*MARKDOWN, ".txt"):
            front_matter, text = split_front_matter(_read_text(path))
            source, hid_text = _text_as_html(text, is_markdown=kind(path) in MARKDOWN)
        else:
            source = _as_html(path)
        page = read_html(source)
    stated_title = "" if _PLACEHOLDER_TITLE.fullmatch(page.title) else page.title
    title = one_line(front_matter.get("title", "")) or stated_title
    return page._replace(title=title, hid_text=page.hid_text or hid_text), front_matter


def _text_as_html(text: str, is_markdown: bool) -> tuple[str, bool]:
    """Return the HTML of Markdown or plain text, and whether it had hidden text or data."""
    if is_markdown:
        from smartsearch.retrieval._markdown import markdown_as_html

        return markdown_as_html(text)
    shown = without_data(text)
    title = _TITLE_LINE.match(shown)
    heading = f"<h1>{escape(title[1])}</h1>" if title else ""
    body = shown[title.end() :] if title else shown
    paragraphs = (escape(part).replace("\n", "<br>") for part in re.split(r"\n[ \t]*\n", body))
    return heading + "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs), shown != text


def _as_html(path: Path) -> str:
    if kind(path) == ".pdf":
        from smartsearch.retrieval._pdf import pdf_as_html

        return pdf_as_html(path)
    if kind(path) == ".docx":
        from smartsearch.retrieval._word import word_as_html

        return word_as_html(path)
    if kind(path) == ".rst":
        from docutils.core import publish_parts

        parts = publish_parts(_read_text(path), writer="html5", settings_overrides=_RST)
        return str(parts["html_body"])
    return _read_text(path)


def _read_text(path: Path) -> str:
    """Read a file as UTF-8, or in the encoding that its byte order mark or its HTML declares."""
    from w3lib.encoding import html_body_declared_encoding, read_bom

    files.require_size(path.stat().st_size, files.MAX_TEXT_BYTES)
    data = path.read_bytes()
    encoding, _ = read_bom(data)
    # An editor that saves a page as UTF-8 leaves the page's own declaration as it was.
    if not encoding and kind(path) in _HTML and not _is_utf8_beyond_ascii(data):
        encoding = html_body_declared_encoding(data)
    text = data.decode(encoding or "utf-8").removeprefix("\ufeff")
    if "\0" in text:
        raise ValueError("this is not text, or is UTF-16 with no mark of it. Save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _is_utf8_beyond_ascii(data: bytes) -> bool:
    return not data.isascii() and data.decode(errors="ignore").encode() == data
