"""A block list, such as of the pages that hold a benchmark's answers."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass

from smartsearch.records import Passage
from smartsearch.retrieval._retriever import Hit, Retriever


class BlockList:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._names = {_without_scheme(pattern.casefold()) for pattern in patterns}
        # Only `*` is special, because titles and addresses hold brackets and question marks.
        self._globs = [
            re.compile(fnmatch.translate(name.replace("[", "[[]").replace("?", "[?]")))
            for name in self._names
            if "*" in name
        ]

    def blocks(self, passage: Passage) -> bool:
        names = {name.casefold() for name in (passage.id, passage.document, passage.title)}
        if "://" in passage.id:
            names |= _sites_and_folders(passage.id.casefold())
        return bool(names & self._names) or any(g.match(n) for g in self._globs for n in names)


@dataclass(frozen=True)
class Blocked:
    """Leaves out the hits that are on the list. `spare` more are fetched to take their place."""

    inner: Retriever
    block_list: BlockList
    spare: int

    async def search(self, query: str, k: int) -> list[Hit]:
        hits = await self.inner.search(query, k + self.spare)
        return [hit for hit in hits if not self.block_list.blocks(hit.passage)][:k]


def _without_scheme(address: str) -> str:
    return address.split("://", 1)[-1].rstrip("/")


def _sites_and_folders(url: str) -> set[str]:
    """For a.b.org/x/y: b.org, a.b.org, b.org/x, and so on."""
    whole = _without_scheme(url)
    authority, *folders = whole.partition("#")[0].partition("?")[0].split("/")
    labels = authority.rpartition("@")[2].partition(":")[0].split(".")
    return {whole} | {
        "/".join([".".join(labels[first:]), *folders[:depth]])
        for first in range(len(labels))
        for depth in range(len(folders) + 1)
    }
