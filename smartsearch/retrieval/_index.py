"""A local index as a retriever. It finds its folder, and follows the changes to its documents."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from smartsearch.base import SmartSearchError, digest, say
from smartsearch.base._files import is_on_hub
from smartsearch.base._parts import Description
from smartsearch.base._text import WORDS_VERSION
from smartsearch.retrieval import _markup as markup
from smartsearch.retrieval._blocking import BlockList
from smartsearch.retrieval._cached_indexes import Runs, choose_index, keep_for
from smartsearch.retrieval._corpus import Corpus
from smartsearch.retrieval._document_store import DocumentStore, IndexedDocuments, write_names
from smartsearch.retrieval._documents import READING_VERSION
from smartsearch.retrieval._encoder import Encoder, open_vectors
from smartsearch.retrieval._folder_files import is_in_package
from smartsearch.retrieval._hidden import shown_markdown, without_data
from smartsearch.retrieval._index_folder import ENCODING, IndexFolder, Origin
from smartsearch.retrieval._index_parts import IndexParts, VectorSource
from smartsearch.retrieval._neighbours import (
    CompressedNeighbours,
    DenseRetriever,
    ExactNeighbours,
    Neighbours,
)
from smartsearch.retrieval._onnx_encoder import on_onnx
from smartsearch.retrieval._ranking import Hybrid
from smartsearch.retrieval._retriever import Hit, IndexSettings, Retriever
from smartsearch.retrieval._store import PassageStore

_PASSAGES_CHECKED = 10_000
# Empty files beside the passages. They say that the passages have their sources, and that hidden
# text was left out of them. An index from an earlier release may lack either.
_PROVENANCE = "has_provenance"
_SCREENED = "is_screened"


class Index:
    """A retriever over a local index, which is built and loaded on first need.

    With `names_corpus`, the user chose the corpus, so the index must be of that one. Otherwise
    the corpus only fills a folder that holds no index yet.
    """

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
        self._find_corpus = find_corpus
        self._names_corpus = names_corpus
        self._runs = runs or Runs()
        self._has_dense = settings.kind != "bm25"
        self._has_keywords = settings.kind != "e5"
        self._stands_alone = bool(settings.index) and not names_corpus
        self._vector_source = VectorSource(settings, cache, device)
        self.encoder = self._vector_source.encoder
        self._earlier: IndexFolder | None = None  # An index whose vectors this one may reuse.

    @property
    def cache_key(self) -> object:
        settings = self._settings
        origin = dict(self._parts.vectors_origin if self._has_dense else self.corpus)
        reading = origin.pop("reading", None)
        source: object = origin
        if self._has_dense:
            approximation = (settings.probe_share, settings.candidates)
            source = (origin, approximation if self._parts.is_compressed else False)
        words = WORDS_VERSION if self._has_keywords else None
        depth = settings.depth if settings.kind == "hybrid" else None
        fields = {"kind": settings.kind, "source": source, "words": words, "depth": depth}
        if reading:
            fields["reading"] = reading
        return Description("Index", fields)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the index as its folder, which another process opens without the corpus."""
        settings = msgspec.structs.replace(self._settings, index=str(self.folder.path))
        return Index, (settings, self._cache, None, False, self.encoder.device)

    # Searching and reading

    async def search(self, query: str, k: int) -> list[Hit]:
        return await self.opened.search(query, k)

    @cached_property
    def opened(self) -> Retriever:
        """The retriever over the parts, which are built if need be and then loaded."""
        retriever: Retriever
        if self._settings.kind == "hybrid":
            retriever = Hybrid((self.dense(), self.keywords()), self._settings.depth)
        else:
            retriever = self.dense() if self._settings.kind == "e5" else self.keywords()
        self.folder.check("passages", self.corpus)  # An update may have come between two parts.
        return retriever

    def keywords(self) -> Retriever:
        from smartsearch.retrieval._bm25 import Bm25Retriever

        return Bm25Retriever(self.store, self._parts.bm25)

    def dense(self) -> Retriever:
        encoder = self.query_encoder
        with ThreadPoolExecutor() as background:
            # An ONNX encoder loads while the codes do. PyTorch's waits for the first query.
            if encoder is not self.encoder:
                background.submit(encoder.load)
            return DenseRetriever(self.store, encoder, self.neighbours())

    def neighbours(self) -> Neighbours:
        parts = self._parts
        vectors = open_vectors(parts.vectors, len(parts.store), scattered=parts.is_compressed)
        if not parts.is_compressed:
            return ExactNeighbours(vectors)
        settings = self._settings
        return CompressedNeighbours(parts.codes, vectors, settings.probe_share, settings.candidates)

    @cached_property
    def query_encoder(self) -> Encoder:
        """The encoder of queries. An export to ONNX is worth its cost only for a large corpus."""
        if self._parts.is_compressed and self.encoder.device == "cpu":
            return on_onnx(self.encoder, self._cache)
        return self.encoder

    def documents(self, block_list: BlockList) -> DocumentStore:
        """Return a store that puts whole documents together from the passages."""
        if _is_of_documents(self.store):
            # The index may have been updated since it was opened, so these names stay outside it.
            with TemporaryDirectory() as names:
                write_names(Path(names), self.store)
                return IndexedDocuments(self.store, Path(names), block_list)
        return IndexedDocuments(self.store, self._parts.document_names, block_list)

    # Finding the folder and opening its passages

    @cached_property
    def folder(self) -> IndexFolder:
        """The folder that the user named, or else one in the cache."""
        if self._settings.index:
            keep_for(Path(self._settings.index), self._runs)
            return IndexFolder(Path(self._settings.index))
        key = self._corpus.cache_key
        encoding = self._vector_source.encoding
        prebuilt = self._vector_source.prebuilt_key
        path = self._cache / "indexes" / digest(key, encoding, prebuilt)
        documents = self._corpus.folder
        if documents:
            path, earlier = choose_index(path, documents, key, (encoding, prebuilt), self._runs)
            self._earlier = IndexFolder(earlier) if earlier else None
        return IndexFolder(path)

    @property
    def store(self) -> PassageStore:
        return self._parts.store

    @property
    def corpus(self) -> Origin:
        """The origin of the passages that this process opened, even after an update."""
        return self._parts.corpus

    @property
    def follows_folder(self) -> bool:
        """Whether the corpus is a folder of documents, from which text may later be deleted."""
        if self._stands_alone and self.folder.read("passages"):
            return _is_of_documents(self.store)
        return self._find_corpus is not None and self._corpus.folder is not None

    @cached_property
    def _corpus(self) -> Corpus:
        if self._find_corpus is None:
            raise SmartSearchError(
                "There is nothing to search. Set data.corpus, or +exp=quickstart."
            )
        return self._find_corpus()

    @cached_property
    def _parts(self) -> IndexParts:
        stored = self.folder.read("passages") if self._stands_alone else None
        if stored:
            parts = self._open_parts(self.folder, stored.origin, earlier=None)
            if _SCREENED not in stored.files and _is_of_documents(parts.store):
                _require_screened(parts.store, self.folder.path)
            self._warn_of_earlier_reading(parts)
            return parts
        if self._stands_alone and not self._find_corpus:
            raise SmartSearchError(
                f"{self.folder.path} holds no index. Give data.corpus= to build one there."
            )
        if not self._settings.index:  # Only `update` changes an index that the user named.
            self._follow_folder()
        origin: Origin = self._corpus.origin
        stored = self.folder.read("passages")
        if stored and stored.origin["corpus"] == origin["corpus"]:
            origin = stored.origin  # It may be of an earlier reading, which still opens.
        parts = self._open_parts(self.folder, origin, self._earlier)
        self._warn_of_earlier_reading(parts)
        return parts

    def _warn_of_earlier_reading(self, parts: IndexParts) -> None:
        is_earlier = parts.corpus.get("reading") != READING_VERSION
        if is_earlier and self._settings.index and _is_of_documents(parts.store):
            say(
                f"{self.folder.path} holds documents as an earlier release read them. To read "
                "them anew, run `smartsearch index` with their folder in data.corpus=.",
                "yellow",
            )

    def _open_parts(
        self, folder: IndexFolder, corpus: Origin, earlier: IndexFolder | None
    ) -> IndexParts:
        """Open the passages in `folder`, after writing them if it has none."""
        store = PassageStore(folder.part("passages", corpus, self._write_passages))
        folder.check("passages", corpus)  # An update may have come while they were opened.
        is_compressed = len(store) > self._settings.compress_above
        return IndexParts(folder, store, corpus, self._vector_source, is_compressed, earlier)

    def _write_passages(self, folder: Path) -> None:
        prebuilt = self._vector_source.prebuilt
        if prebuilt:  # Its faults should show before the corpus is fetched and read.
            prebuilt.require_width(self.encoder)
            prebuilt.require_space(self.folder.path)
        store = PassageStore.write(folder, self._corpus.read())
        (folder / _PROVENANCE).touch()
        (folder / _SCREENED).touch()
        if prebuilt:
            prebuilt.require_length(len(store))

    # Building, updating and checking

    @property
    def is_built(self) -> bool:
        return self.folder.read("vectors" if self._has_dense else "bm25") is not None

    def build(self) -> None:
        """Build every part that the retriever needs."""
        self._parts.build(dense=self._has_dense, keywords=self._has_keywords)
        if self._has_dense:
            _ = self.query_encoder  # This exports it, if that is needed.
        if _is_of_documents(self.store):
            _ = self.opened  # This opens every file, before an update can replace it.

    def update(self) -> None:
        """Build the index, or bring it up to date with its folder of documents."""
        if self._names_corpus:
            self._corpus.name_left_out()
            self._follow_folder()
        self.build()
        keys = ("kind", *ENCODING) if self._has_dense else ("kind",)
        self.folder.save_settings({key: getattr(self._settings, key) for key in keys})

    def _is_outdated(self) -> bool:
        """Whether the folder of documents, or our reading of it, is newer than the passages."""
        passages = self.folder.read("passages")
        if not passages or not self._corpus.folder:
            return False
        return passages.origin != self._corpus.origin

    def _follow_folder(self) -> None:
        if self._is_outdated():
            with self.folder.updating():
                if self._is_outdated():  # Another process may have updated it meanwhile.
                    self._replace_parts()

    def _replace_parts(self) -> None:
        """Build anew each part that the index has, and then put them all in place at once."""
        if self._settings.index and self._corpus.folder:
            _require_same_folder(self.folder, self._corpus.folder)
        origin = self._corpus.origin
        with self.folder.replacing(digest(origin)) as successor:
            self._open_parts(successor, origin, earlier=self.folder).build(
                dense=self.folder.read("vectors") is not None,
                keywords=self.folder.read("bm25") is not None,
            )

    def require_provenance(self) -> None:
        """Read the passages again if they were stored without their sources. The vectors stay."""
        passages = self._parts.folder.read("passages")
        if passages and _PROVENANCE not in passages.files:
            if self._stands_alone:
                raise SmartSearchError(
                    f"{self.folder.path} has no sources, dates or authors. Give its corpus in "
                    "data.corpus= once, and they are added."
                )
            self.folder.drop_if_lacking("passages", _PROVENANCE)
            del self._parts

    def check(self) -> None:
        """Raise any fault that shows without building a part, or reading much of the corpus."""
        if self.folder.read("passages") and (self._settings.index or not self._is_outdated()):
            _ = self.store  # Opening the passages checks them.
        elif self._vector_source.prebuilt:
            self._vector_source.prebuilt.require_space(self.folder.path)
        elif not is_on_hub(self._corpus.cache_key):
            list(islice(self._corpus.read(), _PASSAGES_CHECKED))
        if self._has_dense:
            self.folder.check("vectors", self._vector_source.origin)
        for name in ("codes", "bm25"):
            self.folder.check(name, {})


