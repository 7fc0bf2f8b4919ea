"""The passages that are searched, from a corpus file or pooled from question files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from smartsearch.data.files import Row, read_rows, reading
from smartsearch.data.questions import carried_passages
from smartsearch.errors import SmartSearchError
from smartsearch.hashing import digest, file_digest
from smartsearch.records.question import Passage


@dataclass(frozen=True)
class Corpus:
    """`identity` follows the content: a moved file keeps its index and an edited one does not."""

    identity: str
    read: Callable[[], Iterator[Passage]]

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> "Corpus":
        return cls(digest(passages), lambda: iter(passages))

    @classmethod
    def from_file(cls, path: Path) -> "Corpus":
        with reading(path):
            return cls(file_digest(path), lambda: _read_file(path))

    @classmethod
    def pooled(cls, question_files: Sequence[Path]) -> "Corpus":
        identity = digest("pooled", [file_digest(path) for path in question_files])
        return cls(identity, lambda: _pool(question_files))


def _read_file(path: Path) -> Iterator[Passage]:
    seen: set[str] = set()
    for number, (where, row) in enumerate(read_rows(path)):
        with reading(where):
            passage = _passage({name.lower(): value for name, value in row.items()}, number)
        if passage.id in seen:
            raise SmartSearchError(f"{where}: the id {passage.id!r} is doubled")
        seen.add(passage.id)
        yield passage
    if not seen:
        raise SmartSearchError(f"{path} holds no passages")


def _passage(row: Row, number: int) -> Passage:
    text = row.get("contents", row.get("text"))
    if not isinstance(text, str) or not text.strip():
        raise ValueError("the row has no passage: give it `contents`, or `title` and `text`")
    passage_id = str(row.get("id", row.get("docid", number)))
    if "contents" in row:
        return Passage.from_contents(passage_id, text)
    return Passage(passage_id, str(row.get("title") or ""), text)


def _pool(question_files: Sequence[Path]) -> Iterator[Passage]:
    seen: set[str] = set()
    for path in question_files:
        for passage in carried_passages(path):
            if passage.id not in seen:
                seen.add(passage.id)
                yield passage
    if not seen:
        names = " and ".join(map(str, question_files))
        raise SmartSearchError(f"There are no passages to search in {names}. Set data.corpus.")
