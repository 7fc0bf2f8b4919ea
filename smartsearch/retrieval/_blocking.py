"""A block list, such as of the pages that hold a benchmark's answers."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from smartsearch.base import digest, say
from smartsearch.base._parts import Part
from smartsearch.base._text import mentions
from smartsearch.records import Passage
from smartsearch.retrieval._retriever import Hit, Retriever

_ADDRESS = re.compile(r"""(?<![\w-])[\w-]+(?:\.[\w-]+)+(?::\d+)?(?:/[^\s<>"'`|\\\]]*)?""")


class BlockList:
    """Sites, paths, ids and titles that must not be shown. Case is ignored."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.cache_key = tuple(patterns)
        self._names = {_without_scheme(pattern.casefold()) for pattern in patterns}
        # Only `*` is special, because titles and addresses hold brackets and question marks.
        self._globs = [
            re.compile(fnmatch.translate(name.replace("[", "[[]").replace("?", "[?]")))
            for name in self._names
            if "*" in name
        ]

    def blocks(self, passage: Passage) -> bool:
        fields = (passage.id, passage.document, passage.title, passage.source, passage.url)
        names = {name.casefold() for name in fields if name}
        for address in (passage.id, passage.source, passage.url):
            if "://" in address:
                names |= _sites_and_folders(address.casefold())
        return self._has_any(names)

    def may_hold_blocked(self, passage: Passage) -> bool:
        """Whether a text of unknown origin names something on the list. It may be several pages."""
        # A service's hit with no id of its own is named by this hash.
        if passage.source or passage.id != digest(passage.title, passage.text, ""):
            return False
        text = passage.contents.casefold()
        names: set[str] = set()
        for address in _ADDRESS.findall(text):
            names |= _sites_and_folders(address)
            names |= _sites_and_folders(re.split(r"[),;]", address)[0].rstrip(".:!*"))
        if not passage.title:  # Any of its lines may then hold a page's title.
            names.update(text.splitlines())
            names.update(name for name in self._names if mentions(text, name))
        return self._has_any(names)

    def _has_any(self, names: set[str]) -> bool:
        if names & self._names:
            return True
        return any(glob.match(name) for glob in self._globs for name in names)


@dataclass
class Blocked(Part):
    """Leaves out the hits that are on the list. `spare` more are fetched to take their place."""

    inner: Retriever
    block_list: BlockList
    spare: int = field(compare=False)
    _has_warned: bool = field(default=False, compare=False)

    async def search(self, query: str, k: int) -> list[Hit]:
        hits = await self.inner.search(query, k + self.spare)
        unlisted = [hit for hit in hits if not self.block_list.blocks(hit.passage)]
        safe = [hit for hit in unlisted if not self.block_list.may_hold_blocked(hit.passage)]
        if len(safe) < len(unlisted) and not self._has_warned:
            self._has_warned = True
            say(
                "The search service sent a text that has no address of its own and names something "
                "in retriever.block. Each such text is left out whole, with any other pages in it. "
                "To keep those, have the service send a list of results, each with its `url`.",
                "yellow",
            )
        return safe[:k]


def _without_scheme(address: str) -> str:
    return address.split("://", 1)[-1].rstrip("/")


def _sites_and_folders(url: str) -> set[str]:
    """Return the sites and folders that hold a page: b.org, a.b.org/x and so on for a.b.org/x/y."""
    whole = _without_scheme(url)
    authority, *folders = whole.partition("#")[0].partition("?")[0].split("/")
    labels = authority.rpartition("@")[2].partition(":")[0].split(".")
    return {whole} | {
        "/".join([".".join(labels[first:]), *folders[:depth]])
        for first in range(len(labels))
        for depth in range(len(folders) + 1)
    }