def _is_of_documents(store: PassageStore) -> bool:
    """Whether the passages were cut from a folder's files, as their ids show."""
    first = store[0]
    return first.document != first.id and markup.is_document(first.document)


def _require_same_folder(index: IndexFolder, folder: Path) -> None:
    """Refuse a folder that lacks most of the index's documents, since it may be mistyped."""
    index.check("passages", {})
    names = {passage.document for passage in PassageStore(index.path / "passages")}
    present = [name for name in names if (folder / name).exists()]
    if len(present) < len(names) / 2:
        raise SmartSearchError(
            f"Most of the {len(names)} documents in {index.path} are not in data.corpus, so it is "
            "not updated. Choose another retriever.index, or delete this one."
        )


def _require_screened(store: PassageStore, index: Path) -> None:
    """Refuse an index whose passages hold hidden text, data or installed packages."""
    for name, passages in groupby(store, lambda passage: passage.document):
        lines = "\n".join(passage.text for passage in passages).split("\n")
        # Indented code has lost the empty line that marked it, and would be taken for prose.
        text = "\n".join(line for line in lines if not line.startswith(("    ", "\t")))
        shown = shown_markdown(text) if markup.kind(name) in markup.MARKDOWN else text
        if without_data(shown) != text or is_in_package(name):
            raise SmartSearchError(
                f"{index} holds text of {name} that is not for searching. "
                "Run `smartsearch index` with its folder in data.corpus=, which takes that out."
            )
