"""An index's passages. They stay on disk, and are read by row number."""

from array import array
from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np

from smartsearch.errors import SmartSearchError
from smartsearch.records.question import Passage

_PASSAGES, _OFFSETS = "passages.jsonl", "offsets.npy"


class PassageStore:
    def __init__(self, folder: Path) -> None:
        self._offsets = np.load(folder / _OFFSETS, mmap_mode="r")
        require_size(folder / _PASSAGES, int(self._offsets[-1]))
        self._bytes = np.memmap(folder / _PASSAGES, mode="r")

    @classmethod
    def write(cls, folder: Path, passages: Iterable[Passage]) -> "PassageStore":
        offsets = array("q", [0])
        with (folder / _PASSAGES).open("wb") as file:
            for passage in passages:
                offsets.append(offsets[-1] + file.write(msgspec.json.encode(passage) + b"\n"))
        np.save(folder / _OFFSETS, np.asarray(offsets))
        return cls(folder)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: int) -> Passage:
        start, end = self._offsets[row : row + 2]
        return msgspec.json.decode(self._bytes[start:end].tobytes(), type=Passage)


def require_size(path: Path, expected: int) -> None:
    found = path.stat().st_size if path.exists() else 0
    if found != expected:
        raise SmartSearchError(
            f"{path} has {found} bytes and should have {expected}. "
            f"Delete {path.parent}, and the index is built again."
        )
