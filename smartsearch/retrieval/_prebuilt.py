"""Imports a flat FAISS index, such as Search-R1's of Wikipedia, without loading it whole."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import httpx

from smartsearch.base import SmartSearchError, progress
from smartsearch.base._files import is_on_hub, locate, reading
from smartsearch.retrieval._encoder import Encoder, appending
from smartsearch.retrieval._neighbours import code_bytes
from smartsearch.runs._stored import require_space

# The kind, dimensions and rows, then fields that we skip, then the number of floats.
_HEADER = struct.Struct("<4siq21xQ")
_INNER_PRODUCT = b"IxFI"
_READ_BYTES = 2**26
# Wikipedia's passages of 100 words, with their offsets and the download that they come in.
_TEXT_BYTES_A_PASSAGE = 1000


class FlatIndex:
    """A flat FAISS index, whose `parts` are one file's pieces. Those on the hub are streamed."""

    def __init__(self, parts: Sequence[str]) -> None:
        self._parts = parts
        self._name = " + ".join(parts)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of dimensions, once the header and the size are found sound."""
        size = sum(self._sizes)
        header = b"".join(self._read(0, _HEADER.size)).ljust(_HEADER.size, b"\0")
        kind, dimensions, rows, floats = _HEADER.unpack(header)
        if kind != _INNER_PRODUCT or min(rows, dimensions) < 1 or floats != rows * dimensions:
            raise SmartSearchError(
                f"{self._name} does not begin as a flat inner-product FAISS index does. "
                "If it comes in parts, list them in order."
            )
        expected = _HEADER.size + 4 * floats
        if size != expected:
            raise SmartSearchError(
                f"{self._name} has {size} bytes, and its {rows} vectors need {expected}. "
                "A part is missing, doubled or truncated."
            )
        return rows, dimensions

    def require_width(self, encoder: Encoder) -> None:
        if encoder.dimensions != self.shape[1]:
            raise SmartSearchError(
                f"{self._name} has {self.shape[1]} dimensions, and {encoder.model} has "
                f"{encoder.dimensions}. Set retriever.encoder to the one that built it."
            )

    def require_length(self, passages: int) -> None:
        if passages != self.shape[0]:
            raise SmartSearchError(
                f"{self._name} has {self.shape[0]} vectors, and the corpus has {passages} "
                "passages. Give data.corpus= the file that it was built from."
            )

    def require_space(self, index: Path) -> None:
        """Refuse a disk that has no room for the vectors, their codes and their passages."""
        rows, dimensions = self.shape
        row_bytes = 4 * dimensions + code_bytes(dimensions) + _TEXT_BYTES_A_PASSAGE
        require_space(index, rows * row_bytes, "retriever.index")

    def copy_vectors(self, folder: Path) -> None:
        rows, dimensions = self.shape
        total = 4 * rows * dimensions
        with appending(folder, rows, dimensions) as (file, done):
            start = 4 * done * dimensions
            with progress("importing vectors", total, start) as advance:
                for block in self._read(_HEADER.size + start, _HEADER.size + total):
                    advance(file.write(block))

    @cached_property
    def _sizes(self) -> list[int]:
        sizes = []
        for part in self._parts:
            with _open(part) as file:
                sizes.append(file.seek(0, 2))
        return sizes

    def _read(self, start: int, end: int) -> Iterator[bytes]:
        """Yield the bytes of the joined file from `start` up to `end`."""
        part_start = 0
        for part, size in zip(self._parts, self._sizes, strict=True):
            position = max(start - part_start, 0)
            stop = min(end - part_start, size)
            while position < stop:
                with _open(part) as file:
                    file.seek(position)
                    block = file.read(min(_READ_BYTES, stop - position))
                    if not block:
                        raise ValueError("the file ends early")
                position += len(block)
                yield block
            part_start += size


@contextmanager
def _open(source: str) -> Iterator[BinaryIO]:
    from huggingface_hub import HfFileSystem

    try:
        with reading(source):
            if is_on_hub(source):
                file = HfFileSystem().open(source, "rb", cache_type="none")
            else:
                file = locate(source).open("rb")
            with file:
                yield file
    except httpx.HTTPError as error:
        raise SmartSearchError(f"{source}: {error}. The same command resumes.") from error
