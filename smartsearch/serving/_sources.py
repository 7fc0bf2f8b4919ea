"""A passage as a client gets it, with the link to the page that it came from."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import quote, urlsplit, urlunsplit

from smartsearch.records import Passage

_HOST_AND_PORT = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]+)?")
# These keep their meaning in an address. Brackets, quotes and spaces could end a Markdown link.
_KEPT_IN_ADDRESS = "%/:?@!&=+,;"
_PAGE_SOURCES = (".md", ".markdown", ".rst")  # A site publishes such files under other names.


@dataclass(frozen=True)
class Source:
    """A passage. `url` is null where its document has no known address on the web."""

    id: str
    title: str
    text: str
    url: str | None = None


@dataclass(frozen=True)
class Links:
    """Finds each passage's link. `base` is the address under which the documents are published.

    A `suffix` takes the place of a Markdown or reStructuredText file's own.
    """

    base: str | None = None
    suffix: str | None = None

    def source(self, passage: Passage) -> Source:
        return Source(passage.id, passage.title, passage.text, self.link(passage))

    def link(self, passage: Passage) -> str | None:
        """Return the link to the passage's heading, in the first of its addresses that is safe."""
        # A web search names each result by its address.
        addresses = [passage.url, passage.source, passage.document]
        if self.base and "://" not in passage.document:
            addresses.append(f"{self.base.rstrip('/')}/{self._page(passage.document)}")
        links = (_safe_link(address, passage.anchor) for address in addresses)
        return next(filter(None, links), None)

    def _page(self, document: str) -> str:
        """Return a document's path on the site."""
        page = document.lstrip("/")
        file = PurePosixPath(page)
        if self.suffix is not None and file.suffix.lower() in _PAGE_SOURCES:
            is_folders_page = file.stem == "index" and self.suffix in ("", "/")
            if is_folders_page:
                page = page.removesuffix(file.name)
            else:
                page = page.removesuffix(file.suffix) + self.suffix
        return quote(page)


def _safe_link(address: str, anchor: str) -> str | None:
    """Return a web address with all that could act in a page percent-encoded, or else None.

    One that holds a password is no link. The `anchor` is added unless the address has its own.
    """
    try:
        parts = urlsplit(address.strip())
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not _HOST_AND_PORT.fullmatch(parts.netloc):
        return None
    rest = (parts.path, parts.query, parts.fragment or anchor)
    path, query, fragment = (quote(part, _KEPT_IN_ADDRESS) for part in rest)
    return urlunsplit((parts.scheme, parts.netloc, path, query, fragment))
