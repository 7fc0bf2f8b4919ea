"""Builds the parts of an index that derive from its passages: vectors, codes, BM25 and names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import xxhash

from smartsearch.base import digest, say
from smartsearch.base._files import is_on_hub, locate
from smartsearch.base._text import WORDS_VERSION
from smartsearch.llm._checkpoints import model_key
from smartsearch.retrieval._document_store import write_names
from smartsearch.retrieval._encoder import Encoder, Vectors, encode_passages, open_vectors
from smartsearch.retrieval._index_folder import IndexFolder, Origin
from smartsearch.retrieval._neighbours import write_codes
from smartsearch.retrieval._prebuilt import FlatIndex
from smartsearch.retrieval._retriever import IndexSettings
from smartsearch.retrieval._store import PassageStore
from smartsearch.runs._cache import file_key


class VectorSource:
    """Where an index's vectors come from: an encoder, or a prebuilt index that is imported."""

    def __init__(self, settings: IndexSettings, cache: Path, device: str) -> None:
        self._settings = settings
        self._cache = cache
        self.prebuilt = FlatIndex(settings.prebuilt) if settings.prebuilt else None
        self.encoder = Encoder(
            model=settings.encoder,
            query_prefix=settings.query_prefix,
            passage_prefix=settings.passage_prefix,
            max_tokens=settings.max_tokens,
            device=device,
        )

    @property
    def encoding(self) -> Origin:
        return {
            "encoder": model_key(self.encoder.model),
            "query_prefix": self.encoder.query_prefix,
            "passage_prefix": self.encoder.passage_prefix,
            "max_tokens": self.encoder.max_tokens,
        }

    @property
    def prebuilt_key(self) -> str | None:
        files = self._settings.prebuilt
        keys = [file if is_on_hub(file) else file_key(locate(file), self._cache) for file in files]
        return digest(keys) if keys else None

    @property
    def origin(self) -> Origin:
        """All that shapes the vectors, except the corpus."""
        return {**self.encoding, "prebuilt index": self.prebuilt_key}

    def write(self, folder: Path, store: PassageStore, earlier: IndexFolder | None) -> None:
        """Write the passages' vectors. Any that an `earlier` index has are not encoded again."""
        if self.prebuilt:
            self.prebuilt.require_width(self.encoder)
            self.prebuilt.require_length(len(store))
            self.prebuilt.copy_vectors(folder)
        elif earlier and earlier.read("passages") and earlier.read("vectors"):
            known = _KnownVectors(earlier, self.encoding)
            encode_passages(folder, store, self._encoder_on_each_device(), known.complete)
            say(f"{known.encoded} of {len(store)} passages were encoded anew.")
        else:
            encode_passages(folder, store, self._encoder_on_each_device())

    def _encoder_on_each_device(self) -> list[Encoder]:
        if self.encoder.device == "cpu":
            return [self.encoder]
        import torch

        gpus = range(max(1, torch.cuda.device_count()))
        return [replace(self.encoder, device=f"cuda:{number}") for number in gpus]


@dataclass
class IndexParts:
    """An index's open passages, and the parts that derive from them, each built on first need.

    `corpus` is the passages' origin. `earlier` is an index whose vectors may be reused.
    """

    folder: IndexFolder
    store: PassageStore
    corpus: Origin
    source: VectorSource
    is_compressed: bool
    earlier: IndexFolder | None

    @cached_property
    def vectors(self) -> Path:
        write = partial(self.source.write, store=self.store, earlier=self.earlier)
        return self.folder.part("vectors", {**self.corpus, **self.source.origin}, write)

    @cached_property
    def vectors_origin(self) -> Origin:
        """The origin that the vectors record. It names a prebuilt index even if we do not."""
        part = self.folder.read(self.vectors.name)
        assert part is not None
        return {**part.origin, **self.corpus}

    @cached_property
    def codes(self) -> Path:
        write = partial(write_codes, vectors=open_vectors(self.vectors, len(self.store)))
        return self.folder.part("codes", self.vectors_origin, write)

    @cached_property
    def bm25(self) -> Path:
        from smartsearch.retrieval._bm25 import write_bm25

        self.folder.drop_if_older("bm25", "words", WORDS_VERSION)
        origin = {**self.corpus, "words": WORDS_VERSION}
        return self.folder.part("bm25", origin, partial(write_bm25, store=self.store))

    @property
    def document_names(self) -> Path:
        return self.folder.part("documents", self.corpus, partial(write_names, store=self.store))

    def build(self, dense: bool, keywords: bool) -> None:
        """Build now what these kinds of search need. To ask for a part's folder builds it."""
        if dense:
            _ = self.codes if self.is_compressed else self.vectors
        if keywords:
            _ = self.bm25


class _KnownVectors:
    """The vectors of an earlier index, found by their passages' text."""

    def __init__(self, index: IndexFolder, encoding: Origin) -> None:
        passages = index.read("passages")
        assert passages is not None
        index.check("passages", passages.origin)
        store = PassageStore(index.path / "passages")
        index.check("vectors", {**passages.origin, **encoding})
        self._vectors = open_vectors(index.path / "vectors", len(store))
        index.check("passages", passages.origin)  # An update may have come between the two.
        self._rows = {_hash(passage.contents): row for row, passage in enumerate(store)}
        self.encoded = 0

    def complete(self, texts: Sequence[str], encode: Callable[[Sequence[str]], Vectors]) -> Vectors:
        """Return the texts' vectors, and `encode` only the texts that are new."""
        rows = np.array([self._rows.get(_hash(text), -1) for text in texts])
        vectors: Vectors = self._vectors[rows]
        new = np.flatnonzero(rows < 0).tolist()
        if new:
            vectors[new] = encode([texts[number] for number in new])
            self.encoded += len(new)
        return vectors


def _hash(text: str) -> int:
    return xxhash.xxh3_128_intdigest(text.encode())
