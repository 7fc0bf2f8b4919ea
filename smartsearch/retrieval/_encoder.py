"""Turns queries and passages into vectors, and keeps the passages' on disk."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from smartsearch.base import progress
from smartsearch.llm._checkpoints import load_pretrained
from smartsearch.retrieval._store import PassageStore
from smartsearch.runs._stored import require_space

Vectors = NDArray[np.float32]
# Takes texts and a function that encodes. Returns their vectors, and encodes only the new texts.
Reuse = Callable[[Sequence[str], Callable[[Sequence[str]], Vectors]], Vectors]
_BATCH_TOKENS = 4096
_CPU_PADDING = 64  # On a CPU, this many tokens cost about as much as another pass.
_FILE = "vectors.f32"
_CHUNK = 512


@dataclass(frozen=True)
class Encoder:
    """Turns texts into unit vectors, in fp32 on a CPU and, as E5 was trained, in fp16 on a GPU."""

    model: str
    query_prefix: str = "query: "
    passage_prefix: str = "passage: "
    max_tokens: int = 512
    device: str = "cpu"

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        dtype = "float32" if self.device == "cpu" else "float16"
        network = load_pretrained("AutoModel", self.model, dtype=dtype)
        return load_pretrained("AutoTokenizer", self.model), network.to(self.device).eval()

    def load(self) -> None:
        _ = self._loaded  # Asking for it loads the tokenizer and the network.

    @cached_property
    def dimensions(self) -> int:
        return int(load_pretrained("AutoConfig", self.model).hidden_size)

    def queries(self, texts: Sequence[str]) -> Vectors:
        return self._encode([self.query_prefix + text for text in texts])

    def passages(self, texts: Sequence[str]) -> Vectors:
        return self._encode([self.passage_prefix + text for text in texts])

    def _encode(self, texts: list[str]) -> Vectors:
        ids = self._tokenize(texts)
        vectors: dict[int, Vectors] = {}
        # Texts of like length share a batch, so that little of it is padding.
        waiting = sorted(range(len(ids)), key=lambda row: -len(ids[row]))
        most_padding = _CPU_PADDING if self.device == "cpu" else _BATCH_TOKENS
        while waiting:
            longest = len(ids[waiting[0]])
            fitting = waiting[: max(1, _BATCH_TOKENS // longest)]
            paddings = accumulate(longest - len(ids[row]) for row in fitting)
            size = sum(padding <= most_padding for padding in paddings)
            rows, waiting = waiting[:size], waiting[size:]
            vectors.update(zip(rows, self._pool([ids[row] for row in rows]), strict=True))
        return np.stack([vectors[row] for row in range(len(ids))])

    def _tokenize(self, texts: list[str]) -> list[list[int]]:
        tokenizer, _ = self._loaded
        return list(tokenizer(texts, truncation=True, max_length=self.max_tokens).input_ids)

    def _pool(self, ids: list[list[int]]) -> Vectors:
        """Return the mean of each text's hidden states, scaled to length 1."""
        tokens, mask = padded(ids)
        summed: Vectors = np.einsum("rtd,rt->rd", self._states(tokens, mask), mask.astype("f"))
        summed /= np.maximum(np.linalg.norm(summed, axis=1, keepdims=True), 1e-12)
        return summed

    def _states(self, tokens: NDArray[np.int64], mask: NDArray[np.int64]) -> Vectors:
        import torch

        _, network = self._loaded
        with torch.no_grad():
            output = network(
                input_ids=torch.from_numpy(tokens).to(self.device),
                attention_mask=torch.from_numpy(mask).to(self.device),
            )
        return np.asarray(output.last_hidden_state.float().cpu())


def padded(ids: Sequence[Sequence[int]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the ids as one array, and its mask. Padding is masked, so any id will do for it."""
    lengths = np.array(list(map(len, ids)))
    mask = np.arange(lengths.max()) < lengths[:, None]
    tokens = np.zeros(mask.shape, np.int64)
    tokens[mask] = np.concatenate(ids)
    return tokens, mask.astype(np.int64)


@contextmanager
def appending(folder: Path, rows: int, dimensions: int) -> Iterator[tuple[BinaryIO, int]]:
    """Open the vectors' file to append. Yield it, and the rows that an earlier attempt finished."""
    row_bytes = 4 * dimensions
    require_space(folder, rows * row_bytes, "retriever.index")
    with (folder / _FILE).open("ab") as file:
        done = file.tell() // row_bytes
        file.truncate(done * row_bytes)
        yield file, done


def encode_passages(
    folder: Path, store: PassageStore, encoders: Sequence[Encoder], reuse: Reuse | None = None
) -> None:
    """Write every passage's vector. The encoders, one a device, take a chunk each at a time."""
    for encoder in encoders:
        encoder.load()

    def encode(encoder: Encoder, start: int) -> Vectors:
        texts = store.contents(start, _CHUNK)
        return reuse(texts, encoder.passages) if reuse else encoder.passages(texts)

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
    """Map the vectors' file. `scattered` tells the kernel not to read ahead of each row."""
    with (folder / _FILE).open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if scattered:
        mapping.madvise(mmap.MADV_RANDOM)
    return np.ndarray((rows, len(mapping) // (4 * rows)), np.float32, mapping)


def prefetch(vectors: Vectors, rows: NDArray[np.int64]) -> None:
    """Ask the disk for these rows together, so that reading them does not wait for each."""
    mapping = vectors.base
    if isinstance(mapping, mmap.mmap):
        size = vectors.strides[0]
        for start in (rows * size).tolist():
            lead = start % mmap.PAGESIZE
            mapping.madvise(mmap.MADV_WILLNEED, start - lead, lead + size)
