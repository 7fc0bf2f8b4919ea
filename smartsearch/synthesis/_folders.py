"""Reads linked pages from a folder: any documents, or wikiextractor's files."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from smartsearch.base import SmartSearchError
from smartsearch.base._files import reading
from smartsearch.retrieval import _markup as markup
from smartsearch.retrieval._folder_files import (
    STRUCK,
    UNREADABLE,
    UNSEEN,
    list_folder,
    name_left_out,
    with_fault,
)
from smartsearch.retrieval._hidden import without_data
from smartsearch.retrieval._html import Html
from smartsearch.retrieval._html_tree import BLOCKS
from smartsearch.synthesis._pages import Page, read_page_file

_EXTRACTED = re.compile(r"wiki_\d+")
_WIKI_LINK = re.compile(r"\[\[([^\[\]|#]+)(?:#[^\[\]|]*)?(?:\|([^\[\]]*))?\]\]")


def read_page_folder(folder: Path) -> Iterator[Page]:
    """Yield the pages of a folder, and say which files were left out or had hidden text."""
    with reading(folder):
        listing = list_folder(folder, _holds_pages)
    name_left_out(listing.left_out)
    left_out = defaultdict(list)
    for name in listing.names:
        if not markup.is_document(name):
            yield from read_page_file(folder / name)
            continue
        try:
            document, _ = markup.read_page(folder / name)
        except SmartSearchError as error:
            left_out[UNREADABLE].append(with_fault(folder, name, error))
            continue
        if document.hid_text:
            left_out[UNSEEN].append(name)
        if document.had_struck_text:
            left_out[STRUCK].append(name)
        yield _page(PurePosixPath(name), document)
    name_left_out(left_out)


def _holds_pages(file_name: str) -> bool:
    return markup.is_document(file_name) or bool(_EXTRACTED.fullmatch(file_name))


def _page(name: PurePosixPath, document: Html) -> Page:
    """Return a document's page.

    The title is the first top heading, or the stated title, or else the file's name.
    """
    root = document.root
    title = str(root.xpath("normalize-space(//h1)")) or document.title
    for element in root.xpath("(//h1)[1]"):
        element.drop_tree()
    for element in root.iter("br", *BLOCKS):
        element.tail = f"\n\n{element.tail or ''}"
    text = without_data(str(root.text_content()).strip())
    links = [_follow(name, href) for href in root.xpath("//a/@href")]
    if markup.kind(name.name) in markup.MARKDOWN:
        links += [target.strip() for target, _ in _WIKI_LINK.findall(text)]
        text = _WIKI_LINK.sub(lambda link: link[2] or link[1], text)
    return Page(
        title or name.stem,
        text,
        links=tuple(links),
        address=_address(str(name)),
        redirect=_follow(name, document.moved_to) if document.moved_to else None,
    )


def _follow(origin: PurePosixPath, href: str) -> str:
    """Return the address that a link in the file `origin` leads to."""
    target = unquote(re.split("[#?]", href)[0]) or origin.name
    return _address(posixpath.normpath(origin.parent / target).lstrip("/"))


def _address(path: str) -> str:
    """Return a path without its ending, since sites link to `a.md` as `a.html`, `a` or `a/`."""
    if markup.is_document(path):
        path, _ = posixpath.splitext(path)
    return path.removesuffix("/index")
