"""A local index as a retriever. It builds the parts that it lacks, and loads them on first need."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from pathlib import Path

import msgspec

from smartsearch._base import SmartSearchError, digest, say
from smartsearch._base.files import is_on_hub, locate
from smartsearch._base.text import WORDS_VERSION
from smartsearch._runs.cache import file_key
from smartsearch._runs.stored import require_space
from smartsearch.llm._checkpoints import model_key
from smartsearch.retrieval import _neighbours as neighbours
from smartsearch.retrieval._blocking import BlockList
from smartsearch.retrieval._corpus import Corpus
from smartsearch.retrieval._document_store import DocumentStore, IndexedDocuments, write_names
from smartsearch.retrieval._encoder import Encoder, Reuse, encode_passages, open_vectors
from smartsearch.retrieval._index_folder import ENCODING, IndexFolder, Origin
from smartsearch.retrieval._neighbours import DenseRetriever
from smartsearch.retrieval._onnx_encoder import on_onnx
from smartsearch.retrieval._prebuilt import FlatIndex
from smartsearch.retrieval._ranking import Hybrid
from smartsearch.retrieval._retriever import Hit, IndexSettings, Retriever
from smartsearch.retrieval._store import PassageStore
from smartsearch.retrieval._updating import KnownVectors, require_same_folder

# Wikipedia's passages of 100 words, with their offsets and the download that they come in.
_TEXT_BYTES_A_PASSAGE = 1000
_PASSAGES_CHECKED = 10_000
_PROVENANCE = "has_provenance"


class Index:
    """A corpus that the user `names` must be the index's own. Any other only fills an empty one."""

    def __init__(
        self,
        settings: IndexSettings,
        cache: Path,
        find_corpus: Callable[[], Corpus] | None,
        names_corpus: bool,
        device: str = "cpu",
    ) -> None:
        self._settings = settings
        self._cache = cache
        self._device = device
        self._find_corpus = find_corpus
        self._names_corpus = names_corpus
        self._prebuilt = FlatIndex(settings.prebuilt) if settings.prebuilt else None
        self._reuse: Reuse | None = None

    async def search(self, query: str, k: int) -> list[Hit]:
        return await self.opened.search(query, k)

    @cached_property
    def opened(self) -> Retriever:
        if self._settings.kind == "hybrid":
            return Hybrid((self.dense(), self.keywords()), self._settings.depth)
        return self.dense() if self._settings.kind == "e5" else self.keywords()

    @cached_property
    def _corpus(self) -> Corpus:
        if self._find_corpus is None:
            raise SmartSearchError(
                "There is nothing to search. Set data.corpus, or +exp=quickstart."
            )
        return self._find_corpus()

    @cached_property
    def folder(self) -> IndexFolder:
        """In the cache, an index is named after all that shaped its vectors."""
        if self._settings.index:
            return IndexFolder(Path(self._settings.index))
        name = digest(self._corpus.cache_key, self._encoding, self._source)
        return IndexFolder(self._cache / "indexes" / name)

    @cached_property
    def store(self) -> PassageStore:
        stands_alone = self._settings.index and not self._names_corpus
        if stands_alone and self.folder.read("passages"):
            return PassageStore(self.folder.part("passages", {}, self._write_passages))
        if stands_alone and not self._find_corpus:
            raise SmartSearchError(
                f"{self.folder.path} holds no index. Give data.corpus= to build one there."
            )
        origin = {"corpus": self._corpus.cache_key}
        return PassageStore(self.folder.part("passages", origin, self._write_passages))

    def build(self) -> None:
        """Every part that the retriever needs, without loading the retriever."""
        if self._settings.kind != "bm25":
            _ = (self._codes, self.query_encoder) if self._compresses else self._vectors
        if self._settings.kind != "e5":
            _ = self._bm25

    def update(self) -> None:
        """Builds it, or follows the changes to its folder of documents."""
        old = self.folder.read("passages") if self._names_corpus else None
        if old and self._corpus.documents and old.origin["corpus"] != self._corpus.cache_key:
            self._replace_parts()
        self.build()
        encoding = {key: getattr(self._settings, key) for key in ENCODING}
        self.folder.describe(
            {"kind": self._settings.kind, **(encoding if self._settings.kind != "bm25" else {})}
        )

    def _replace_parts(self) -> None:
        store = PassageStore(self.folder.part("passages", {}, self._write_passages))
        require_same_folder(store, self._corpus.documents, self.folder.path)
        had = {name for name in ("vectors", "bm25") if self.folder.read(name)}
        with self.folder.replacing(self._corpus.cache_key) as folder:
            settings = msgspec.structs.replace(self._settings, index=str(folder.path))
            new = Index(settings, self._cache, self._find_corpus, True, self._device)
            if "vectors" in had:
                vectors = self.folder.part("vectors", self._encoding, self._write_vectors)
                new._reuse = (
                    known := KnownVectors(store, open_vectors(vectors, len(store)))
                ).complete
                _ = new._codes if new._compresses else new._vectors
                say(f"{known.encoded} of {len(new.store)} passages were encoded anew.")
            _ = new._bm25 if "bm25" in had else new.store

    def require_provenance(self) -> None:
        """Passages that were stored without their sources are read again. The vectors stay."""
        _ = self.store
        if (part := self.folder.read("passages")) and _PROVENANCE not in part.files:
            if self._settings.index and not self._names_corpus:
                raise SmartSearchError(
                    f"{self.folder.path} has no sources, dates or authors. Give its corpus in "
                    "data.corpus= once, and they are added."
                )
            self.folder.drop_lacking("passages", _PROVENANCE)
            del self.store

    @property
    def is_built(self) -> bool:
        return self.folder.read("bm25" if self._settings.kind == "bm25" else "vectors") is not None

    def check(self) -> None:
        """Finds what it can without building anything, or reading the corpus past its start."""
        if self.folder.read("passages"):
            _ = self.store
        elif self._prebuilt:
            self._require_space_to_import(self._prebuilt)
        elif not is_on_hub(self._corpus.cache_key):
            list(islice(self._corpus.read(), _PASSAGES_CHECKED))
        if self._settings.kind != "bm25":
            self.folder.check("vectors", {**self._encoding, "prebuilt index": self._source})
        for derived in ("codes", "bm25"):
            self.folder.check(derived, {})

    @property
    def corpus(self) -> Origin:
        return self._origin_of("passages")

    @property
    def cache_key(self) -> object:
        settings = self._settings
        if settings.kind == "bm25":
            return self.corpus
        search = self._compresses and (settings.probe_share, settings.candidates)
        return self._origin_of("vectors"), search

    def keywords(self) -> Retriever:
        from smartsearch.retrieval._bm25 import Bm25Retriever

        return Bm25Retriever(self.store, self._bm25)

    def documents(self, block_list: BlockList) -> DocumentStore:
        origin = self._origin_of("passages")
        names = self.folder.part("documents", origin, lambda into: write_names(into, self.store))
        return IndexedDocuments(self.store, names, block_list)

    def dense(self) -> Retriever:
        encoder = self.query_encoder
        with ThreadPoolExecutor() as beside:
            if encoder is not self.encoder:  # PyTorch's waits for a query, which may never come.
                beside.submit(encoder.load)
            return DenseRetriever(self.store, encoder, self.neighbours())

    def neighbours(self) -> neighbours.Neighbours:
        vectors = open_vectors(self._vectors, len(self.store), scattered=self._compresses)
        if not self._compresses:
            return neighbours.ExactNeighbours(vectors)
        search = (self._settings.probe_share, self._settings.candidates)
        return neighbours.CompressedNeighbours(self._codes, vectors, *search)

    @cached_property
    def encoder(self) -> Encoder:
        return self._encoder_on(self._device)

    @cached_property
    def query_encoder(self) -> Encoder:
        """An export takes seconds and disk, which a corpus that is compressed does not notice."""
        is_worth_it = self._compresses and self._device == "cpu"
        return on_onnx(self.encoder, self._cache) if is_worth_it else self.encoder

    def _encoder_on(self, device: str) -> Encoder:
        c = self._settings
        return Encoder(c.encoder, c.query_prefix, c.passage_prefix, c.max_tokens, device)

    @property
    def _encoding(self) -> Origin:
        return {
            "encoder": model_key(self._settings.encoder),
            "query_prefix": self._settings.query_prefix,
            "passage_prefix": self._settings.passage_prefix,
            "max_tokens": self._settings.max_tokens,
        }

    @property
    def _source(self) -> str | None:
        parts = self._settings.prebuilt
        names = [part if is_on_hub(part) else file_key(locate(part), self._cache) for part in parts]
        return digest(names) if names else None

    @property
    def _compresses(self) -> bool:
        return len(self.store) > self._settings.compress_above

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
        store = PassageStore.write(folder, self._corpus.read())
        (folder / _PROVENANCE).touch()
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
            encode_passages(folder, self.store, [self.encoder], self._reuse)
        else:
            import torch

            gpus = [f"cuda:{number}" for number in range(max(1, torch.cuda.device_count()))]
            encode_passages(folder, self.store, list(map(self._encoder_on, gpus)), self._reuse)

    @cached_property
    def _codes(self) -> Path:
        origin, vectors = self._origin_of("vectors"), open_vectors(self._vectors, len(self.store))
        return self.folder.part("codes", origin, lambda into: neighbours.write_codes(into, vectors))

    @cached_property
    def _bm25(self) -> Path:
        from smartsearch.retrieval._bm25 import write_bm25

        self.folder.drop_unless("bm25", "words", WORDS_VERSION)
        origin = {**self.corpus, "words": WORDS_VERSION}
        return self.folder.part("bm25", origin, lambda into: write_bm25(into, self.store))
