"""Reads linked pages from a folder: any documents, or wikiextractor's files."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from markdown_it import MarkdownIt
from msgspec.structs import replace

from smartsearch.base._files import read_document, reading
from smartsearch.retrieval import _markup as markup
from smartsearch.retrieval._folder_files import UNSEEN, list_folder, name_left_out
from smartsearch.retrieval._hidden import shown_markdown, without_data
from smartsearch.synthesis._pages import Page, read_page_file

_EXTRACTED = re.compile(r"wiki_\d+")
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
_WIKI_LINK = re.compile(r"\[\[([^\[\]|#]+)(?:#[^\[\]|]*)?(?:\|([^\[\]]*))?\]\]")
_BLOCKS = ("p", "div", "li", "td", "th", "br", "pre", "h1", "h2", "h3", "h4", "h5", "h6")


def read_page_folder(folder: Path) -> Iterator[Page]:
    """Yield the pages of a folder, and say which files were left out or had hidden text."""
    with reading(folder):
        listing = list_folder(folder, _holds_pages)
    name_left_out(listing.left_out)
    with_hidden_text = []
    for name in listing.names:
        path = folder / name
        if markup.is_document(name):
            with reading(path):
                page, hid_text = _page(PurePosixPath(name), path)
            text = without_data(page.text)
            if hid_text or text != page.text:
                with_hidden_text.append(name)
            yield replace(page, text=text)
        else:
            yield from read_page_file(path)
    name_left_out({UNSEEN: with_hidden_text})


def _holds_pages(file_name: str) -> bool:
    return markup.is_document(file_name) or bool(_EXTRACTED.fullmatch(file_name))


def _page(name: PurePosixPath, path: Path) -> tuple[Page, bool]:
    """Return a document's page, and whether its file had hidden text too.

    The title is the first top heading, or the stated title, or else the file's name.
    """
    address = _address(str(name))
    if markup.kind(path) in markup.PLAIN:
        title, text = markup.plain_text(path)
        return Page(title or name.stem, text.strip(), address=address), False
    wiki_links = []
    had_comments = False
    if markup.kind(path) in markup.MARKDOWN:
        written = read_document(path)
        source = shown_markdown(written)
        had_comments = source != written
        wiki_links = [target.strip() for target, _ in _WIKI_LINK.findall(source)]
        source = _FRONT_MATTER.sub("", source)
        source = _WIKI_LINK.sub(lambda link: link[2] or link[1], source)
        source = MarkdownIt("js-default", {"html": True}).render(source)
    else:
        source = markup.html_source(path)
    title, moved_to, root, hid_text = markup.html_body(source)
    title = str(root.xpath("normalize-space(//h1)")) or title
    for element in root.xpath("(//h1)[1]"):
        element.drop_tree()
    for element in root.iter(*_BLOCKS):
        element.tail = f"\n\n{element.tail or ''}"
    page = Page(
        title or name.stem,
        str(root.text_content()).strip(),
        links=(*(_follow(name, href) for href in root.xpath("//a/@href")), *wiki_links),
        address=address,
        redirect=_follow(name, moved_to) if moved_to else None,
    )
    return page, hid_text or had_comments


def _follow(origin: PurePosixPath, href: str) -> str:
    """Return the address that a link in the file `origin` leads to."""
    target = unquote(re.split("[#?]", href)[0]) or origin.name
    return _address(posixpath.normpath(origin.parent / target).lstrip("/"))


def _address(path: str) -> str:
    """Return a path without its ending, since sites link to `a.md` as `a.html`, `a` or `a/`."""
    if markup.is_document(path):
        path, _ = posixpath.splitext(path)
    return path.removesuffix("/index")
