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
from smartsearch.data._predictions import (
    PREDICTION_COLUMNS,
    read_predictions,
    require_separate_gold,
)
from smartsearch.data._questions import (
    QUERY_COLUMNS,
    QUESTION_COLUMNS,
    carried_passages,
    read_question_file,
)
from smartsearch.data._splits import Splits, split_by_overlap
from smartsearch.records import Passage, Question
from smartsearch.retrieval._corpus import PASSAGE_COLUMNS, Corpus


class DataSettings(Settings, frozen=True):
    """Where the questions and the corpus are. `conf/common.yaml` explains each key, in `data`."""

    train: str | None
    valid: str | None
    eval: str | None
    sets: dict[Annotated[str, Meta(pattern=r"^\w[\w-]*$")], str]
    corpus: str | None
    columns: dict[
        Literal["id", "question", "history", "answer", "title", "text", "prediction", "document"],
        str | None,
    ]
    cut_words: Count
    cut_rows: bool
    qrels: str | None
    limit: Count | None
    valid_share: Share
    overlap: Literal["refuse", "drop", "allow"]


@dataclass(frozen=True)
class GeneratedWorld:
    """Questions and passages that no file holds."""

    train: list[Question] = field(default_factory=list)
    eval: list[Question] = field(default_factory=list)
    pages: list[Passage] = field(default_factory=list)


class Data:
    """A run's questions and corpus, each read on first need. `generate` stands in for files.

    `synthesized` finds the file that the run itself wrote for a split that the user did not name.
    """

    def __init__(
        self,
        config: DataSettings,
        seed: int,
        cache: Path,
        predictions: str | None = None,
        generate: Callable[[], GeneratedWorld] | None = None,
        needs_answers: bool = True,
        synthesized: Callable[[str], Path | None] | None = None,
    ) -> None:
        self._synthesized = synthesized
        self._generate = generate
        self._cache = cache
        self._config = config
        self._seed = seed
        self._predictions = predictions
        columns = QUESTION_COLUMNS if needs_answers else QUERY_COLUMNS
        self._columns = columns.with_user_names(config.columns)
        self._sources = {"train": config.train, "valid": config.valid, "eval": config.eval}
        self._sources |= {f"sets.{name}": source for name, source in config.sets.items()}
        self._files: dict[str, list[Question]] = {}
        self._id_is_found = False

    @cached_property
    def world(self) -> GeneratedWorld | None:
        """The generated world, or None if the user named a data file."""
        has_files = self._config.corpus or any(self._sources.values())
        return self._generate() if self._generate and not has_files else None

    @cached_property
    def splits(self) -> Splits:
        config = self._config
        train = self.read("train")
        held_out = self.read("eval")
        if config.overlap == "drop" or self._synthesized:
            train, _ = split_by_overlap(train, held_out, by_dialogue=True)
        valid = self.read("valid") if config.valid else None
        return Splits.cut(train, valid, held_out, config.valid_share, config.limit, self._seed)

    def read(self, split: str) -> list[Question]:
        """Return all the questions of a split or of `sets.<name>`, whatever `data.limit` is."""
        if self.world:
            return getattr(self.world, split, [])
        if self._synthesized and not self._sources[split]:
            path = self._synthesized(split)
            return read_question_file(path, QUESTION_COLUMNS) if path else []
        if split not in self._files:
            self._require_id_column()
            source = self._sources[split]
            qrels = self._config.qrels
            questions = read_question_file(locate(source), self._columns) if source else []
            self._files[split] = with_qrels(questions, locate(qrels)) if qrels else questions
        return self._files[split]

    def read_predictions(
        self, source: str, split: str, questions: Sequence[Question]
    ) -> dict[str, str | None]:
        """Return another tool's answers by id, for these questions and any others of the split."""
        texts = {question.id: question.text for question in (*self.read(split), *questions)}
        columns = PREDICTION_COLUMNS.with_user_names(self._config.columns)
        gold = self._sources[split] or self._config.train
        if gold:
            gold_columns = QUESTION_COLUMNS.with_user_names(self._config.columns)
            require_separate_gold(locate(source), columns, locate(gold), gold_columns)
        return read_predictions(locate(source), texts, columns)

    def _require_id_column(self) -> None:
        """Refuse a `data.columns.id` that no file has. All kinds of file share that one setting."""
        name = self._config.columns["id"]
        if self._id_is_found or not name:
            return
        kinds: list[tuple[Columns, list[str | None]]] = [
            (QUESTION_COLUMNS, [*self._sources.values()]),
            (PREDICTION_COLUMNS, [self._predictions]),
            (PASSAGE_COLUMNS, [self._config.corpus]),
        ]
        faults = []
        all_have_usual_ids = True
        maps_unread_file = False
        for kind, sources in kinds:
            columns = kind.with_user_names(self._config.columns)
            if not any(sources) and columns.own.keys() - {"id"}:
                maps_unread_file = True
            paths = (locate(source) for source in sources if source)
            for path in filter(Path.is_file, paths):
                header = column_names(path, columns)
                present = set(map(column_name, header))
                if column_name(name) in present:
                    self._id_is_found = True
                    return
                if present.isdisjoint(kind.usual["id"]):
                    all_have_usual_ids = False
                if header:
                    faults.append(f"{path}: {lacking_column('id', name, header)}")
        # One mapping may serve several commands, so the name may be for a file that is not read.
        if faults and not (maps_unread_file and all_have_usual_ids):
            raise SmartSearchError("\n".join(faults))
        self._id_is_found = True

    @property
    def sets(self) -> dict[str, list[Question]]:
        """The questions of each of `data.sets`, up to `data.limit`."""
        limit = self._config.limit
        return {n: seeded_sample(self.read(f"sets.{n}"), limit, "eval") for n in self._config.sets}

    @property
    def names_corpus(self) -> bool:
        """Whether there is a corpus other than the passages that question files carry."""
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
            columns = PASSAGE_COLUMNS.with_user_names(config.columns)
            corpus = Corpus.from_source(config.corpus, config.cut_words, columns, self._cache)
            return corpus.cut(config.cut_words) if config.cut_rows else corpus
        files = [locate(file) for file in self._sources.values() if file]
        key = digest("pooled", [file_digest(path) for path in files])
        return Corpus(key, lambda: _pool(files, self._columns))

    @property
    def hashes(self) -> dict[str, str]:
        """A hash of each split and of the corpus, for the run's record of its inputs."""
        splits = {name: digest(getattr(self.splits, name)) for name in ("train", "valid", "eval")}
        return {"corpus": self.corpus.cache_key, **splits} if self.has_corpus else splits


def _pool(question_files: Sequence[Path], columns: Columns) -> Iterator[Passage]:
    """Yield once each passage that the question files carry."""
    seen: set[str] = set()
    for path in question_files:
        for passage in carried_passages(path, columns):
            if passage.id not in seen:
                seen.add(passage.id)
                yield passage
    if not seen:
        names = " and ".join(map(str, question_files))
        raise SmartSearchError(f"There are no passages to search in {names}. Set data.corpus.")
