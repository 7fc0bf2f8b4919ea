"""JSON Lines files of keyed records, which survive a kill in the middle of a write."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from smartsearch.base import SmartSearchError
from smartsearch.runs._stored import require_format

FORMAT = 1
Record = TypeVar("Record")


class _Line(msgspec.Struct, omit_defaults=True):
    format: int
    key: str
    record: msgspec.Raw
    origin: str = ""


class RecordFile(Generic[Record]):
    """A file of keyed records, which are read in key order. A key's last record counts.

    Only offsets and origins are held in memory. An origin is a hash of what a record was made from.
    """

    def __init__(self, path: Path, kind: type[Record]) -> None:
        self.path = path
        self._decoder = msgspec.json.Decoder(kind)
        self._offsets: dict[str, int] = {}
        self._origins: dict[str, str] = {}
        self._end = 0
        if path.exists():
            self._scan()

    def _scan(self) -> None:
        with self.path.open("rb") as file:
            for number, raw in enumerate(file, start=1):
                if not raw.endswith(b"\n"):
                    break  # Torn by a kill. The next append replaces it.
                try:
                    line = msgspec.json.decode(raw, type=_Line)
                except msgspec.DecodeError as error:
                    raise SmartSearchError(f"{self.path}:{number}: {error}") from error
                require_format(line.format, FORMAT, f"{self.path}:{number}")
                self._note(line, len(raw))

    def _note(self, line: _Line, size: int) -> None:
        """Note that this line of `size` bytes now ends the file."""
        self._offsets[line.key] = self._end
        self._origins[line.key] = line.origin
        self._end += size

    def append(self, key: str, record: Record, origin: str = "") -> None:
        line = _Line(FORMAT, key, msgspec.Raw(msgspec.json.encode(record)), origin)
        with self.path.open("ab") as file:
            os.ftruncate(file.fileno(), self._end)
            written = file.write(msgspec.json.encode(line) + b"\n")
        self._note(line, written)

    def origin(self, key: str) -> str:
        return self._origins[key]

    def drop_from(self, first: str) -> None:
        """Cut the file at the earliest record whose key sorts at or after `first`."""
        later = [offset for key, offset in self._offsets.items() if key >= first]
        if later:
            self._end = min(later)
            self._offsets = {k: at for k, at in self._offsets.items() if at < self._end}
            os.truncate(self.path, self._end)

    def __contains__(self, key: str) -> bool:
        return key in self._offsets

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Record]:
        return self.read(self.keys())

    def keys(self) -> list[str]:
        return sorted(self._offsets)

    def read(self, keys: Sequence[str]) -> Iterator[Record]:
        if not keys:
            return
        with self.path.open("rb") as file:
            for key in keys:
                file.seek(self._offsets[key])
                yield self._decoder.decode(msgspec.json.decode(file.readline(), type=_Line).record)
