"""A run's questions and corpus."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from smartsearch.base import SmartSearchError, digest, seeded_sample
from smartsearch.base._columns import Columns, column_name, lacking_column
from smartsearch.base._files import locate
from smartsearch.base._hashing import file_digest
from smartsearch.base._rows import column_names
from smartsearch.base._settings import Count, Settings, Share
from smartsearch.data._browsecomp import with_qrels
from smartsearch.data._predictions import PREDICTION_COLUMNS
from smartsearch.data._questions import (
    QUERY_COLUMNS,
    QUESTION_COLUMNS,
    carried_passages,
    read_questions,
)
from smartsearch.data._splits import Splits, part_overlap
from smartsearch.records import Passage, Question
from smartsearch.retrieval._corpus import PASSAGE_COLUMNS, Corpus


class DataSettings(Settings, frozen=True):
    """`conf/common.yaml` says what each key means, under `data`."""

    train: str | None
    valid: str | None
    eval: str | None
    sets: dict[Annotated[str, Meta(pattern=r"^\w[\w-]*$")], str]
    corpus: str | None
    columns: dict[
        Literal["id", "question", "answer", "title", "text", "prediction", "document"], str | None
    ]
    cut_words: Count
    cut_rows: bool
    qrels: str | None
    limit: Count | None
    valid_share: Share
    overlap: Literal["refuse", "drop", "allow"]


@dataclass(frozen=True)
class Generated:
    """Questions and passages that no file holds."""

    train: list[Question] = field(default_factory=list)
    eval: list[Question] = field(default_factory=list)
    pages: list[Passage] = field(default_factory=list)


class Data:
    def __init__(
        self,
        config: DataSettings,
        seed: int,
        cache: Path,
        predictions: str | None = None,
        generate: Callable[[], Generated] | None = None,
        needs_answers: bool = True,
    ) -> None:
        self._generate = generate
        self._cache = cache
        self._config = config
        self._seed = seed
        self._predictions = predictions
        self._columns = (QUESTION_COLUMNS if needs_answers else QUERY_COLUMNS).called(
            config.columns
        )
        self._sources = {
            **{split: getattr(config, split) for split in ("train", "valid", "eval")},
            **{f"sets.{name}": source for name, source in config.sets.items()},
        }
        self._files: dict[str, list[Question]] = {}
        self._id_is_found = False

    @cached_property
    def world(self) -> Generated | None:
        """It gives way to any file."""
        has_files = self._config.corpus or any(self._sources.values())
        return self._generate() if self._generate and not has_files else None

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

    @property
    def names_corpus(self) -> bool:
        return bool(self._config.corpus or self.world)

    @property
    def has_corpus(self) -> bool:
        return any((self._generate, self._config.corpus, *self._sources.values()))

    @cached_property
    def corpus(self) -> Corpus:
        config = self._config
        if self.world:
            return Corpus.of(self.world.pages)
        if config.corpus:
            self._require_id_column()
            columns = PASSAGE_COLUMNS.called(config.columns)
            corpus = Corpus.from_source(config.corpus, config.cut_words, columns, self._cache)
            return corpus.cut(config.cut_words) if config.cut_rows else corpus
        files = [locate(file) for file in self._sources.values() if file]
        key = digest("pooled", [file_digest(path) for path in files])
        return Corpus(key, lambda: _pool(files, self._columns))

    @property
    def hashes(self) -> dict[str, str]:
        splits = {name: digest(getattr(self.splits, name)) for name in ("train", "valid", "eval")}
        return {"corpus": self.corpus.cache_key, **splits} if self.has_corpus else splits


def _pool(question_files: Sequence[Path], columns: Columns) -> Iterator[Passage]:
    seen: set[str] = set()
    for path in question_files:
        for passage in carried_passages(path, columns):
            if passage.id not in seen:
                seen.add(passage.id)
                yield passage
    if not seen:
        names = " and ".join(map(str, question_files))
        raise SmartSearchError(f"There are no passages to search in {names}. Set data.corpus.")
