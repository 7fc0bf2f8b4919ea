"""A local index as a retriever. It builds the parts that it lacks, and loads them on first need."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from smartsearch.base import SmartSearchError, digest, say
from smartsearch.base._files import is_on_hub, locate
from smartsearch.base._parts import Description
from smartsearch.base._text import WORDS_VERSION
from smartsearch.llm._checkpoints import model_key
from smartsearch.retrieval import _markup as markup
from smartsearch.retrieval import _neighbours as neighbours
from smartsearch.retrieval._blocking import BlockList
from smartsearch.retrieval._cached_indexes import Runs, choose_index, keep_for
from smartsearch.retrieval._corpus import Corpus
from smartsearch.retrieval._document_store import DocumentStore, IndexedDocuments, write_names
from smartsearch.retrieval._encoder import Encoder, encode_passages, open_vectors
from smartsearch.retrieval._index_folder import ENCODING, IndexFolder, Origin
from smartsearch.retrieval._neighbours import DenseRetriever
from smartsearch.retrieval._onnx_encoder import on_onnx
from smartsearch.retrieval._prebuilt import FlatIndex
from smartsearch.retrieval._ranking import Hybrid
from smartsearch.retrieval._retriever import Hit, IndexSettings, Retriever
from smartsearch.retrieval._store import PassageStore
from smartsearch.retrieval._updating import KnownVectors, require_same_folder, require_screened
from smartsearch.runs._cache import file_key
from smartsearch.runs._stored import require_space

# Wikipedia's passages of 100 words, with their offsets and the download that they come in.
_TEXT_BYTES_A_PASSAGE = 1000
_PASSAGES_CHECKED = 10_000
_PROVENANCE, _SCREENED = "has_provenance", "is_screened"


class Index:
    """A corpus that the user `names` must be the index's own. Any other only fills an empty one."""

    def __init__(
        self,
        settings: IndexSettings,
        cache: Path,
        find_corpus: Callable[[], Corpus] | None,
        names_corpus: bool,
        device: str = "cpu",
        runs: Runs | None = None,
    ) -> None:
        self._settings = settings
        self._cache = cache
        self._device = device
        self._find_corpus = find_corpus
        self._names_corpus = names_corpus
        self._prebuilt = FlatIndex(settings.prebuilt) if settings.prebuilt else None
        self._runs = runs or Runs()
        self._earlier: IndexFolder | None = None  # An index whose vectors this one may take over.

    async def search(self, query: str, k: int) -> list[Hit]:
        return await self.opened.search(query, k)

    @cached_property
    def opened(self) -> Retriever:
        found: Retriever
        if self._settings.kind == "hybrid":
            found = Hybrid((self.dense(), self.keywords()), self._settings.depth)
        else:
            found = self.dense() if self._settings.kind == "e5" else self.keywords()
        self.folder.check("passages", self.corpus)  # No update came between two of the parts.
        return found

    @cached_property
    def _corpus(self) -> Corpus:
        if self._find_corpus is None:
            raise SmartSearchError(
                "There is nothing to search. Set data.corpus, or +exp=quickstart."
            )
        return self._find_corpus()

    @cached_property
    def folder(self) -> IndexFolder:
        """In the cache, a file's index is named after all that shaped its vectors."""
        if self._settings.index:
            keep_for(Path(self._settings.index), self._runs)
            return IndexFolder(Path(self._settings.index))
        corpus, encoding = self._corpus, (self._encoding, self._source)
        path = self._cache / "indexes" / digest(corpus.cache_key, *encoding)
        if corpus.folder:
            path, earlier = choose_index(
                path, corpus.folder, corpus.cache_key, encoding, self._runs
            )
            self._earlier = IndexFolder(earlier) if earlier else None
        return IndexFolder(path)

    @property
    def store(self) -> PassageStore:
        return self._passages[0]

    @property
    def corpus(self) -> Origin:
        """That of the passages which this process opened, even if they have since been updated."""
        return self._passages[1]

    @cached_property
    def _passages(self) -> tuple[PassageStore, Origin]:
        stands_alone = self._settings.index and not self._names_corpus
        stored = self.folder.read("passages") if stands_alone else None
        if stands_alone and not stored and not self._find_corpus:
            raise SmartSearchError(
                f"{self.folder.path} holds no index. Give data.corpus= to build one there."
            )
        if not self._settings.index:
            self._follow_folder()
        origin = stored.origin if stored else {"corpus": self._corpus.cache_key}
        store = PassageStore(self.folder.part("passages", origin, self._write_passages))
        self.folder.check("passages", origin)  # No update came while it was opened.
        if stored and _SCREENED not in stored.files and _is_of_documents(store):
            require_screened(store, self.folder.path)
        return store, origin

    def build(self) -> None:
        """Builds every part that the retriever needs."""
        if self._settings.kind != "bm25":
            _ = (self._codes, self.query_encoder) if self._compresses else self._vectors
        if self._settings.kind != "e5":
            _ = self._bm25
        if _is_of_documents(self.store):  # An update may replace any file that is not open yet.
            _ = self.opened

    def update(self) -> None:
        """Builds it, or follows the changes to its folder of documents."""
        if self._names_corpus:
            self._corpus.name_left_out()
            self._follow_folder()
        self.build()
        encoding = {key: getattr(self._settings, key) for key in ENCODING}
        self.folder.describe(
            {"kind": self._settings.kind, **(encoding if self._settings.kind != "bm25" else {})}
        )

    @property
    def _is_outdated(self) -> bool:
        old = self.folder.read("passages")
        return bool(old and self._corpus.folder and old.origin["corpus"] != self._corpus.cache_key)

    def _follow_folder(self) -> None:
        if self._is_outdated:
            with self.folder.updating():
                if self._is_outdated:  # Another process may have seen to it meanwhile.
                    self._replace_parts()

    def _replace_parts(self) -> None:
        if self._settings.index and self._corpus.folder:
            store = PassageStore(self.folder.part("passages", {}, self._write_passages))
            require_same_folder(store, self._corpus.folder, self.folder.path)
        with self.folder.replacing(self._corpus.cache_key) as folder:
            settings = msgspec.structs.replace(self._settings, index=str(folder.path))
            new = Index(settings, self._cache, self._find_corpus, True, self._device)
            new._earlier = self.folder
            if self.folder.read("vectors"):
                _ = new._codes if new._compresses else new._vectors
            _ = new._bm25 if self.folder.read("bm25") else new.store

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
            del self._passages

    @property
    def follows_folder(self) -> bool:
        """Whether the corpus is a folder of documents, from which text may later be deleted."""
        if self._settings.index and not self._names_corpus and self.folder.read("passages"):
            return _is_of_documents(self.store)
        return self._find_corpus is not None and self._corpus.folder is not None

    @property
    def is_built(self) -> bool:
        return self.folder.read("bm25" if self._settings.kind == "bm25" else "vectors") is not None

    def check(self) -> None:
        """Finds what it can without building anything, or reading the corpus past its start."""
        if self.folder.read("passages") and (self._settings.index or not self._is_outdated):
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
    def cache_key(self) -> object:
        settings = self._settings
        source: object = self.corpus
        if settings.kind != "bm25":
            approximation = self._compresses and (settings.probe_share, settings.candidates)
            source = (self._vectors_origin, approximation)
        words = None if settings.kind == "e5" else WORDS_VERSION
        depth = settings.depth if settings.kind == "hybrid" else None
        fields = {"kind": settings.kind, "source": source, "words": words, "depth": depth}
        return Description("Index", fields)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle it as its folder, which another process opens without the corpus."""
        settings = msgspec.structs.replace(self._settings, index=str(self.folder.path))
        return Index, (settings, self._cache, None, False, self._device)

    def keywords(self) -> Retriever:
        from smartsearch.retrieval._bm25 import Bm25Retriever

        return Bm25Retriever(self.store, self._bm25)

    def documents(self, block_list: BlockList) -> DocumentStore:
        if _is_of_documents(self.store):
            # The index may have been updated since it was opened, so these rows are kept apart.
            with TemporaryDirectory() as apart:
                write_names(Path(apart), self.store)
                return IndexedDocuments(self.store, Path(apart), block_list)
        write = partial(write_names, store=self.store)
        names = self.folder.part("documents", self.corpus, write)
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

    @property
    def _vectors_origin(self) -> Origin:
        part = self.folder.read(self._vectors.name)
        assert part is not None
        return {**part.origin, **self.corpus}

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
        (folder / _SCREENED).touch()
        if self._prebuilt:
            self._prebuilt.require_length(len(store))

    @cached_property
    def _vectors(self) -> Path:
        origin = {**self.corpus, **self._encoding, "prebuilt index": self._source}
        return self.folder.part("vectors", origin, self._write_vectors)

    def _write_vectors(self, folder: Path) -> None:
        if self._prebuilt:
            self._prebuilt.require_width(self.encoder)
            self._prebuilt.require_length(len(self.store))
            self._prebuilt.copy_vectors(folder)
            return
        encoders = [self.encoder]
        if self._device != "cpu":
            import torch

            gpus = range(max(1, torch.cuda.device_count()))
            encoders = [self._encoder_on(f"cuda:{number}") for number in gpus]
        known = self._known_vectors()
        encode_passages(folder, self.store, encoders, known.complete if known else None)
        if known:
            say(f"{known.encoded} of {len(self.store)} passages were encoded anew.")

    def _known_vectors(self) -> KnownVectors | None:
        earlier = self._earlier
        passages = earlier.read("passages") if earlier else None
        if not (earlier and passages and earlier.read("vectors")):
            return None
        earlier.check("passages", passages.origin)
        store = PassageStore(earlier.path / "passages")
        earlier.check("vectors", {**passages.origin, **self._encoding})
        vectors = open_vectors(earlier.path / "vectors", len(store))
        earlier.check("passages", passages.origin)  # No update came between the two.
        return KnownVectors(store, vectors)

    @cached_property
    def _codes(self) -> Path:
        origin, vectors = self._vectors_origin, open_vectors(self._vectors, len(self.store))
        return self.folder.part("codes", origin, lambda into: neighbours.write_codes(into, vectors))

    @cached_property
    def _bm25(self) -> Path:
        from smartsearch.retrieval._bm25 import write_bm25

        self.folder.drop_unless("bm25", "words", WORDS_VERSION)
        origin = {**self.corpus, "words": WORDS_VERSION}
        return self.folder.part("bm25", origin, lambda into: write_bm25(into, self.store))


def _is_of_documents(store: PassageStore) -> bool:
    """Whether the passages were cut from a folder's files, as their ids show."""
    return store[0].document != store[0].id and markup.is_document(store[0].document)
