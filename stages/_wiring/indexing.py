"""Finds the index that a config names, and builds the parts of it that are missing."""

from functools import cached_property
from itertools import islice
from pathlib import Path

from smartsearch._data.files import is_on_hub, locate
from smartsearch._errors import SmartSearchError
from smartsearch._hashing import digest
from smartsearch._llm.checkpoints import model_identity
from smartsearch._retrieval import neighbours
from smartsearch._retrieval.blocking import BlockList
from smartsearch._retrieval.dense import DenseRetriever
from smartsearch._retrieval.encoder import Encoder
from smartsearch._retrieval.index_folder import IndexFolder, Origin
from smartsearch._retrieval.library import Library, StoredLibrary, write_names
from smartsearch._retrieval.prebuilt import FlatIndex
from smartsearch._retrieval.retriever import Retriever
from smartsearch._retrieval.store import PassageStore
from smartsearch._retrieval.vectors import encode_passages, open_vectors
from smartsearch._runs.disk import require_space
from smartsearch._text import WORDS_VERSION
from stages._wiring.config.root import Config
from stages._wiring.data import Data

# Wikipedia's passages of 100 words, with their offsets and the download that they come in.
_TEXT_BYTES_A_PASSAGE = 1000
_PASSAGES_CHECKED = 10_000


class Indexing:
    def __init__(self, config: Config, data: Data) -> None:
        self._config = config.retriever
        self._cache = Path(config.cache_dir)
        self._device = config.hardware.device
        self._data = data
        self._prebuilt = FlatIndex(self._config.prebuilt) if self._config.prebuilt else None

    @cached_property
    def folder(self) -> IndexFolder:
        """In the cache, an index is named after all that shaped its vectors."""
        if self._config.index:
            return IndexFolder(Path(self._config.index))
        name = digest(self._data.corpus.identity, self._encoding, self._source)
        return IndexFolder(self._cache / "indexes" / name)

    @cached_property
    def store(self) -> PassageStore:
        stands_alone = self._config.index and not self._data.names_corpus
        if stands_alone and self.folder.read("passages"):
            return PassageStore(self.folder.part("passages", {}, self._write_passages))
        if stands_alone and not self._data.has_corpus:
            raise SmartSearchError(
                f"{self.folder.path} holds no index. Give data.corpus= to build one there."
            )
        origin = {"corpus": self._data.corpus.identity}
        return PassageStore(self.folder.part("passages", origin, self._write_passages))

    def build(self) -> None:
        """Every part that the retriever needs, without loading the retriever."""
        if self._config.kind != "bm25":
            _ = self._codes if self._compresses else self._vectors
        if self._config.kind != "e5":
            _ = self._bm25

    @property
    def is_built(self) -> bool:
        return self.folder.read("bm25" if self._config.kind == "bm25" else "vectors") is not None

    def check(self) -> None:
        """Finds what it can without building anything, or reading the corpus past its start."""
        if self.folder.read("passages"):
            _ = self.store
        elif self._prebuilt:
            self._require_space_to_import(self._prebuilt)
        elif not is_on_hub(self._data.corpus.identity):
            list(islice(self._data.corpus.read(), _PASSAGES_CHECKED))
        if self._config.kind != "bm25":
            self.folder.check("vectors", {**self._encoding, "prebuilt index": self._source})
        for derived in ("codes", "bm25"):
            self.folder.check(derived, {})

    @property
    def corpus(self) -> Origin:
        return self._origin_of("passages")

    @property
    def identity(self) -> object:
        settings = self._config
        if settings.kind == "bm25":
            return self.corpus
        search = self._compresses and (settings.probe_share, settings.candidates)
        return self._origin_of("vectors"), search

    def keywords(self) -> Retriever:
        from smartsearch._retrieval.bm25 import Bm25Retriever

        return Bm25Retriever(self.store, self._bm25)

    def library(self, block_list: BlockList) -> Library:
        origin = self._origin_of("passages")
        names = self.folder.part("documents", origin, lambda into: write_names(into, self.store))
        return StoredLibrary(self.store, names, block_list)

    def dense(self) -> Retriever:
        return DenseRetriever(self.store, self.encoder, self.neighbours())

    def neighbours(self) -> neighbours.Neighbours:
        vectors = open_vectors(self._vectors, len(self.store), scattered=self._compresses)
        if not self._compresses:
            return neighbours.ExactNeighbours(vectors)
        search = (self._config.probe_share, self._config.candidates)
        return neighbours.CompressedNeighbours(self._codes, vectors, *search)

    @cached_property
    def encoder(self) -> Encoder:
        return self._encoder_on(self._device)

    def _encoder_on(self, device: str) -> Encoder:
        c = self._config
        return Encoder(c.encoder, c.query_prefix, c.passage_prefix, c.max_tokens, device)

    @property
    def _encoding(self) -> Origin:
        return {
            "encoder": model_identity(self._config.encoder),
            "query_prefix": self._config.query_prefix,
            "passage_prefix": self._config.passage_prefix,
            "max_tokens": self._config.max_tokens,
        }

    @property
    def _source(self) -> str | None:
        parts = self._config.prebuilt
        names = [part if is_on_hub(part) else self._data.identify(locate(part)) for part in parts]
        return digest(names) if names else None

    @property
    def _compresses(self) -> bool:
        return len(self.store) > self._config.compress_above

    def _origin_of(self, name: str) -> Origin:
        _ = self.store if name == "passages" else self._vectors
        part = self.folder.read(name)
        assert part is not None
        return part.origin

    def _require_space_to_import(self, prebuilt: FlatIndex) -> None:
        rows, width = prebuilt.shape
        row_bytes = 4 * width + neighbours.code_bytes(width) + _TEXT_BYTES_A_PASSAGE
        require_space(self.folder.path, rows * row_bytes, "retriever.index")

    def _write_passages(self, folder: Path) -> None:
        if self._prebuilt:  # Its faults should show before the corpus is fetched and read.
            self._prebuilt.require_width(self.encoder)
            self._require_space_to_import(self._prebuilt)
        store = PassageStore.write(folder, self._data.corpus.read())
        if self._prebuilt:
            self._prebuilt.require_length(len(store))

    @cached_property
    def _vectors(self) -> Path:
        origin = {**self._origin_of("passages"), **self._encoding, "prebuilt index": self._source}
        return self.folder.part("vectors", origin, self._write_vectors)

    def _write_vectors(self, folder: Path) -> None:
        if self._prebuilt:
            self._prebuilt.require_width(self.encoder)
            self._prebuilt.require_length(len(self.store))
            self._prebuilt.copy_vectors(folder)
        elif self._device == "cpu":
            encode_passages(folder, self.store, [self.encoder])
        else:
            import torch

            gpus = [f"cuda:{number}" for number in range(max(1, torch.cuda.device_count()))]
            encode_passages(folder, self.store, list(map(self._encoder_on, gpus)))

    @cached_property
    def _codes(self) -> Path:
        origin, vectors = self._origin_of("vectors"), open_vectors(self._vectors, len(self.store))
        return self.folder.part("codes", origin, lambda into: neighbours.write_codes(into, vectors))

    @cached_property
    def _bm25(self) -> Path:
        from smartsearch._retrieval.bm25 import write_bm25

        self.folder.drop_unless("bm25", "words", WORDS_VERSION)
        origin = {**self.corpus, "words": WORDS_VERSION}
        return self.folder.part("bm25", origin, lambda into: write_bm25(into, self.store))
