"""Reads linked pages from a folder: Markdown, HTML, or wikiextractor's files."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import lxml.html
from markdown_it import MarkdownIt

from smartsearch._base.files import read_document, reading
from smartsearch._synthesis.pages import Page, read_page_file

_MARKDOWN, _HTML = (".md", ".markdown"), (".html", ".htm")
_EXTRACTED = re.compile(r"wiki_\d+")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_WIKI_LINK = re.compile(r"\[\[([^\[\]|#]+)(?:#[^\[\]|]*)?(?:\|([^\[\]]*))?\]\]")
_BLOCKS = ("p", "div", "li", "td", "th", "br", "pre", "h1", "h2", "h3", "h4", "h5", "h6")


def read_page_folder(folder: Path) -> Iterator[Page]:
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if "/." in f"/{name}" or not path.is_file():
            continue
        if _EXTRACTED.fullmatch(path.name):
            yield from read_page_file(path)
        elif path.suffix.lower() in (*_MARKDOWN, *_HTML):
            with reading(path):
                page = _page(PurePosixPath(name), read_document(path))
            yield page


def _page(name: PurePosixPath, source: str) -> Page:
    """The title is the first top heading, or the HTML title, or else the file's name."""
    wiki_links: list[str] = []
    if name.suffix.lower() in _MARKDOWN:
        wiki_links = [target.strip() for target, _ in _WIKI_LINK.findall(source)]
        source = _WIKI_LINK.sub(lambda link: link[2] or link[1], _FRONT_MATTER.sub("", source))
        source = MarkdownIt("js-default", {"html": True}).render(source)
    parser = lxml.html.HTMLParser(encoding="utf-8")
    root = lxml.html.document_fromstring(f"{source}<p></p>".encode(), parser)
    title = root.xpath("normalize-space(//h1)") or root.xpath("normalize-space(//title)")
    refresh = root.xpath("string(//meta[@http-equiv='refresh' or @http-equiv='Refresh']/@content)")
    moved_to = refresh.partition("=")[2].strip("'\" ")
    for element in root.xpath("(//h1)[1] | //head | //script | //style | //nav | //footer"):
        element.drop_tree()
    for element in root.iter(*_BLOCKS):
        element.tail = f"\n\n{element.tail or ''}"
    return Page(
        title or name.stem,
        root.text_content().strip(),
        links=(*(_follow(name, href) for href in root.xpath("//a/@href")), *wiki_links),
        address=_address(str(name)),
        redirect=_follow(name, moved_to) if moved_to else None,
    )


def _follow(origin: PurePosixPath, href: str) -> str:
    target = unquote(re.split("[#?]", href)[0]) or origin.name
    return _address(posixpath.normpath(origin.parent / target).lstrip("/"))


def _address(path: str) -> str:
    """Sites link to `a.md` as `a.html` or `a`, and to `a/index.html` as `a/`."""
    stem, suffix = posixpath.splitext(path)
    return (stem if suffix.lower() in (*_MARKDOWN, *_HTML) else path).removesuffix("/index")
