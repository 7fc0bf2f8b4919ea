"""An index's vectors: a float32 row for each passage, which stay on disk."""

import mmap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from smartsearch._base import progress
from smartsearch._runs.stored import require_space
from smartsearch.retrieval._encoder import Encoder, Vectors
from smartsearch.retrieval._store import PassageStore

_FILE = "vectors.f32"
_CHUNK = 512


@contextmanager
def appending(folder: Path, rows: int, dimensions: int) -> Iterator[tuple[BinaryIO, int]]:
    """The file, and how many whole rows an interrupted attempt left in it."""
    row_bytes = 4 * dimensions
    require_space(folder, rows * row_bytes, "retriever.index")
    with (folder / _FILE).open("ab") as file:
        done = file.tell() // row_bytes
        file.truncate(done * row_bytes)
        yield file, done


def encode_passages(folder: Path, store: PassageStore, encoders: Sequence[Encoder]) -> None:
    """Each encoder has a device of its own, and they take a chunk each at a time."""
    for encoder in encoders:
        encoder.load()

    def encode(encoder: Encoder, start: int) -> Vectors:
        return encoder.passages(store.contents(start, _CHUNK))

    with (
        appending(folder, len(store), encoders[0].dimensions) as (file, done),
        progress("encoding passages", len(store), done) as advance,
        ThreadPoolExecutor(len(encoders)) as threads,
    ):
        for first in range(done, len(store), _CHUNK * len(encoders)):
            for vectors in threads.map(encode, encoders, range(first, len(store), _CHUNK)):
                file.write(vectors.tobytes())
                advance(len(vectors))


def open_vectors(folder: Path, rows: int, scattered: bool = False) -> Vectors:
    """`scattered` tells the kernel not to read ahead of each row."""
    with (folder / _FILE).open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if scattered:
        mapping.madvise(mmap.MADV_RANDOM)
    return np.frombuffer(mapping, np.float32).reshape(rows, -1)
