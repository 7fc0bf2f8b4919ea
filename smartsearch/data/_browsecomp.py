"""BrowseComp-Plus's own files: TREC relevance judgements in, and one run file a query out."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from smartsearch.base import SmartSearchError
from smartsearch.base._columns import Columns, Row
from smartsearch.base._files import read_document, reading
from smartsearch.base._tables import delimited_rows
from smartsearch.records import Question, Trajectory
from smartsearch.runs._stored import has_shape, our_path, write_json

_COLUMNS = Columns(
    {
        "query": ("query_id", "qid", "question_id", "query", "topic"),
        "document": ("corpus_id", "doc_id", "docid", "docno", "document_id", "passage_id", "pid"),
        "score": ("score", "relevance", "rel", "label"),
    },
    needed=("query", "document", "score"),
)
_HEADER = re.compile(r"(?i)(?:^|[,;\t|])\W*(?:score|relevance|rel|label)\W*(?:[,;\t|]|$)")


def with_qrels(questions: Sequence[Question], path: Path) -> list[Question]:
    """Return the questions, with the documents that the file finds relevant as gold passages."""
    judged = list(_judgements(path))
    if not judged:
        raise SmartSearchError(f"{path} holds no relevance judgements")
    relevant: dict[str, list[str]] = defaultdict(list)
    for where, row in judged:
        with reading(where):
            score = float(row["score"])
            if math.isnan(score):
                raise ValueError("the relevance is not a number")
            if score > 0:
                relevant[row["query"]].append(row["document"])
    return [
        replace(q, gold_passage_ids=tuple(dict.fromkeys(relevant[q.id])), gold_titles=())
        if q.id in relevant
        else q
        for q in questions
    ]


def _judgements(path: Path) -> Iterator[tuple[str, Row]]:
    """Yield each judgement after its place, from BEIR's table or from TREC's, with no header."""
    lines = read_document(path).splitlines(keepends=True)
    if any(_HEADER.search(line) for line in lines[:20]):
        rows = delimited_rows(str(path), iter(lines), _COLUMNS)
        yield from ((where, _COLUMNS.rename(row)) for where, row in rows)
        return
    for number, line in enumerate(lines, start=1):
        fields = line.strip().split("\t") if line.count("\t") == 2 else line.split()
        if len(fields) in (3, 4):
            yield (
                f"{path}:{number}",
                {"query": fields[0], "document": fields[-2], "score": fields[-1]},
            )
        elif line.strip():
            raise SmartSearchError(
                f"{path}:{number}: expected a query's id, any Q0, a document's id and its relevance"
            )


class _Run(Struct, forbid_unknown_fields=True):
    """One question's result, in the form that BrowseComp-Plus's own scripts read."""

    query_id: str
    tool_call_counts: dict[str, int]
    status: str
    retrieved_docids: list[str]
    result: list[dict[str, str]]


def write_run(folder: Path, trajectories: Iterable[Trajectory]) -> None:
    """Write a file for each trajectory. It also counts the samples that were not picked."""
    folder = our_path(folder, _holds_only_runs)
    for outdated in folder.glob("run_*.json"):
        outdated.unlink()
    for picked in trajectories:
        samples = (picked, *picked.others)
        run = _Run(
            query_id=picked.question_id,
            tool_call_counts=Counter(call.name for t in samples for call, _ in t.exchanges),
            status="completed" if picked.answer else str(picked.stop),
            retrieved_docids=sorted({passage.document for t in samples for passage in t.shown}),
            result=[{"type": "output_text", "output": picked.answer or ""}],
        )
        write_json(folder / f"run_{quote(picked.question_id, safe='')}.json", run)


def _holds_only_runs(folder: Path) -> bool:
    return folder.is_dir() and all(has_shape(path, _Run) for path in folder.iterdir())
