"""An index's passages. They stay on disk, and are read by row number."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from smartsearch.base import progress
from smartsearch.records import Passage

_PASSAGES = "passages.jsonl"
_OFFSETS = "offsets.i64"
_OFFSET = struct.Struct("<q")
_DECODER = msgspec.json.Decoder(Passage)


class PassageStore:
    def __init__(self, folder: Path) -> None:
        self._offsets = np.asarray(np.memmap(folder / _OFFSETS, _OFFSET.format, "r"))
        self._bytes = np.asarray(np.memmap(folder / _PASSAGES, mode="r"))

    @classmethod
    def write(cls, folder: Path, passages: Iterable[Passage]) -> "PassageStore":
        with (
            (folder / _PASSAGES).open("wb") as file,
            (folder / _OFFSETS).open("wb") as offsets,
            progress("reading passages", None) as advance,
        ):
            end = 0
            offsets.write(_OFFSET.pack(end))
            for passage in passages:
                end += file.write(msgspec.json.encode(passage) + b"\n")
                offsets.write(_OFFSET.pack(end))
                advance(1)
        return cls(folder)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: int) -> Passage:
        start, end = self._offsets[row : row + 2]
        return _DECODER.decode(self._bytes[start:end].tobytes())

    def __iter__(self) -> Iterator[Passage]:
        return (self[row] for row in range(len(self)))

    def contents(self, start: int, count: int) -> list[str]:
        """Return the title and text of up to `count` passages, from the row `start` on."""
        return [self[row].contents for row in range(start, min(start + count, len(self)))]
