"""A list whose items wait on disk, for input that may not fit in memory."""

import os
import pickle
import weakref
from array import array
from collections.abc import Iterable, Sequence
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar

Item = TypeVar("Item")
_BYTES_IN_MEMORY = 2**22


class Spool(Sequence[Item]):
    """A sequence that can only grow, and that keeps its items pickled in a temporary file."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = array("q")
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        self._offsets.append(self._file.seek(0, os.SEEK_END))
        self._file.write(pickle.dumps(item))

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[number] for number in range(len(self))[place]]
        self._file.seek(self._offsets[place])
        return pickle.load(self._file)
