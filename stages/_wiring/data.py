"""A run's questions and corpus."""

from functools import cached_property
from pathlib import Path

from msgspec.structs import astuple

from smartsearch._data.browsecomp import with_qrels
from smartsearch._data.columns import Columns, column_name, lacking_column
from smartsearch._data.files import locate
from smartsearch._data.predictions import PREDICTION_COLUMNS
from smartsearch._data.questions import QUESTION_COLUMNS, read_questions
from smartsearch._data.rows import column_names
from smartsearch._data.splits import Splits, part_overlap
from smartsearch._data.world import World, generate_world
from smartsearch._errors import SmartSearchError
from smartsearch._hashing import digest, file_digest, seeded_sample
from smartsearch._records.question import Question
from smartsearch._retrieval.corpus import PASSAGE_COLUMNS, Corpus
from smartsearch._runs.cache import DiskStore
from stages._wiring.config.sources import DataConfig

_LARGE_FILE_BYTES = 2**26


class Data:
    def __init__(
        self, config: DataConfig, seed: int, cache: Path, predictions: str | None = None
    ) -> None:
        self._cache = cache
        self._config = config
        self._seed = seed
        self._predictions = predictions
        self._columns = QUESTION_COLUMNS.called(config.columns)
        self._sources = {
            **{split: getattr(config, split) for split in ("train", "valid", "eval")},
            **{f"sets.{name}": source for name, source in config.sets.items()},
        }
        self._files: dict[str, list[Question]] = {}
        self._id_is_found = False

    @cached_property
    def world(self) -> World | None:
        config = self._config
        if config.world is None or config.corpus or any(self._sources.values()):
            return None
        return generate_world(*astuple(config.world))

    @cached_property
    def splits(self) -> Splits:
        config, train, held_out = self._config, self.read("train"), self.read("eval")
        if config.overlap == "drop":
            train = part_overlap(train, held_out)[0]
        valid = self.read("valid") if config.valid else None
        return Splits.cut(train, valid, held_out, config.valid_share, config.limit, self._seed)

    def read(self, split: str) -> list[Question]:
        """All the questions of a split or of `sets.<name>`, from a file or the generated world."""
        if self.world:
            return getattr(self.world, split, [])
        if split not in self._files:
            self._require_id_column()
            source, qrels = self._sources[split], self._config.qrels
            questions = read_questions(locate(source), self._columns) if source else []
            self._files[split] = with_qrels(questions, locate(qrels)) if qrels else questions
        return self._files[split]

    def _require_id_column(self) -> None:
        """All kinds of file share this one name, so it is enough that one file has it."""
        theirs = self._config.columns
        if self._id_is_found or not (name := theirs["id"]):
            return
        kinds: list[tuple[Columns, list[str | None]]] = [
            (QUESTION_COLUMNS, [*self._sources.values()]),
            (PREDICTION_COLUMNS, [self._predictions]),
            (PASSAGE_COLUMNS, [self._config.corpus]),
        ]
        faults, all_have_ids, names_absent_kind = [], True, False
        for kind, sources in kinds:
            columns = kind.called(theirs)
            names_absent_kind |= not any(sources) and bool(columns.own.keys() - {"id"})
            for path in filter(Path.is_file, map(locate, filter(None, sources))):
                names = column_names(path, columns)
                given = set(map(column_name, names))
                if column_name(name) in given:
                    self._id_is_found = True
                    return
                all_have_ids &= not given.isdisjoint(kind.usual["id"])
                faults += [f"{path}: {lacking_column('id', name, names)}"] * bool(names)
        # One mapping may serve several commands, of which this one reads only some files.
        if faults and not (names_absent_kind and all_have_ids):
            raise SmartSearchError("\n".join(faults))
        self._id_is_found = True

    @property
    def sets(self) -> dict[str, list[Question]]:
        limit = self._config.limit
        return {n: seeded_sample(self.read(f"sets.{n}"), limit, "eval") for n in self._config.sets}

    def identify(self, path: Path) -> str:
        """A hash of the content. A large file's is remembered until the file changes."""
        status = path.stat()
        if status.st_size < _LARGE_FILE_BYTES:
            return file_digest(path)
        key = digest(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        digests = DiskStore(self._cache / "digests")
        with digests.opened() as known:
            found: str | None = known.get(key)
        found = found or file_digest(path)
        with digests.opened() as known:
            known[key] = found
        return found

    @property
    def names_corpus(self) -> bool:
        return bool(self._config.corpus or self.world)

    @property
    def has_corpus(self) -> bool:
        return any((self._config.world, self._config.corpus, *self._sources.values()))

    @cached_property
    def corpus(self) -> Corpus:
        config = self._config
        if self.world:
            return Corpus.of(self.world.pages)
        if config.corpus:
            self._require_id_column()
            columns = PASSAGE_COLUMNS.called(config.columns)
            corpus = Corpus.from_source(config.corpus, config.cut_words, self.identify, columns)
            return corpus.cut(config.cut_words) if config.cut_rows else corpus
        if files := [locate(file) for file in self._sources.values() if file]:
            return Corpus.pooled(files, self._columns)
        raise SmartSearchError("There is nothing to search. Set data.corpus, or +exp=quickstart.")

    @property
    def hashes(self) -> dict[str, str]:
        splits = {name: digest(getattr(self.splits, name)) for name in ("train", "valid", "eval")}
        return {"corpus": self.corpus.identity, **splits} if self.has_corpus else splits
